"""What Gemini's formats share. The wire is camelCase; the Python SDK and its dumps are snake_case."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from truemeter.adapter import (
    Converted,
    Json,
    Keys,
    Meaning,
    Reading,
    Rows,
    copied,
    each,
    findings,
    text,
    view,
)
from truemeter_adapters.formats.zero_input import flag_zero_input

KEYS = Keys(
    usage="usageMetadata", model="modelVersion", id="responseId", created="createTime", service_tier="serviceTier"
)
_SEARCHES = ("webSearchQueries", "imageSearchQueries")

# Vertex clients may send an enum's number. A traffic type that is not here keeps its own name, and has no rate.
_MODALITIES = {1: "text", 2: "image", 3: "video", 4: "audio", 5: "document"}
_TIERS: dict[object, str | None] = {
    **dict.fromkeys((None, 0, "TRAFFIC_TYPE_UNSPECIFIED", "unspecified")),
    **dict.fromkeys((1, "ON_DEMAND"), "standard"),
    **dict.fromkeys((2, "PROVISIONED_THROUGHPUT"), "provisioned"),
}


def _tier(value: Any) -> str | None:
    if type(value) in (str, int) and value in _TIERS:
        return _TIERS[value]
    return str(value)[:100].removeprefix("ON_DEMAND_")


def details(group: str) -> Rows:
    return Rows(group, "modality", "tokenCount", _MODALITIES)


FIELDS: dict[str, Meaning] = {
    "promptTokenCount": "input",
    "totalTokenCount": "total",
    "promptTokensDetails": details("input"),
    "serviceTier": Converted("service_tier", _tier),
    "trafficType": Converted("service_tier", _tier),
    "candidatesTokenCount": "output",
    "responseTokenCount": "output",
    "responseTokensDetails": details("output"),
    "cachedContentTokenCount": "cache_read",
    "thoughtsTokenCount": "reasoning",
    "toolUsePromptTokenCount": "tool_input",
    "cacheTokensDetails": details("cached_input"),
    "candidatesTokensDetails": details("output"),
    "toolUsePromptTokensDetails": details("tool_input"),
}


@lru_cache(maxsize=1024)
def _camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def wire(value: Any) -> Json:
    """An object's own fields under their wire names, without the SDK's nulls."""
    return {_camel(str(key)): item for key, item in view(value).items() if item is not None}


def _wire_all(value: Any) -> Any:
    if isinstance(value, list):
        return [_wire_all(item) for item in value]
    return {key: _wire_all(item) for key, item in wire(value).items()} if isinstance(value, dict) else value


def respell(body: Json) -> Json:
    usage = body.get("usageMetadata")
    if type(usage) is dict and "promptTokenCount" in usage:
        return body
    body = wire(body)
    if "usageMetadata" in body:
        body["usageMetadata"] = _wire_all(copied(body["usageMetadata"]))
    return body


def usage_keys(body: Json) -> Json:
    return wire(body.get("usageMetadata") or body.get("usage_metadata"))


def grounding(holders: Iterable[Json]) -> list[Json]:
    """Candidates or Live messages, cut down to what changes the bill: the searches, and the other tools that ran."""
    found = []
    for holder in holders:
        metadata = wire(holder.get("groundingMetadata") or holder.get("grounding_metadata"))
        queries = {key: metadata[key] for key in (*_SEARCHES, "retrievalQueries") if metadata.get(key)}
        chunks = [wire(chunk) for chunk in each(metadata.get("groundingChunks"))]
        if sources := [
            kind for kind in ("maps", "web", "retrievedContext") if any(chunk.get(kind) is not None for chunk in chunks)
        ]:
            queries["groundingChunks"] = [{kind: {"uri": ""}} for kind in sources]
        other_tools: Json = {}
        if holder.get("urlContextMetadata") or holder.get("url_context_metadata"):
            other_tools["urlContextMetadata"] = {"urlMetadata": []}
        if any("executableCode" in wire(part) for part in each(view(holder.get("content")).get("parts"))):
            other_tools["content"] = {"parts": [{"executableCode": {}}]}
        if queries or other_tools:
            found.append({"groundingMetadata": copied(queries), **other_tools})
    return found


def refine(reading: Reading, body: Json) -> None:
    if not reading.count("output") and "input" in reading.counts:
        reading.default("output", 0)  # Gemini leaves out a counter that is zero
        if reading.count("input") == 0:
            flag_zero_input(reading, body.get("candidates"))
    if body.get("automaticFunctionCallingHistory"):
        reading.flag(
            findings.EARLIER_CALLS_MISSING,
            "the SDK called functions, and kept only its last request's usage: use watch",
        )
    if (model := reading.model) and ("image" in model or "banana" in model) and not reading.group("output"):
        _unstated_images(reading, body)
    for candidate in (candidates := each(body.get("candidates"))):
        if "groundingMetadata" in candidate or "grounding_metadata" in candidate:
            _count_searches(reading, grounding(candidates))
            break


def _unstated_images(reading: Reading, body: Json) -> None:
    """Image output costs ten times as much as text or more. Only a body that shows its answer can rule it out."""
    contents = (view(candidate.get("content")) for candidate in each(body.get("candidates")))
    parts = [wire(part) for content in contents for part in each(content.get("parts"))]
    if (output := reading.counts.get("output")) and (not parts or any("inlineData" in part for part in parts)):
        reading.flag(
            findings.MODALITY_NOT_REPORTED, f"the usage does not say how many of {output} output tokens are images"
        )


def _queries(metadata: list[Json], *keys: str) -> int:
    """Google counts each distinct query that is not empty: ai.google.dev/gemini-api/docs/google-search#pricing"""
    lists = [(key, item[key]) for item in metadata for key in keys if isinstance(item.get(key), list)]
    return len({(key, query) for key, queries in lists for query in map(text, queries) if query})


