"""OpenTelemetry's `gen_ai.usage.*` span attributes."""

from truemeter.adapter import Format, Json, Reading, view
from truemeter_adapters.formats.openai_embeddings import no_output

_PREFIX = "gen_ai.usage."
_FIELDS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cache_read.input_tokens": "cache_read",
    "cache_write.input_tokens": "cache_write",
    "reasoning.output_tokens": "reasoning",
    # Earlier spellings, which instrumentations still send.
    "prompt_tokens": "input",
    "completion_tokens": "output",
    "total_tokens": "total",
    "cache_creation.input_tokens": "cache_write",
    "cache_read_input_tokens": "cache_read",
    "cache_creation_input_tokens": "cache_write",
    **{
        f"{kind}.{name}": f"{group}.{kind}"
        for kind in ("text", "image", "audio")
        for name, group in (
            ("input_tokens", "input"),
            ("output_tokens", "output"),
            ("cache_read.input_tokens", "cached_input"),
        )
    },
}


def _attributes(body: Json) -> Json:
    return view(body.get("attributes")) or body


def _prepare(body: Json) -> Json:
    attributes = _attributes(body)
    return {
        "usage": {key: value for key, value in attributes.items() if str(key).startswith(_PREFIX)},
        "model": attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model"),
        "id": attributes.get("gen_ai.response.id"),
        "created": body.get("start_time"),
        "service_tier": attributes.get("openai.response.service_tier"),
        "operation": attributes.get("gen_ai.operation.name"),
    }


def _refine(reading: Reading, body: Json) -> None:
    if body["operation"] == "embeddings":
        no_output(reading, body)


FORMAT = Format(
    name="otel",
    fields={(_PREFIX + name,): meter for name, meter in _FIELDS.items()},
    is_body=lambda body: any(str(key).startswith("gen_ai.") for key in _attributes(body)),
    prepare=_prepare,
    refine=_refine,
)
