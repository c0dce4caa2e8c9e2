"""Adds the entries of a report up, by group and currency."""

import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from truemeter._base.money import EXACT, ZERO, digits
from truemeter._base.values import Json
from truemeter.logs.entries import Entry
from truemeter.logs.options import CALENDAR, Options
from truemeter.logs.reading import Fault
from truemeter.record import UsageRecord
from truemeter.sums import CacheLoss, Sums
from truemeter.sums.cache import Turn, dearest_first, explain
from truemeter.sums.sums import sum_of_known

UNDATED = "undated-calls"
_AT_ONCE = 4096  # entries, of which those that are alike are added up together
_MOST_KINDS_OF_FAULT = 20
_PARTICULARS = re.compile(r"\d+")


@dataclass(slots=True)
class Row:
    """A group's sums. An entry with no upper bound has its least cost in `unpriced_high`."""

    labels: dict[str, str | None]
    """By the names in `--by`, and the currency."""
    sums: Sums = field(default_factory=Sums)
    unknown_savings: int = 0
    """The calls that used the cache, and are left out of `cache_savings`."""

    @property
    def has_total(self) -> bool:
        return not self.sums.review_requests

    @property
    def counted_high(self) -> Decimal:
        """The top of the range, but for whatever has no upper bound."""
        return EXACT.add(self.sums.cost or ZERO, self.sums.unpriced_high)

    def as_json(self) -> Json:
        sums = self.sums
        fields = {
            **self.labels,
            "requests": sums.requests,
            **{f"{name}_tokens": getattr(sums, f"{name}_tokens") for name in ("new", "cached", "written", "output")},
            "hit_rate": None if sums.hit_rate is None else round(sums.hit_rate, 4),
            "cost": sums.cost,
            "cache_savings": sums.cache_savings,
            "incomplete_requests": sums.incomplete_requests,
            "unpriced_requests": sums.unpriced_requests,
            "unpriced_low": sums.unpriced_low,
            "unpriced_high": None if sums.unbounded_requests else sums.unpriced_high,
            "needs_review": not self.has_total,
            "total": sums.low if self.has_total else None,
            "low": sums.low,
            "high": sums.high,
            "counted_high": self.counted_high,
            "unknown_savings_requests": self.unknown_savings,
        }
        return {name: digits(value) if type(value) is Decimal else value for name, value in fields.items()}


class Reason(NamedTuple):
    """Why some entries have no total."""

    code: str
    has_top: bool