def _count_searches(reading: Reading, found: list[Json]) -> None:
    """Maps has no list of its own: its queries are among the web's, or on Vertex among those for retrieval."""
    metadata = [item["groundingMetadata"] for item in found]
    sources = {kind for item in metadata for chunk in item.get("groundingChunks", ()) for kind in chunk}
    searches, retrievals, on_maps = _queries(metadata, *_SEARCHES), _queries(metadata, "retrievalQueries"), 0
    if "maps" in sources:
        if retrievals and "retrievedContext" not in sources:
            on_maps, retrievals = retrievals, 0
        elif "web" not in sources:
            on_maps, searches = searches, 0
        elif searches > 1:  # the list has both kinds. Where each query is charged, the two have one rate
            on_maps, searches = 1, searches - 1
        reading.set("units.maps_search", on_maps or 1)
    if retrievals:  # Vertex searched the customer's own data
        reading.set("units.retrieval", 1)
    if searches:
        reading.set("units.web_search", searches)
        # A body can have been trimmed of its sources, so the fee is in doubt rather than waived.
        is_vertex_before_3 = reading.request.provider == "vertex" and re.search(r"gemini-[12]\.", reading.model or "")
        if is_vertex_before_3 and "web" not in sources and not reading.request.counted_by:
            reading.flag(findings.SEARCH_WITHOUT_SOURCES, "the answer cites no web page, so its search may be free")
    if searches or "maps" in sources:
        other_tools = any(item.keys() - {"groundingMetadata"} for item in found)
        waive_search_context(reading, other_tools=other_tools or bool(retrievals))


def waive_search_context(reading: Reading, *, other_tools: bool) -> None:
    """From Gemini 3, what Search or Maps finds is not charged: cloud.google.com/vertex-ai/generative-ai/pricing"""
    counts = reading.counts
    if not counts.get("tool_input") or not re.search(r"gemini-[3-9]", reading.model or ""):
        return
    if other_tools:
        message = f"{counts['tool_input']} tool input tokens mix free search results with other tools' charged input"
        reading.flag(findings.TOOL_INPUT_MIXED, message)
    else:
        charged = {name: counts.get(name) for name in ("input", "output", "cache_read", "reasoning")}
        reading.bill_instead("search context is not charged", **charged, tool_input=0)
