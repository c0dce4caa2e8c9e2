"""Gemini's generateContent. Every chunk of a stream carries a snapshot of the usage."""

from truemeter.adapter import Calls, Format, Json, each, view
from truemeter_adapters.formats.gemini_common import FIELDS, KEYS, grounding, prepare, refine, usage_keys, wire

_BODY_KEYS = {"candidates", "promptFeedback", "prompt_feedback"}
_OTHER_KEYS = {"embedding", "embeddings", "serverContent", "server_content", "toolCall"}


def _is_body(body: Json) -> bool:
    if not _BODY_KEYS.isdisjoint(body):
        return True
    return _OTHER_KEYS.isdisjoint(body) and _is_usage(usage_keys(body))


def _is_usage(usage: Json) -> bool:
    keys = wire(usage).keys()
    return "responseTokenCount" not in keys and not keys.isdisjoint(FIELDS.keys() - {"serviceTier"})


def _fold(calls: Calls, event: Json) -> None:
    event = prepare(event)
    candidates = [wire(candidate) for candidate in each(event.get("candidates"))]
    finished = calls.memo.setdefault("finished", [])
    if any(candidate.get("index", 0) in finished and _is_next(calls, event, candidate) for candidate in candidates):
        calls.begin()
        finished = calls.memo["finished"] = []
    calls.merge(event, *KEYS)
    seen = calls.body.setdefault("candidates", [])
    seen.extend(item for item in grounding(candidates) if item not in seen[-4:])
    for candidate in candidates:
        if candidate.get("finishReason") not in (None, 0, "FINISH_REASON_UNSPECIFIED"):
            calls.closed = True
            calls.memo["goes_on"] = candidate["finishReason"] == "CONTINUATION" or "functionCall" in _said(candidate)
            if candidate.get("index", 0) not in finished and len(finished) < 64:
                finished.append(candidate.get("index", 0))
    if wire(event.get("promptFeedback")).get("blockReason"):
        calls.closed = True


def _is_next(calls: Calls, event: Json, candidate: Json) -> bool:
    """Whether a candidate that has finished is now in another request, as under automatic function calling.

    Ids are no guide, since they vary within a call, and some streams have a finish reason on every chunk.
    """
    before, now = (view(each.get("usageMetadata")).get("promptTokenCount") for each in (calls.body, event))
    if None not in (before, now) and before != now and (calls.memo.get("goes_on") or _said(candidate)):
        return True
    return bool(_said(candidate)) and bool(calls.memo.get("goes_on") or not candidate.get("finishReason"))


def _said(candidate: Json) -> set[str]:
    """The kinds of content in a chunk."""
    parts = (wire(part) for part in each(wire(candidate.get("content")).get("parts")))
    return {key for part in parts for key, value in part.items() if value} - {"thoughtSignature", "thought"}


FORMAT = Format(
    name="gemini.generate_content",
    fields=FIELDS,
    is_body=_is_body,
    is_usage=_is_usage,
    is_event=_is_body,
    keys=KEYS,
    prepare=prepare,
    refine=refine,
    fold=_fold,
    # Each in both spellings, since a logged stream may be the SDK's snake_case dumps.
    marks=(rb'eason"', rb"grounding[M_]", rb"ontext(?:M|_m)", rb"xecutable[C_]", rb'error"'),
    snapshot_mark=rb'usage(?:M|_m)etadata"',
)
