"""Adds the calls of a report up, by group and currency."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from truemeter._base.money import ZERO, digits
from truemeter._base.values import Json
from truemeter.logs.merging import Calls, of_row, plus
from truemeter.logs.options import Options
from truemeter.logs.packed import fields_of, sums_of, unpack
from truemeter.logs.priced import Group, turn_of
from truemeter.sums import CacheLoss, Sums
from truemeter.sums.cache import dearest_first, explain


class Row(NamedTuple):
    """A group's sums. `labels` has the names in `--by`, and the currency."""

    labels: dict[str, str | None]
    sums: Sums
    doubts: int
    doubted: Decimal | None
    """The most that the doubts can add."""

    @property
    def total(self) -> Decimal | None:
        return None if self.doubts else self.sums.total

    @property
    def high(self) -> Decimal | None:
        return plus(self.sums.high, self.doubted)

    def as_json(self) -> Json:
        sums = self.sums
        fields = {
            **self.labels,
            **{name: getattr(sums, name) for name in Sums._fields[:5]},
            "hit_rate": None if sums.hit_rate is None else round(sums.hit_rate, 4),
            "cost": sums.cost,
            "cache_savings": sums.cache_savings,
            "incomplete_requests": sums.incomplete_requests,
            "unpriced_requests": sums.unpriced_requests,
            "unpriced_low": sums.unpriced_low,
            "unpriced_high": None if sums.unbounded_requests else sums.unpriced_high,
            "needs_review": sums.review_requests + self.doubts > 0,
            "total": self.total,
            "low": sums.low,
            "high": self.high,
        }
        return {name: digits(value) if type(value) is Decimal else value for name, value in fields.items()}


@dataclass
class Report:
    rows: list[Row]
    overall: list[Row]
    """One row for each currency."""
    counts: Counter[str]
    """Of lines and files, and of each kind of doubt."""
    reasons: Counter[str]
    """The number of requests with no total, by `Group.why`."""
    losses: list[tuple[str, CacheLoss]]
    """With `--cache`: each loss with its session, or else its file."""


def report_on(calls: Calls, options: Options) -> Report:
    shares = calls.settle()
    held: defaultdict[Group, list[Sums]] = defaultdict(list)
    reasons: Counter[str] = Counter()
    for group, packed, summed in shares:
        sums = [summed] if summed else list(sums_of(packed))
        held[of_row(group)] += sums
        if group.why:
            reasons[group.why] += sum(each.unpriced_requests for each in sums)
    rows = []
    for group in sorted({*held, *calls.doubts}, key=lambda row: [each or "" for each in (*row.labels, row.currency)]):
        labels = dict(zip((*options.by, "currency"), (*group.labels, group.currency), strict=True))
        many = held[group]
        rows.append(Row(labels, many[0] if len(many) == 1 else Sums.merged(many), *calls.doubts.get(group, (0, ZERO))))
    losses = _losses(calls.in_order(shares), options) if options.cache else []
    currencies = sorted({str(row.labels["currency"]) for row in rows})
    overall = [_overall(rows, currency, calls.counts["bad_lines"]) for currency in currencies]
    return Report(rows, overall, calls.counts, reasons, losses)


def _losses(calls: Iterable[bytes], options: Options) -> list[tuple[str, CacheLoss]]:
    """`calls` are in the files' order, which is all that undated calls have."""
    conversations: defaultdict[tuple[str, ...], list[bytes]] = defaultdict(list)
    for data in calls:
        if turn := unpack(data).turn:
            conversations[tuple(turn[0])].append(data)
    losses = [
        (conversation[0], loss)
        for conversation, turns in conversations.items()
        for loss in explain([turn_of(turn, options) for turn in fields_of(turns, "turn")])
    ]
    return sorted(losses, key=lambda pair: dearest_first(pair[1]))


def _overall(rows: list[Row], currency: str, bad_lines: int) -> Row:
    """A bad line may be a call of any cost. It belongs to no group, so it is a doubt only here."""
    rows = [row for row in rows if row.labels["currency"] == currency]
    doubted = None if bad_lines else ZERO
    for row in rows:
        doubted = plus(doubted, row.doubted)
    doubts = bad_lines + sum(row.doubts for row in rows)
    return Row({"currency": currency}, Sums.merged(row.sums for row in rows), doubts, doubted)
