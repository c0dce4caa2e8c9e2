"""What layers commonly leave out of a call's usage, and how each gap is flagged or filled."""

import re
from collections.abc import Iterable
from typing import Any

from truemeter.adapter import Json, Reading, compile_fields, findings, to_count
from truemeter_adapters.formats import anthropic_messages, gemini_common, gemini_generate, openai_responses

ANTHROPIC = compile_fields(anthropic_messages.FIELDS)
GEMINI = compile_fields(gemini_common.FIELDS)

_SHORTEST_CACHED_PROMPT = 512
"""No provider that charges for writes caches fewer tokens."""
_MAKES_MEDIA = re.compile(r"image|banana|-tts")
_HEARS_OR_SPEAKS = re.compile(r"audio|realtime|-live")


def check(reading: Reading, *, drops: str | None, stopped_for: Iterable[Any] = (), has_lifetimes: bool = False) -> None:
    """Flag each sign that something which sets the price is missing. Call it last.

    `drops` names what the layer leaves out with no sign at all. `stopped_for` are the call's finish reasons.
    `has_lifetimes` says that the layer passes on whatever lifetimes the provider sent.
    """
    if not has_lifetimes:
        lifetimes(reading)
    model = reading.model or ""
    has_media = _MAKES_MEDIA.search(model) or (_HEARS_OR_SPEAKS.search(model) and not reading.group("input"))
    if has_media and reading.counts.get("output") and not reading.group("output"):
        reading.flag(findings.MODALITY_NOT_REPORTED, "the layer does not say how many tokens are audio or images")
    if "claude" in model and any(reason in ("refusal", "content_filter") for reason in stopped_for):
        reading.flag(
            findings.REFUSAL_BILLING_UNKNOWN, "some refusals are free, and the layer does not say which this is"
        )
    if drops:
        fees(reading, drops)


def unfinished(reading: Reading, stopped_for: Iterable[Any]) -> None:
    """Flag a stream that has no finish reason. Claude and Gemini send counts early, which then look like final ones."""
    if any(stopped_for):
        return
    model = reading.model or ""
    if "gemini" in model:
        gemini_generate.flag_unfinished(reading)
    elif "claude" in model:
        reading.flag(findings.STREAM_CUT, "the stream has no finish reason; the counts are those seen so far")


def fees(reading: Reading, drops: str) -> None:
    reading.flag(findings.LAYER_DROPS_FEES, f"{reading.request.via or 'the layer'} drops {drops}; tm.tally sees them")


def lifetimes(reading: Reading) -> None:
    """Flag the cache writes that have no lifetime."""
    if "5m" in reading.group("ttl") and reading.group("units").get("web_search"):
        # What Claude's server tools write lasts five minutes, and can be missing from its lifetimes.
        rest_is_five_minutes(reading)
    written = reading.counts.get("cache_write")
    if written and written > sum(reading.group("ttl").values()):
        reading.flag(findings.LIFETIMES_DROPPED, f"the layer does not say for how long {written} tokens were cached")


def writes(reading: Reading) -> None:
    """For a layer that is known to drop the count of cache writes: flag a usage that has none."""
    sent = sum(reading.count(name) or 0 for name in ("input", "cache_read"))
    if "cache_write" not in reading.counts and sent >= _SHORTEST_CACHED_PROMPT:
        reading.flag(findings.WRITES_DROPPED, "the layer does not say how much of the input was written to the cache")


def asked_tier(reading: Reading, tier: Any) -> None:
    """Use the request's service tier if the layer dropped the response's. Priority may have been refused."""
    if reading.label("service_tier") is None and tier in ("flex", "priority"):
        reading.set("service_tier", tier)
        if tier == "priority":
            reading.flag(findings.TIER_NOT_CONFIRMED, "the request asked for priority, which is not always granted")


def rest_is_five_minutes(reading: Reading) -> None:
    """Count writes with no stated lifetime as five-minute writes. Only for a layer that states longer lifetimes."""
    written, listed = reading.counts.get("cache_write"), sum(reading.group("ttl").values())
    if written and written > listed:
        reading.add("ttl.5m", written - listed)


def container(reading: Reading, used: Any) -> None:
    """For a layer that shows whether Claude ran code in a container."""
    if used:
        anthropic_messages.claude_billing(reading, {"container": used})


def summed(reading: Reading, what: str) -> None:
    reading.flag(findings.REQUESTS_SUMMED, f"the counts are a sum over {what}")


def served_from_cache(reading: Reading) -> None:
    reading.flag(findings.SERVED_FROM_CACHE, "the layer answered from its own cache, and called no provider")


def recover(reading: Reading, usage: Json, tree: Json) -> Reading:
    """Take what the layer's own counts lack from its copy of the provider's usage. Returns the copy's reading."""
    reading.keep("provider_usage", usage)
    theirs = reading.read(usage, tree)
    for label in ("service_tier", "speed", "region"):
        reading.set(label, theirs.label(label))
    for group in ("ttl", "units", "input", "cached_input", "output"):
        for name, count in theirs.group(group).items():
            reading.replace(f"{group}.{name}", count)
    steps = theirs.raw.get("iterations")
    if isinstance(steps, list) and any(isinstance(step, dict) and step.get("type") != "message" for step in steps):
        message = "the call had separately billed iterations: normalize the provider's own usage instead"
        reading.flag(findings.EARLIER_CALLS_MISSING, message)
    return theirs


def hosted_tools(reading: Reading, items: list[Json]) -> None:
    """Count the searches and images among the output items of OpenAI's Responses API."""
    if items and openai_responses.FORMAT.refine:
        openai_responses.FORMAT.refine(reading, {"output": items})


def tool_input_inside(reading: Reading, count: Any) -> None:
    """Take Gemini's tool input back out of an input that the layer added it to, since it can be free."""
    inside, whole = to_count(count), reading.counts.get("input")
    if inside and whole is not None and inside <= whole:
        reading.replace("input", whole - inside)
        reading.set("tool_input", inside)


def grounding(reading: Reading, metadata: Json, *, other_tools: Any = None) -> None:
    """Count the searches in Gemini's `groundingMetadata`."""
    candidate = {"groundingMetadata": metadata, "urlContextMetadata": other_tools, "content": {"parts": [{}]}}
    gemini_common.refine(reading, {"candidates": [candidate]})


def search_context_unknown(reading: Reading) -> None:
    """For a layer that adds Gemini's tool input to the input, and does not say how much it was."""
    if reading.group("units").get("web_search") and re.search(r"gemini-[3-9]", reading.model or ""):
        reading.flag(findings.TOOL_INPUT_MIXED, "the layer adds search results, which are free, to the input")


def gemini_tier(reading: Reading, traffic_type: Any) -> str | None:
    """The service tier that Vertex AI's `trafficType` stands for."""
    return reading.read({"trafficType": traffic_type}, GEMINI).label("service_tier")
