"""Cohere's API, which reports the tokens it processed and, apart, the fewer that it bills."""

from truemeter.adapter import Calls, Format, Ignored, Json, Reading, compile_fields, view

_BILLED = Ignored("read as the billable counts")
_BILLED_TREE = compile_fields({"input_tokens": "input", "output_tokens": "output"})
_EVENTS = ("message-", "content-", "tool-", "citation-")
_FIRST_EVENTS = ("stream-start", "text-generation", "stream-end")


def _is_usage(usage: Json) -> bool:
    return "billed_units" in usage or "input_tokens" in view(usage.get("tokens"))


def _is_body(body: Json) -> bool:
    return ("finish_reason" in body and "type" not in body and "event_type" not in body) or _is_usage(
        view(body.get("meta"))
    )


def _prepare(body: Json) -> Json:
    # Embed, rerank and the first chat API call it `meta`.
    return {**body, "usage": body["meta"]} if body.get("meta") is not None else body


def _fold(calls: Calls, event: Json) -> None:
    if event.get("type") == "message-start":
        calls.begin()
        calls.merge(event, "id")
    elif event.get("type") == "message-end":
        calls.merge(view(event.get("delta")), "usage")
        calls.closed = True
    elif event.get("event_type") == "stream-end":  # the first chat API
        calls.merge(view(event.get("response")), "meta")
        calls.closed = True


def _refine(reading: Reading, body: Json) -> None:
    billed = Reading(reading.raw.get("billed_units"), _BILLED_TREE)
    reading.findings += billed.findings
    if unknown := [field for field in reading.unknown if field.startswith("billed_units.")]:
        reading.review("billed-units-unknown", f"Cohere bills {', '.join(unknown)}, which no adapter knows")
    if "embeddings" in body and billed.counts:
        billed.counts.setdefault("output", 0)
    if "input" not in reading.counts and "output" not in reading.counts:
        reading.counts.update(billed.counts)
        reading.tokenless = not billed.counts and "units" in reading.groups
    elif billed.counts.get("input") is None or billed.counts.get("output") is None:
        reading.review("billed-units-absent", "the usage has processed tokens, but not the billed units")
    else:
        reading.bill_instead("Cohere charges its billed units", **billed.counts)


FORMAT = Format(
    name="cohere.chat",
    fields={
        "tokens.input_tokens": "input",
        "tokens.output_tokens": "output",
        "tokens.reasoning_tokens": "reasoning",
        "cached_tokens": "cache_read",
        "billed_units.input_tokens": _BILLED,
        "billed_units.output_tokens": _BILLED,
        "billed_units.search_units": "units.search_unit",
        "billed_units.classifications": "units.classification",
        "billed_units.images": "units.image",
        "billed_units.image_tokens": "units.image_token",
        "billed_units.text_tokens": "units.text_token",
        "billed_units.pages": "units.page",
        "api_version": Ignored("not a count"),
        "warnings": Ignored("not a count"),
    },
    is_body=_is_body,
    is_usage=_is_usage,
    is_event=lambda event: str(event.get("type")).startswith(_EVENTS) or event.get("event_type") in _FIRST_EVENTS,
    prepare=_prepare,
    refine=_refine,
    fold=_fold,
)
