"""Builds the record of one body, and joins the records of several calls into one."""

from collections.abc import Sequence
from typing import Any

from truemeter import findings
from truemeter._base.money import exact_sum
from truemeter._base.stored import assemble
from truemeter._base.values import ORDINARY, Json, lowered, quoted, text, to_time, view
from truemeter._normalize import parts
from truemeter._normalize.options import Given
from truemeter._normalize.recognize import Recognized
from truemeter._normalize.replayed import free_if_replayed
from truemeter._normalize.rules import assumed_cache, settle
from truemeter.adapter import Reading, Serves, StreamedCall, registry
from truemeter.errors import UnknownProvider
from truemeter.findings import Finding
from truemeter.record import Counts, Part, UsageRecord


def record_of(call: Recognized, kind: str = "message") -> UsageRecord:
    """The record of one call: let the adapter refine its counts, apply the rules, and split it."""
    given, served, body = call.given, call.served, call.body
    stated, adapter, request = given.stated, given.adapter, given.request
    if adapter is None:
        raise UnknownProvider(f"give the provider: the payload does not name it. {registry.GENERIC}")
    asked = None if request is None else {key: request[key] for key in served.all_from_request if key in request}
    reading = Reading(call, served.tree, asked)
    for refine in served.refines:
        refine(reading, body)
    if adapter.refine:
        adapter.refine(reading)

    fields: Any = given.blank.copy()
    status, found = settle(fields, call, served, stated)
    if "cache" in served.unverified:
        found += assumed_cache(call, fields, served, given)
    if call.parts and status == "complete":
        split = parts.split(call, fields, kind, served, stated)
        fields |= {**split.counts, "parts": split.parts}
        found += split.findings
    if call.billable and not fields["parts"]:
        fields["billable"] = parts.billable(call, fields)
    if found or status != "complete":
        found += [findings.USAGE_MISSING(_why_missing(body))] if status == "missing" else []
        fields["status"], fields["findings"] = status, tuple(found)

    # The usage's word goes before the body's, and the body's before the caller's.
    keys = served.format.keys
    fields["response_id"] = text(body.get(keys.id))
    if keys.created in body and (created := to_time(body[keys.created])):
        fields["created_at"] = created
    if keys.service_tier in body and (tier := lowered(body[keys.service_tier])):
        fields["service_tier"] = tier
    if call.about:
        fields |= call.about
    if stated.service_tier == "batch":  # a batch result's body can name the standard tier
        fields["service_tier"] = "batch"
    fields["api"], fields["model"], fields["raw"] = served.format.name, call.model, call.raw
    fields["units"] = call.groups.get("units") or {}
    if call.cost is not None:
        fields["reported_cost"] = call.cost
    if (other_model := call.named_model if stated.via else stated.model) and other_model != call.model:
        fields["other_model"] = other_model
    record = assemble(UsageRecord, fields)
    return free_if_replayed(record) if found else record


def _why_missing(body: Json) -> str:
    if not (error := body.get("error")):
        return "the response has no usage"
    # An error's message can quote the prompt or the key, so only its code is kept.
    codes = (view(error).get(key) for key in ("type", "status", "code"))
    code = next((code for code in codes if type(code) in (str, int)), None)
    return "the response is an error, with no usage" + (f": {quoted(code)}" if code else "")


def with_findings(record: UsageRecord, *more: Finding) -> UsageRecord:
    return record.model_copy(update={"findings": (*record.findings, *more)}) if more else record


def event_record(given: Given, served: Serves, event: Json) -> UsageRecord:
    """The record of a stream of which only this event is at hand."""
    calls = []
    if served.format.reader:
        reader = served.format.reader()
        reader.take(event)
        reader.call.merge(event, *served.all_beside)
        calls = reader.calls()
    return stream_record(given, served, calls)


def stream_record(given: Given, served: Serves, calls: Sequence[StreamedCall]) -> UsageRecord:
    """One record for a stream, with a part for each call where it holds several."""
    records = []
    for call in calls or [StreamedCall()]:
        own = given if call.kind == "message" else given.without_model()
        record = record_of(Recognized(own, served, call.body), call.kind)
        if not call.closed and record.status != "missing":
            cut = findings.STREAM_CUT("the stream has no closing event; the counts are those seen so far")
            record = with_findings(record.model_copy(update={"status": "partial"}), cut)
        records.append((call.kind, with_findings(record, *call.findings)))
    return joined(records)


def joined(calls: Sequence[tuple[str, UsageRecord]]) -> UsageRecord:
    """One record for several calls, each given with its kind. Each call becomes a part, and so is priced by itself."""
    records = [record for _, record in calls]
    first = next((record for kind, record in calls if kind == "message"), records[0])
    if len(records) == 1:
        return first
    pieces = [part for kind, record in calls for part in _as_parts(kind, record)]
    found = [finding for record in records for finding in record.findings]
    for name in ("provider", "service_tier", "speed", "region"):
        values = {getattr(record, name) for record in records if record.status != "missing"}
        if len(values) > 1 and not values.issubset(ORDINARY):
            listed = ", ".join(sorted(value or "none" for value in values))
            found.append(findings.CALLS_DIFFER(f"the calls differ in {name}: {listed}"))
    statuses = {record.status for record in records}
    costs = [record.reported_cost for record in records if record.reported_cost is not None]
    together = {
        **parts.add_up(pieces, first.cache_convention, first.reasoning_convention),
        "status": statuses.pop() if len(statuses) == 1 else "partial",
        "units": parts.add_by_key(record.units for record in records),
        "parts": tuple(pieces),
        "billable": None,
        "reported_cost": exact_sum(costs) if len(costs) == len(records) else None,
        "raw": {"calls": [record.raw for record in records]},
        "findings": tuple(parts.few_of_each(found)),
    }
    return first.model_copy(update=together)


def _as_parts(kind: str, record: UsageRecord) -> Sequence[Part]:
    if record.parts or record.status == "missing":
        return record.parts
    own = {name: getattr(record, name) for name in (*Counts.model_fields, "model", "units", "billable")}
    return [Part(kind=kind, **own)]