class Report:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.rows: list[Row] = []
        self.overall: list[Row] = []
        """One row for each currency."""
        self.counts: Counter[str] = Counter()
        """Of lines and files."""
        self.reasons: Counter[Reason] = Counter()
        self.losses: list[tuple[str, CacheLoss]] = []
        """With `--cache`: each loss with its session, or else its file, dearest first."""
        self.faults: Counter[Fault] = Counter()
        """The first fault of each kind, with the number of lines that have that kind."""
        self._first_faults: dict[str, Fault] = {}

    def add_faults(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            kind = _PARTICULARS.sub("", fault.message)
            if kind in self._first_faults or len(self._first_faults) < _MOST_KINDS_OF_FAULT:
                self.faults[self._first_faults.setdefault(kind, fault)] += 1

    def add(self, entries: Iterable[Entry]) -> None:
        """Make the rows. Call it once, with each call once."""
        options, rest = self.options, _in_period(entries, self.options)
        rows: dict[tuple[str | None, ...], Row] = {}
        conversations: defaultdict[tuple[str | None, ...], list[Entry]] = defaultdict(list)
        is_dated = not CALENDAR.keys().isdisjoint(options.by)
        while some := list(islice(rest, _AT_ONCE)):
            alike: defaultdict[object, list[Entry]] = defaultdict(list)
            for entry in some:
                days = _days(entry, options.timezone) if is_dated else None
                alike[entry.traits, days, entry.cost.high is None, entry.new is None].append(entry)
                if entry.turn:
                    conversations[entry.turn.conversation].append(entry)
            for group in alike.values():
                labels = _labels(group[0], options)
                self._add_alike(rows.setdefault((*labels.values(),), Row(labels)), group)
        self.rows = sorted(rows.values(), key=_by_date_then_dearest)
        self.overall = [self._overall(currency) for currency in sorted({str(key[-1]) for key in rows})]
        for (session, *_), calls in conversations.items():
            self.losses += [(str(session), loss) for loss in explain([_turn(call, options) for call in calls])]
        self.losses.sort(key=lambda pair: dearest_first(pair[1]))

    def _add_alike(self, row: Row, entries: list[Entry]) -> None:
        first = entries[0]
        row.sums += _sums(entries)
        row.unknown_savings += sum(
            each.requests or 1 for each in entries if each.cost.saved is None and (each.cached or each.written)
        )
        if first.traits.why:
            self.reasons[Reason(first.traits.why, first.cost.high is not None)] += len(entries)
        self.counts["logged_costs"] += first.traits.is_own_cost * len(entries)

    def _overall(self, currency: str) -> Row:
        """A bad line may be a call of any cost. It belongs to no group, so it takes the total away only here."""
        rows, bad = [row for row in self.rows if row.labels["currency"] == currency], self.counts["bad_lines"]
        sums = Sums.merged([Sums(review_requests=bad, unbounded_requests=bad), *(row.sums for row in rows)])
        return Row({"currency": currency}, sums, sum(row.unknown_savings for row in rows))


def _sums(entries: list[Entry]) -> Sums:
    """Of entries with the same traits, which all have a top or all lack it, and the same for their new tokens."""

    def total(name: str) -> Any:
        return sum_of_known([*map(attrgetter(name), entries)])

    first, requests, low = entries[0], total("requests"), total("cost.low")
    most, unbounded = (low, len(entries)) if first.cost.high is None else (total("cost.high"), 0)
    if not first.traits.is_sure:
        return Sums(review_requests=len(entries), unbounded_requests=unbounded, unpriced_high=most)
    new, cached, written = total("new"), total("cached"), total("written")
    sums = Sums(
        requests=requests,
        new_tokens=new,
        cached_tokens=cached,
        written_tokens=written,
        output_tokens=total("output"),
        split_input_tokens=None if new is None else new + (cached or 0) + (written or 0),
        split_cached_tokens=None if new is None else cached,
        incomplete_requests=0 if first.traits.status == "complete" else requests,
        unbounded_requests=unbounded,
        cache_savings=total("cost.saved"),
    )
    if first.traits.why is None:
        return sums._replace(cost=low)
    return sums._replace(review_requests=len(entries), unpriced_requests=requests, unpriced_low=low, unpriced_high=most)


def _in_period(entries: Iterable[Entry], options: Options) -> Iterator[Entry]:
    """An entry with no time, or one that stands for requests on both sides of a limit, may or may not belong."""
    if not options.since and not options.before:
        yield from entries
        return
    since = options.since.timestamp() if options.since else float("-inf")
    before = options.before.timestamp() if options.before else float("inf")
    for entry in entries:
        first, last = entry.at, max(entry.at or 0, entry.last_at or 0)
        if first and since <= first and last < before:
            yield entry
        elif not first or (since <= last and first < before):
            yield entry.unsure(UNDATED)


def _days(entry: Entry, zone: tzinfo) -> tuple[date, ...]:
    """Those of the entry's first and last request."""
    return (*[datetime.fromtimestamp(at, zone).date() for at in (entry.at, entry.last_at) if at],) if entry.at else ()


def _labels(entry: Entry, options: Options) -> dict[str, str | None]:
    """An entry whose requests were made on several days has no day."""
    labels = dict(zip(options.by, entry.traits.labels, strict=True))
    for name in CALENDAR.keys() & labels:
        periods = {day.strftime(CALENDAR[name]) for day in _days(entry, options.timezone)}
        labels[name] = periods.pop() if len(periods) == 1 else None
    return labels | {"currency": entry.traits.currency}


def _by_date_then_dearest(row: Row) -> tuple[object, ...]:
    dates = [label or "" for name, label in row.labels.items() if name in ("day", "month")]
    return dates, row.labels["currency"], row.sums.low.copy_negate(), [label or "" for label in row.labels.values()]


def _turn(entry: Entry, options: Options) -> Turn:
    turn = entry.turn
    assert turn
    book = pickle.loads(turn.pickled_rates) if turn.pickled_rates else options.rates
    at = datetime.fromtimestamp(entry.at, UTC) if entry.at else None
    return Turn(UsageRecord.model_validate_json(turn.usage_json), book, at, turn.miss_cause)
