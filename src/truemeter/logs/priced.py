"""Prices one logged call, and finds the group of the report that it belongs to."""

from collections.abc import Sequence
from datetime import MAXYEAR, MINYEAR, date, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import ValidationError

from truemeter._base.money import EXACT
from truemeter._base.values import text, to_time
from truemeter.adapter.logs import LoggedCall
from truemeter.errors import InvalidInput, explain
from truemeter.logs.options import Options
from truemeter.logs.packed import digest, pack
from truemeter.pricing import Bill, RateBook, price
from truemeter.pricing.pricer import bill_of
from truemeter.record import UsageRecord
from truemeter.sums import Sums
from truemeter.sums.cache import Turn

LEFT_OPEN = "left-open"
_ROUNDING = Decimal("1e-9")  # programs log their costs as floats

Records = Sequence[UsageRecord]


class Group(NamedTuple):
    labels: tuple[str | None, ...]
    """One for each name in `--by`."""
    currency: str
    in_period: bool | None
    """None where a period was asked for, and the call has no time, or stands for requests in it and outside it."""
    why: str | None = None
    """Why the calls have no total: the code of a finding, or `LEFT_OPEN`."""
    is_plain: bool = True
    """The calls only need adding up. The others are looked at one by one."""
    offer: tuple[str | None, ...] = ()
    """The service tier, the speed and the region."""
    only_checks: bool = False


_group = lru_cache(maxsize=4096)(Group)  # equal groups are then one object, which is sent between processes once


def priced(call: LoggedCall, read: Records, file: str, options: Options) -> tuple[Group, Sums, bytes]:
    """The group, sums and packed figures of a call. Raises `InvalidInput` for a stored bill that is not valid."""
    usage = read[0]
    stored = _stored_bill(call.bill) if call.bill and options.rates is None else None
    bill = bill_of(usage, options.rates, with_lines=False) if stored is None else stored
    sums = Sums.of(usage, bill) if len(read) == 1 else _any_of(read, bill, call.logged_cost, options)
    if call.requests != 1:
        # Usage that adds no request must still count as unpriced, or its group would get a total without it.
        times = call.requests or 1
        flags = {name: getattr(sums, name) * times for name in Sums._fields if name.endswith("_requests")}
        sums = sums._replace(requests=call.requests, **flags)
    at = (call.at is not None and to_time(call.at)) or usage.created_at
    if at and at.year in (MINYEAR, MAXYEAR):  # a stand-in for no time, which no time zone could shift
        at = None
    why = turn = None
    if sums.unpriced_requests:
        why = next((finding.code for finding in bill.findings if finding.severity == "review"), LEFT_OPEN)
    if options.cache:
        conversation = [_label(call.session) or file, _label(call.agent), _label(call.tenant)]
        rates = stored and stored.rates.model_dump_json()
        turn = [conversation, at, usage.model_dump_json(exclude={"raw"}, exclude_defaults=True), rates]
    second = int(at.timestamp()) if call.guess and at else 0
    sum_of, alias = digest(call.sum_of) if call.sum_of else 0, digest(call.alias) if call.alias else 0
    labels: tuple[str | None, ...] = ()
    for name in options.by:
        labels += (_group_label(name, call, usage, at, options),)
    in_period = _in_period(at, to_time(call.last_at), options) if options.since or options.before else True
    is_plain, offer = bool(in_period) and not (sum_of or alias or turn), (usage.service_tier, usage.speed, usage.region)
    group = _group(labels, bill.currency, in_period, why, is_plain, offer, call.only_checks)
    return group, sums, pack((call.rank, int(call.guess), second, sum_of, alias, turn or 0, *sums), call.part_of)


def turn_of(turn: Sequence[Any], options: Options) -> Turn:
    _, at, usage, rates = turn
    book = RateBook.model_validate_json(rates) if rates else options.rates
    return Turn(UsageRecord.model_validate_json(usage), book, to_time(at))


def _stored_bill(stored: object) -> Bill:
    try:
        return Bill.model_validate(stored)
    except ValidationError as error:
        raise InvalidInput(f"its bill is not valid: {explain(error)}") from None


def _any_of(records: Sequence[UsageRecord], first: Bill, logged: Decimal | None, options: Options) -> Sums:
    """The sums of a call that could be any of these records. `first` is the bill of the first."""
    bills = [first, *(price(record, options.rates) for record in records[1:])]
    for record, bill in zip(records, bills, strict=True):
        if logged is not None and bill.total is not None and EXACT.subtract(bill.total, logged).copy_abs() < _ROUNDING:
            return Sums.of(record, bill)
    if len({bill.total for bill in bills}) == 1 and first.total is not None:
        return Sums.of(records[0], first)
    highs = [bill.high for bill in bills if bill.high is not None]
    widened = {"low": min(bill.low for bill in bills), "high": max(highs) if len(highs) == len(bills) else None}
    return Sums.of(records[0], first.model_copy(update={"total": None, "cache_savings": None, **widened}))


def _label(value: object) -> str | None:
    return str(value) if type(value) is int else text(value)


def _group_label(name: str, call: LoggedCall, usage: UsageRecord, at: datetime | None, options: Options) -> str | None:
    if name == "model" or name == "provider":
        return usage.model if name == "model" else usage.provider
    if name == "day" or name == "month":
        return _written(at.astimezone(options.timezone).date(), 10 if name == "day" else 7) if at else None
    return _label(getattr(call, name))


@lru_cache(maxsize=4096)
def _written(day: date, length: int) -> str:
    return day.isoformat()[:length]


def _in_period(first: datetime | None, last: datetime | None, options: Options) -> bool | None:
    if first is None:
        return None
    since, before, last = options.since, options.before, max(first, last or first)
    if (since and last < since) or (before and first >= before):
        return False
    return None if (since and first < since) or (before and last >= before) else True
