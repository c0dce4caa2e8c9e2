"""Decides who wrote a payload and in which format.

Who wrote it is the first of these that applies:

1. The layer that `via` names, or whose live object this is.
2. The provider, if one of its formats knows every number in the usage.
3. A layer whose keys are in the payload. A layer's usage can look like the provider's, and count differently.
4. The provider.

The format is then the first of the writer's in which the payload is a whole response, a usage object, a body whose
counts are in the headers, a stream's event, or an error. The one that `api` names is tried first, and takes any payload
that is none of those.

Rule 2 needs the usage sorted into meters, so a `Recognized` call does that when it is made.
"""

from typing import Any, NamedTuple

from truemeter._base.values import Json, as_dict, quoted, sent_fields, view
from truemeter._normalize.flat import only_usage
from truemeter._normalize.layered import open_layer
from truemeter._normalize.measured import Measured
from truemeter._normalize.options import Given
from truemeter.adapter import Layer, Serves, registry
from truemeter.errors import InvalidInput, LimitExceeded, UnrecognizedPayload
from truemeter.limits import MAX_CALLS

_ERROR_KEYS = {"message", "Message", "detail", "id", "request_id", "code", "type", "param", "__type"}
_SHARED_KEYS = {"input_tokens", "output_tokens", "total_tokens"}
"""A usage with only these keys could be a provider's or a layer's. The provider wins if it has such a format."""


class Recognized(Measured):
    """One call in a known format, with its usage sorted into meters."""

    def __init__(self, given: Given, served: Serves, body: Json) -> None:
        """Find the usage in the body, with any that the provider sends beside it or in headers."""
        format = served.format
        if format.respell:
            body = format.respell(body)
        self.given, self.served, self.body = given, served, body
        usage = format.find_usage(body) if format.find_usage else body.get(format.keys.usage)
        for key in served.all_beside:
            if key in body and body[key] is not None:
                usage = {**as_dict(usage), key: body[key]}
        if headers := given.headers:
            usage = {**as_dict(usage), **{name: headers[name] for name in served.headers if name in headers}}
        Measured.__init__(self, usage, served.tree, given.stated, body.get(format.keys.model))


class LoneEvent(NamedTuple):
    """One event of a stream, such as the last. The format's reader must take it first."""

    given: Given
    served: Serves
    event: Json


InPayload = Recognized | LoneEvent


def recognize(given: Given, response: Any) -> InPayload | list[InPayload]:
    """The call in a payload, or each of a layer's. Raises `InvalidInput` if it is in none of its writer's formats."""
    sample, layer, is_json = response, given.layer, type(response) is dict
    if not is_json:
        sample = response[0] if type(response) is list and response else response
        layer = layer or (None if type(sample) is dict else registry.layer_of_object(sample))
    if layer is not None:
        return _calls_of(layer, given, response)
    whole = _as_response(given, response if is_json else view(response))
    if whole and whole.counts and not whole.unknown:
        return whole
    if whole or not _is_providers_usage(given, response):
        layer = registry.layer_of_keys(view(sample))
        if layer and layer.name != given.stated.provider:  # a gateway that is the provider is not also a layer
            return _calls_of(layer, given, response)
    # An SDK's bare usage has defaults for what was not sent, such as mistralai's `Unset()`.
    return whole or _one_call(given, response, sent_fields(response))


def whole_call(given: Given, payload: Json) -> Recognized | None:
    """The call in a response or a usage object, where the writer is already known."""
    return _as_response(given, payload) or _as_usage(given, payload)


def format_of_event(given: Given, event: Json) -> Serves | None:
    return next((served for served in given.formats if served.format.is_event(event)), None)


def default_format(given: Given) -> Serves:
    """The format for a record whose payload shows none, such as an error or an empty stream."""
    return format_of_headers(given) or given.api or given.writer.serves[0]


def format_of_headers(given: Given) -> Serves | None:
    """The format whose counts are in the response's headers."""
    for served in given.formats:
        if any(meter == "input" and name in given.headers for name, meter in served.headers.items()):
            return served
    return None


def is_error(payload: Json) -> bool:
    if payload.get("error") or payload.get("Error") or "error" in (payload.get("type"), payload.get("object")):
        return True
    # Bedrock, Cohere, Mistral and servers built on FastAPI send little more than a message.
    said = payload.get("message") or payload.get("Message") or payload.get("detail")
    return isinstance(said, str | list) and payload.keys() <= _ERROR_KEYS


