"""Jobs: work that is ordered in one request and finished in another, such as a batch, a video or an agent's session.

The order and every poll each give a record with the `job` note, whose `response_id` names the job. They are all
readings of one attempt, and `settled` merges them. Readings can come twice, out of order and from several processes,
so the reading that is furthest on wins, whenever it came.

A format keeps in `raw["job"]` what else the merge needs:

| Key | Meaning |
|---|---|
| `results` | How many results were ordered, or delivered, or added up into one of a batch's calls |
| `sized` | The order has the billed size, and polls may give another, as for a video that extends an earlier one |
| `calls` | How many calls a batch's results have. A reading with fewer was cut short |
| `resumed` | The reading is a request for more work, so the job runs until a reading has more usage |
| `as_of` | When something rented, such as a cache, was last changed. The latest terms hold |
| `lifetime` | For how many seconds it is rented |
| `ended` | It was given back at the time of this reading |
"""

from datetime import UTC, datetime
from decimal import Decimal

from truemeter import findings
from truemeter._base.money import EXACT, exact_sum
from truemeter._base.values import Json, each, to_count, to_time, view
from truemeter.findings import Kind
from truemeter.record import UsageRecord

_LABELS = ("model", "other_model", "created_at", "service_tier", "speed", "region")
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_PLACES = 6


def job_id(usage: UsageRecord) -> str | None:
    """The id of the attempt that this record is a reading of, or None if it is not a job's."""
    return f"job:{usage.provider}:{usage.response_id}" if usage.response_id and _has(usage, findings.JOB) else None


def named(usage: UsageRecord, name: str) -> UsageRecord:
    """The record as a reading of the job `name`, for a request whose path names the job and whose answer may not."""
    note = () if _has(usage, findings.JOB) else (findings.JOB("the request's path names the job"),)
    return usage.model_copy(update={"response_id": name, "findings": (*usage.findings, *note)})


def is_open(usage: UsageRecord) -> bool:
    """Whether the job's cost is still to come: it is running, or the reading that has its usage was not seen."""
    return _has(usage, findings.JOB) and (_is_running(usage) or usage.status != "complete")


def settled(earlier: UsageRecord, later: UsageRecord) -> UsageRecord:
    """The job's record after one more reading. The reading that is further on wins, and the other fills its gaps."""
    resumes = later.status == "missing" and _state(later).get("resumed")
    behind, ahead = (earlier, later) if resumes or _progress(later) > _progress(earlier) else (later, earlier)
    lacks_usage = ahead.status == "missing" or (_state(behind).get("sized") and any(ahead.units.values()))
    record = _carried_forward(behind, ahead) if lacks_usage and behind.status != "missing" else ahead
    changes = {name: getattr(behind, name) for name in _LABELS if getattr(record, name) is None}
    # The order may know a unit's variant, such as `seconds.720p`, where a poll has only `seconds`.
    variants = {name.partition(".")[0]: name for name in behind.units}
    changes["units"] = {variants.get(name, name): count for name, count in record.units.items()}
    return _checked_for_calls(record.model_copy(update=changes), to_count(_state(behind).get("calls")))


def _has(usage: UsageRecord, kind: Kind) -> bool:
    return bool(usage.findings) and any(finding.code == kind.code for finding in usage.findings)


def _is_running(usage: UsageRecord) -> bool:
    return _has(usage, findings.STILL_RUNNING) or _has(usage, findings.JOB_ORDERED)


def _state(usage: UsageRecord) -> Json:
    return view(usage.raw.get("job"))


def _progress(usage: UsageRecord) -> tuple[object, ...]:
    """How far on a reading is. Usage only grows while a job runs, and units that were only ordered are not used yet."""
    state, ordered = _state(usage), _has(usage, findings.JOB_ORDERED)
    terms = bool(state.get("ended")), to_time(state.get("as_of")) or _LONG_AGO
    tokens = (usage.total_input_tokens or 0) + (usage.total_output_tokens or 0)
    used = (0, 0, 0) if ordered else (tokens, exact_sum(usage.units.values()), usage.reported_cost or 0)
    stage = bool(state.get("resumed")), not _is_running(usage), usage.status == "complete", "calls" in state
    return *terms, *used, *stage


def _carried_forward(known: UsageRecord, news: UsageRecord) -> UsageRecord:
    """The usage that is known, in the state of a reading that is further on and has no usage of its own."""
    found, units = known.findings, known.units
    state = {**_state(known), **_state(news)}
    if not _is_running(news):
        found = tuple(finding for finding in found if finding.code != findings.JOB_ORDERED.code)
        used, ordered = _share_used(known, news)
        units = {name: _scaled(count, used, ordered) for name, count in units.items()}
    elif not _is_running(known):
        found += (findings.STILL_RUNNING("the job has been given more work"),)
    return known.model_copy(update={"units": units, "findings": found, "raw": {**known.raw, "job": state}})


def _share_used(order: UsageRecord, end: UsageRecord) -> tuple[int, int]:
    """How much of an order was used, out of how much: its results, or its seconds until it was given back."""
    ordered, delivered = (to_count(_state(reading).get("results")) for reading in (order, end))
    if ordered and delivered is not None:
        return delivered, ordered
    if (lifetime := to_count(_state(order).get("lifetime"))) and order.created_at and end.created_at:
        return min(max(round((end.created_at - order.created_at).total_seconds()), 0), lifetime), lifetime
    return 1, 1


def _scaled(count: int | Decimal, used: int, ordered: int) -> int | Decimal:
    if used == ordered:
        return count
    share = EXACT.scaleb(EXACT.divide_int(EXACT.scaleb(EXACT.multiply(count, used), _PLACES), ordered), -_PLACES)
    return int(share) if share == int(share) else share


def _checked_for_calls(record: UsageRecord, expected: int | None) -> UsageRecord:
    """A batch's results have no closing line, so only their number shows that the caller stopped reading early."""
    if expected is None or record.status != "complete":
        return record
    read = sum(to_count(view(call.get("job")).get("results")) or 1 for call in each(record.raw.get("calls"))) or 1
    if read >= expected:
        return record
    cut = findings.STREAM_CUT(f"{read} of the batch's {expected} results were read")
    raw = {**record.raw, "job": {"calls": expected}}
    return record.model_copy(update={"status": "partial", "findings": (*record.findings, cut), "raw": raw})
