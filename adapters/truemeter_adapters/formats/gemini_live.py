"""Gemini's Live API. Each turn of a session has its own usage."""

from truemeter.adapter import Calls, Format, Json
from truemeter_adapters.formats.gemini_common import FIELDS, KEYS, grounding, prepare, refine, usage_keys, wire

_EVENT_KEYS = {"setupComplete", "serverContent", "toolCall", "toolCallCancellation", "sessionResumptionUpdate"}


def _is_usage(usage: Json) -> bool:
    return "responseTokenCount" in wire(usage)


def _is_event(event: Json) -> bool:
    return not _EVENT_KEYS.isdisjoint(wire(event)) or _is_usage(usage_keys(event))


def _is_body(body: Json) -> bool:
    return _is_event(body) and bool(usage_keys(body))


def _fold(calls: Calls, event: Json) -> None:
    event = wire(prepare(event))
    content = wire(event.get("serverContent"))
    speaks = "modelTurn" in content or "toolCall" in event
    counted = "usageMetadata" in calls.body
    # A turn's usage can come just after its end. Any other activity after the end is the next turn.
    if calls.closed and (speaks or (counted and "usageMetadata" in event)):
        calls.begin()
    calls.merge(event, "usageMetadata")
    found = grounding([content])
    if speaks or found:
        calls.body.setdefault("candidates", []).extend(found)
    # The model also stops at a tool call, and may report that request's usage with it or just after.
    at_tool_call = calls.memo["at_tool_call"] = "toolCall" in event or (not speaks and calls.memo.get("at_tool_call"))
    if (content.get("turnComplete") and calls.body) or (at_tool_call and "usageMetadata" in calls.body):
        calls.closed = True


FORMAT = Format(
    name="gemini.live",
    fields=FIELDS,
    is_body=_is_body,
    is_usage=_is_usage,
    is_event=_is_event,
    keys=KEYS,
    prepare=prepare,
    refine=refine,
    fold=_fold,
)