def unrecognized(given: Given, what: str) -> UnrecognizedPayload:
    formats = ", ".join(served.format.name for served in given.writer.serves)
    if given.layer:
        return UnrecognizedPayload(f"{what} is in none of the formats of the layer {given.layer.name!r} ({formats})")
    return UnrecognizedPayload(
        f"{what} is in none of the formats of provider {given.writer.name!r} ({formats}). "
        "Check that the provider is the one that served it, and give `via` if a framework or gateway rewrote it"
    )


def _calls_of(layer: Layer, given: Given, response: Any) -> list[InPayload]:
    calls = layer.split(response)
    if calls is None:
        calls = [response]
    elif not calls:
        raise UnrecognizedPayload(f"this {layer.name} payload holds no model call")
    elif len(calls) > MAX_CALLS:
        raise LimitExceeded(f"the payload holds more than the limit of {MAX_CALLS:,} calls")
    found = []
    for call in calls:
        opened, payload = open_layer(layer, given, call)
        found.append(_as_response(opened, payload) or _one_call(opened, call, payload))
    return found


def _one_call(given: Given, response: Any, payload: Json) -> InPayload:
    """The call in a payload that is not a whole response."""
    if isinstance(response, list) or hasattr(response, "__next__") or hasattr(response, "__aiter__"):
        raise UnrecognizedPayload("this is a list or a stream, not one response: use normalize_stream or metered")
    if found := _as_usage(given, payload):
        return found
    if (served := format_of_headers(given)) and not is_error(payload):
        return Recognized(given, served, payload)
    event = given.adapter.unwrap(payload) if given.adapter and given.adapter.unwrap and not given.layer else payload
    if (served := format_of_event(given, event)) and served.format.reader:
        return LoneEvent(given, served, event)
    if is_error(payload):
        return Recognized(given, default_format(given), {"error": payload.get("error") or payload})
    if given.api and (payload or isinstance(response, dict)):
        return Recognized(given, given.api, payload)
    if not payload:
        what = "an empty object" if isinstance(response, dict) else f"a value of type {type(response).__name__}"
        raise UnrecognizedPayload(f"expected a response or a usage object, not {what}")
    raise unrecognized(given, f"an object with the keys {quoted(list(payload)[:8])}")


def _as_response(given: Given, payload: Json) -> Recognized | None:
    for served in given.formats:
        if served.format.is_body(payload):
            return Recognized(given, served, payload)
    return None


def _as_usage(given: Given, payload: Json) -> Recognized | None:
    """For a bare usage object, or an object that only has one under `usage`."""
    if served := _format_of_usage(given, payload):
        keys = served.format.keys
        body = {keys.usage: only_usage(payload, served.tree), keys.service_tier: payload.get(keys.service_tier)}
        return Recognized(given, served, body)
    is_unmarked = payload.get("type") is None and payload.get("object") is None
    if is_unmarked and (served := _format_of_usage(given, view(payload.get("usage")))):
        usage = only_usage(sent_fields(payload["usage"]), served.tree)
        return Recognized(given, served, {**payload, served.format.keys.usage: usage})
    return None


def _format_of_usage(given: Given, usage: Json) -> Serves | None:
    if not usage:
        return None
    if given.api and (given.api.format.is_usage(usage) or usage.keys() <= given.api.tree.keys()):
        return given.api
    fits = [served for served in given.writer.serves if served.format.is_usage(usage)]
    if len({(served.cache, served.reasoning) for served in fits}) > 1:
        choices = " or ".join(f"api={served.format.name!r}" for served in fits)
        raise InvalidInput(f"this usage object fits formats that count differently: pass {choices}")
    return fits[0] if fits else None


def _is_providers_usage(given: Given, usage: object) -> bool:
    """Whether this is a bare usage object with no key that a layer may have added."""
    if type(usage) is not dict or given.adapter is None:
        return False
    if usage.keys() == _SHARED_KEYS:
        return _format_of_usage(given, usage) is not None
    fits = (served for served in given.formats if _has_only(usage, served.tree))
    return any(_format_of_usage(given, usage) is served for served in fits)


def _has_only(usage: Json, tree: Json) -> bool:
    """Whether a format declares each of these fields."""
    if not usage.keys() <= tree.keys():
        return False
    return all(_has_only(value, tree[key]) for key, value in usage.items() if type(value) is type(tree[key]) is dict)
