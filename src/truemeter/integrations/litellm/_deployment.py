"""Reads a call to one of LiteLLM's deployments: who charges, for which model, where, and what is asked for."""

import io
import json
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from truemeter._base.values import Json, lowered, text, view
from truemeter._normalize.layered import named_provider
from truemeter.adapter import Adapter, Layer, Serves
from truemeter.adapter.registry import resolve, resolve_layer
from truemeter.errors import UnknownProvider
from truemeter.integrations.litellm._call_types import CallType
from truemeter.life.recognise import Endpoint
from truemeter.life.request import Request, Target
from truemeter_adapters.layers.litellm import route

litellm: Any = import_module("litellm")
_LITELLMS_OWN = frozenset(import_module("litellm.types.utils").all_litellm_params)
_FORMAT_OWNERS = {"openai": "openai", "gemini": "google", "mistral": "mistral", "cohere": "cohere"}


class Deployment:
    """The deployment behind one call, from the arguments that LiteLLM shows its hook."""

    def __init__(self, kwargs: Json) -> None:
        configured = _configured(kwargs)
        self.info: Json = view(configured and configured.model_info)
        self.params: Json = view(configured and configured.litellm_params)
        """Its `model_info` and `litellm_params`, as the operator wrote them. A client can write the call's own."""
        self._call = call = dict(kwargs)
        if configured and call.get("model") in (None, configured.model_name):  # a batch's poll has only the alias
            call["model"] = self.params["model"]
        litellm.utils.load_credentials_from_list(call)  # LiteLLM does this only after the hook
        self.model, self.named = text(call.get("model")), text(call.get("custom_llm_provider"))
        if self.model:
            with suppress(litellm.BadRequestError):  # LiteLLM is about to refuse the call, and that closes the attempt
                self.model, self.named, *_ = litellm.get_llm_provider(self.model, self.named, call.get("api_base"))

    def endpoint(self, name: str, call_type: CallType) -> Endpoint:
        """The endpoint of a call of the type `name`. For `costs`, its place is `PROVIDER/TYPE/MODEL`."""
        adapter, region = self._provider()
        model = text(self.info.get("base_model") or self.params.get("base_model")) or self.model
        model = model and route(model, self.named)[1]
        host = self.named or text(self._call.get("search_provider")) or "litellm"
        target = Target(host, None, f"/{name}/{model}" if model else f"/{name}")
        if call_type.kind == "unreadable":
            return Endpoint("unreadable", target, adapter, model=model, region=region)
        layer, api = resolve_layer("litellm"), call_type.api
        if served := serving(layer, api):
            return Endpoint(call_type.kind, target, adapter, adapter, served, model, region, layer)
        # LiteLLM hands the other formats on as they are, or rewrites another provider's answer to look like them.
        reader = adapter
        if api and not serving(adapter, api):
            reader = resolve(_FORMAT_OWNERS[api.partition(".")[0]]).adapter
        return Endpoint(call_type.kind, target, adapter, reader, serving(reader, api), model, region)

    def _provider(self) -> tuple[Adapter, str | None]:
        """The stated provider, or the one at the base URL, or the one that LiteLLM names, and the call's region."""
        adapter, region = None, None
        if stated := self.info.get("truemeter_provider"):
            adapter, region = resolve(stated)
        else:
            urls = self._call.get("api_base"), self._call.get("aws_bedrock_runtime_endpoint")
            with suppress(UnknownProvider):
                adapter, region = named_provider([*urls, self.named])
        adapter = adapter or resolve("openai-compatible").adapter
        return adapter, region or lowered(self._region(adapter))

    def _region(self, adapter: Adapter) -> str | None:
        """LiteLLM is asked, since it also looks in the model's name, the environment and AWS's own config."""
        if adapter.name == "vertex":
            vertex = import_module("litellm.llms.vertex_ai.vertex_llm_base").VertexBase
            return text(vertex().get_vertex_region(vertex.safe_get_vertex_ai_location(self._call), self.model))
        if adapter.name != "bedrock":
            return None
        regions = import_module("litellm.llms.bedrock.common_utils").get_all_bedrock_regions()
        in_name = next((part for part in (self.model or "").split("/") if part in regions), None)
        stated = {"aws_region_name": self._call.get("aws_region_name") or in_name}
        aws = import_module("litellm.llms.bedrock.base_aws_llm").BaseAWSLLM()
        with suppress(ValueError):  # no valid region, for which LiteLLM is about to refuse the call
            return text(aws.get_aws_region_name(stated, self.model or "", self._call.get("model_id")))
        return None


def _configured(kwargs: Json) -> Any:
    """The deployment in the proxy's config that a call goes to, if any."""
    if (router := getattr(sys.modules.get("litellm.proxy.proxy_server"), "llm_router", None)) is None:
        return None
    for name in ("litellm_metadata", "metadata"):  # the proxy lets no client write `model_info` in these
        if chosen := view(view(kwargs.get(name)).get("model_info")).get("id"):
            return router.get_deployment(chosen)
    if not (file := text(kwargs.get("input_file_id"))):
        return None
    # A batch's order goes past the router. Its deployment is named in its file's id, or else by the request.
    files, asked = (
        import_module("litellm.proxy.openai_files_endpoints.common_utils"),
        kwargs.get("proxy_server_request"),
    )
    in_query = dict(parse_qsl(urlsplit(str(view(asked).get("url"))).query)).get("model")
    in_body, in_header = (
        view(view(asked).get("body")).get("model"),
        view(view(asked).get("headers")).get("x-litellm-model"),
    )
    alias = text(files.decode_model_from_file_id(file) or in_body or in_query or in_header)
    found = alias and router.get_credential_deployment(alias)
    return found if found and found.litellm_params.model == kwargs.get("model") else None


def serving(writer: Adapter | Layer, api: str | None) -> Serves | None:
    return next((served for served in writer.serves if served.format.name == api), None)


def request_of(kwargs: Json) -> Request:
    """What a call asks of the provider.

    LiteLLM's own arguments are left out. They hold keys, and the logging object, whose collection ends an attempt.
    """
    fields = {name: value for name, value in kwargs.items() if name not in _LITELLMS_OWN and value is not None}
    fields |= view(fields.pop("extra_body", None))
    if "config" in fields:
        fields.setdefault("generationConfig", fields.pop("config"))
    if earlier := text(fields.get("previous_response_id")):
        fields["previous_response_id"] = providers_id(earlier)
    return Request({}, None, fields, _size_of(fields))


def providers_id(response_id: str) -> str:
    """LiteLLM packs the deployment into a response's id, and not in the same way for an order and its polls."""
    ids = import_module("litellm.responses.utils").ResponsesAPIRequestUtils
    return str(ids.decode_previous_response_id_to_original_previous_response_id(response_id))


def _size_of(fields: Json) -> int:
    uploads: list[int] = []

    def written(value: object) -> str:
        if isinstance(value, io.BytesIO | bytes):
            uploads.append(len(value if isinstance(value, bytes) else value.getvalue()))
            return ""
        return str(value)

    return len(json.dumps(fields, ensure_ascii=False, default=written).encode(errors="replace")) + sum(uploads)
