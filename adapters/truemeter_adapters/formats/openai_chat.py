"""OpenAI's Chat Completions, which most other providers serve too, and the legacy Completions."""

from dataclasses import replace

from truemeter.adapter import Calls, Format, Ignored, Json, Meaning, Reading, each, view

_PREDICTION = Ignored("a share of the output, billed like the rest of it")

FIELDS: dict[str, Meaning] = {
    "prompt_tokens": "input",
    "completion_tokens": "output",
    "total_tokens": "total",
    "prompt_tokens_details.cached_tokens": "cache_read",
    "prompt_tokens_details.cache_write_tokens": "cache_write",
    **{f"prompt_tokens_details.{kind}_tokens": f"input.{kind}" for kind in ("text", "audio", "image", "video")},
    "completion_tokens_details.reasoning_tokens": "reasoning",
    **{f"completion_tokens_details.{kind}_tokens": f"output.{kind}" for kind in ("text", "audio", "image", "video")},
    "completion_tokens_details.accepted_prediction_tokens": _PREDICTION,
    "completion_tokens_details.rejected_prediction_tokens": _PREDICTION,
}


def _is_body(body: Json) -> bool:
    return body.get("object") == "chat.completion" or (isinstance(body.get("choices"), list) and not _is_chunk(body))


def _is_chunk(event: Json) -> bool:
    if event.get("object") in ("chat.completion.chunk", "chat.completion.done", "") or event.get("type") == "chunk":
        return True
    return any(choice.get("delta") is not None for choice in each(event.get("choices")))


def _is_event(event: Json) -> bool:
    return _is_chunk(event) or _is_legacy(event)


def _is_legacy(body: Json) -> bool:
    return body.get("object") == "text_completion"


def _is_usage(usage: Json) -> bool:
    if "completion_tokens" in usage:
        return True
    # With a total that equals the prompt, it is an embedding's usage.
    return "prompt_tokens" in usage and usage["prompt_tokens"] != usage.get("total_tokens")


def _fold(calls: Calls, event: Json) -> None:
    if event.get("type") == "chunk":  # from the SDK's `chat.completions.stream` helper
        event = view(event.get("chunk"))
    elif "type" in event and "choices" not in event:
        return
    calls.merge(event, "id", "model", "created", "service_tier", "usage")
    choices = each(event.get("choices"))
    # Groq and Moonshot put a stream's usage in places of their own.
    for holder in (view(event.get("x_groq")), *choices):
        calls.merge(holder, "usage")
    if any(choice.get("finish_reason") for choice in choices) or (not choices and event.get("usage")):
        calls.closed = calls.body["streamed"] = True


def _refine(reading: Reading, body: Json) -> None:
    if "streamed" in body and body.get("usage") is None:
        reading.note("include-usage", "a chat stream has usage only with stream_options={'include_usage': True}")
    # Proxies fill in zeros where the upstream sent no usage. A charge beside them shows that they are meant.
    answered = reading.counts.get("input") == 0 and (body.get("choices") or "streamed" in body)
    if answered and reading.counts.get("output") == 0 and reading.cost is None:
        reading.review("placeholder-usage", "the response has an answer, but reports 0 input and 0 output tokens")


FORMAT = Format(
    name="openai.chat",
    fields=FIELDS,
    is_body=_is_body,
    is_usage=_is_usage,
    is_event=_is_event,
    refine=_refine,
    fold=_fold,
    marks=(rb'"finish_reason"\s*:\s*[^n\s]', rb'"error"', rb'"choices"\s*:\s*(?:\[\s*\]|null)'),
    snapshot_mark=rb'"usage"\s*:\s*[^n\s]',
)

LEGACY = replace(FORMAT, name="openai.completions", is_body=_is_legacy, is_event=_is_legacy, is_usage=lambda _: False)
"""For a provider that wants the two told apart. It goes before `FORMAT`, which reads legacy completions too."""
