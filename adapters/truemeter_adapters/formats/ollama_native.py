"""Ollama's own API. The counts lie among the other fields of the body, or of a stream's last object."""

from truemeter.adapter import Calls, Format, Ignored, Json, Meaning, Reading

_TIMES = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")
_FIELDS: dict[str, Meaning] = {
    "prompt_eval_count": "input",
    "eval_count": "output",
    "prompt_eval_cached_count": "cache_read",
    **dict.fromkeys(_TIMES, Ignored("a time, not a count")),
}


def _usage(body: Json) -> Json:
    return {key: value for key, value in body.items() if str(key).endswith(("_count", "_duration"))}


def _is_body(body: Json) -> bool:
    return body.get("done") is True or body.get("prompt_eval_count") is not None or body.get("eval_count") is not None


def _fold(calls: Calls, event: Json) -> None:
    if calls.closed:
        calls.begin()
    calls.merge(event, "model", "created_at", *_usage(event))
    calls.closed = event.get("done") is True


def _refine(reading: Reading, body: Json) -> None:
    if "embeddings" in body:
        reading.counts.setdefault("output", 0)


FORMAT = Format(
    name="ollama.native",
    fields=_FIELDS,
    is_body=_is_body,
    is_event=lambda event: isinstance(event.get("done"), bool),
    keys=("usage", "model", "id", "created_at", "service_tier"),
    prepare=lambda body: {**body, "usage": _usage(body)},
    refine=_refine,
    fold=_fold,
)
