"""OpenAI's Realtime API. A session holds many responses, and transcriptions by another model."""

from truemeter.adapter import Calls, Format, Json, Reading, copied, text, view
from truemeter_adapters.formats import openai_transcription

_MODALITIES = ("text", "audio", "image")
_DETAILS = {"cached_tokens", "text_tokens", "audio_tokens", "image_tokens"}
_PREFIXES = ("session.", "transcription_session.", "conversation.", "input_audio_buffer.", "rate_limits.", "response.")


def _is_usage(usage: Json) -> bool:
    details = {*view(usage.get("input_token_details")), *view(usage.get("output_token_details"))}
    return usage.get("type") is None and not _DETAILS.isdisjoint(details)


def _fold(calls: Calls, event: Json) -> None:
    kind, memo = event.get("type"), calls.memo
    if session := view(event.get("session")):
        listening = view(view(view(session.get("audio")).get("input")).get("transcription"))
        listening = listening or view(session.get("input_audio_transcription"))
        memo["model"] = text(session.get("model")) or memo.get("model")
        memo["transcriber"] = text(listening.get("model")) or memo.get("transcriber")
    elif kind == "response.created":
        memo["open"] = memo.get("open", 0) + 1
        _await_response(calls)
    elif kind == "response.done":
        memo["open"] = max(memo.get("open", 0) - 1, 0)
        response = view(event.get("response"))
        _finish(calls, {"id": text(response.get("id")), "model": memo.get("model")}, response)
    elif kind == "conversation.item.input_audio_transcription.completed":
        _finish(calls, {"transcriber": memo.get("transcriber")}, event)


def _finish(calls: Calls, body: Json, source: Json) -> None:
    if calls.closed:
        calls.begin()
    calls.body, calls.closed = {**body, "usage": copied(source.get("usage"))}, True
    if calls.memo.get("open"):
        _await_response(calls)


def _await_response(calls: Calls) -> None:
    """Responses can overlap. While any is unfinished, the stream ends in a call that has no usage yet."""
    if calls.closed:
        calls.begin()
    calls.body = {"model": calls.memo.get("model")}


def _refine(reading: Reading, body: Json) -> None:
    if "transcriber" in body:
        # The caller's `model` is the session's, and a transcription is billed at another's rates.
        reading.kind, reading.model = "transcription", text(body["transcriber"])
        openai_transcription.refine(reading, body)


FORMAT = Format(
    name="openai.realtime",
    fields={
        **openai_transcription.FIELDS,
        "input_token_details.cached_tokens": "cache_read",
        "output_token_details.reasoning_tokens": "reasoning",
        **{f"input_token_details.{kind}_tokens": f"input.{kind}" for kind in _MODALITIES},
        **{f"input_token_details.cached_tokens_details.{kind}_tokens": f"cached_input.{kind}" for kind in _MODALITIES},
        **{f"output_token_details.{kind}_tokens": f"output.{kind}" for kind in _MODALITIES},
    },
    is_body=lambda body: body.get("object") == "realtime.response",
    is_usage=_is_usage,
    is_event=lambda event: str(event.get("type")).startswith(_PREFIXES),
    refine=_refine,
    fold=_fold,
)
