"""Merges the repeats of a call across files, and adds the calls up by group and currency.

A call that may or may not belong in the report is a doubt. It adds nothing to the counts or to the least cost, and
its cost is added to the most.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, NamedTuple

from truemeter._base.money import EXACT, ZERO, digits
from truemeter._base.values import Json
from truemeter.logs.options import Options
from truemeter.logs.packed import PLACE, Priced, fields_of, sums_of, unpack, with_wholes_of
from truemeter.logs.priced import Group, turn_of
from truemeter.logs.reading import Batch
from truemeter.logs.wholes import Parts, parts_by_whole
from truemeter.sums import CacheLoss, Sums
from truemeter.sums.cache import dearest_first, explain

Doubt = Literal["guessed_repeats", "undated_calls", "unitemized_sums"]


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
        return _plus(self.sums.high, self.doubted)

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
    """Of lines and files, and of each kind of `Doubt`."""
    reasons: Counter[str]
    """The number of requests with no total, by `Group.why`."""
    losses: list[tuple[str, CacheLoss]]
    """With `--cache`: each loss with its session, or else its file."""


class Totals:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.counts: Counter[str] = Counter()
        self._groups: list[Group] = []
        self._places: dict[Group, bytes] = {}
        self._calls: dict[int, bytes] = {}
        """By key, as `packed` describes them."""
        self._parents: dict[int, int] = {}
        self._guessed_sums: list[tuple[int, Group, Decimal | None]] = []
        """Sums that may be repeats. That is a doubt only where the calls that they sum are in none of the files."""
        self._doubts: dict[Group, tuple[int, Decimal | None]] = {}

    def add(self, batch: Batch) -> None:
        self.counts.update(batch.counts)
        self._parents |= batch.parents
        calls, places = self._calls, self._places
        for key, group, packed in batch.calls:
            if group not in places:
                places[group] = len(self._groups).to_bytes(PLACE)
                self._groups.append(group)
            data = places[group] + packed
            if key is None:
                calls[~len(calls)] = data  # no digest is negative
            else:
                calls[key] = self._better(calls[key], data) if key in calls else data

    def _unpack(self, data: bytes) -> tuple[Group, Priced]:
        return self._groups[int.from_bytes(data[:PLACE])], unpack(data)

    def _better(self, earlier: bytes, later: bytes) -> bytes:
        """Of two lines about one call, the one that counts."""
        self.counts["merged_lines"] += 1
        first, second = self._unpack(earlier), self._unpack(later)
        keeps_first = second[1].rank < first[1].rank
        group, dropped = second if keeps_first else first
        if dropped.guess and (dropped.second is None or first[1].second != second[1].second):
            if dropped.sum_of is None:
                self._doubt("guessed_repeats", group, dropped.sums.high)
            else:
                self._guessed_sums.append((dropped.sum_of, group, dropped.sums.high))
        return with_wholes_of(earlier, later) if keeps_first else with_wholes_of(later, earlier)

    def _doubt(self, kind: Doubt, group: Group, most: Decimal | None) -> None:
        if group.in_period is not False:
            self.counts[kind] += 1
            group = _of_row(group)
            count, earlier = self._doubts.get(group, (0, ZERO))
            self._doubts[group] = count + 1, _plus(earlier, most)

    def _counted(self) -> dict[Group, list[bytes]]:
        """The calls that certainly belong in the report. The others become doubts, or are dropped."""
        by_place: defaultdict[bytes, list[bytes]] = defaultdict(list)
        for data in self._calls.values():
            by_place[data[:PLACE]].append(data)
        groups = {self._groups[int.from_bytes(place)]: calls for place, calls in by_place.items()}
        parts = parts_by_whole(groups, self._parents)
        sums: dict[int, tuple[Group, Sums]] = {}
        aliases: set[int] = set()
        # Of two calls with one alias, one that has a total is kept.
        for group in sorted((group for group in groups if not group.is_plain), key=lambda group: bool(group.why)):
            calls, groups[group] = groups[group], []
            for data in calls:
                call = unpack(data)
                if call.sum_of is not None and call.sum_of in parts:
                    self.counts["merged_lines"] += 1
                    earlier = sums.get(call.sum_of)
                    sums[call.sum_of] = group, earlier[1] + call.sums if earlier else call.sums
                    continue
                if call.alias in aliases:
                    self.counts["merged_lines"] += 1
                elif group.in_period:
                    groups[group].append(data)
                else:
                    self._doubt("undated_calls", group, call.sums.high)
                if call.alias is not None:
                    aliases.add(call.alias)
        self._doubt_the_excess(sums, parts)
        for whole, group, most in self._guessed_sums:
            if whole not in parts:
                self._doubt("guessed_repeats", group, most)
        return {group: calls for group, calls in groups.items() if calls}

    def _doubt_the_excess(self, sums: dict[int, tuple[Group, Sums]], parts: dict[int, Parts]) -> None:
        for whole, (group, summed) in sums.items():
            if summed.output_tokens is not None and summed.output_tokens > parts[whole].output_tokens:
                # The sum holds calls that are in none of the files. Nothing says which model they used.
                labels = (
                    None if by == "model" else each for by, each in zip(self._options.by, group.labels, strict=True)
                )
                known = parts[whole].dollars if group.currency == "USD" else ZERO
                rest = None if summed.high is None else EXACT.subtract(summed.high, known)
                self._doubt(
                    "unitemized_sums", group._replace(labels=tuple(labels)), rest if rest and rest > 0 else None
                )

    def report(self) -> Report:
        """Call it once, after the last batch."""
        counted = self._counted()
        held: defaultdict[Group, list[Sums]] = defaultdict(list)
        reasons: Counter[str] = Counter()
        for group, calls in counted.items():
            sums = list(sums_of(calls))
            held[_of_row(group)] += sums
            if group.why:
                reasons[group.why] += sum(each.unpriced_requests for each in sums)
        rows = []
        for group in sorted(
            {*held, *self._doubts}, key=lambda group: [each or "" for each in (*group.labels, group.currency)]
        ):
            labels = dict(zip((*self._options.by, "currency"), (*group.labels, group.currency), strict=True))
            many = held[group]
            rows.append(
                Row(labels, many[0] if len(many) == 1 else Sums.merged(many), *self._doubts.get(group, (0, ZERO)))
            )
        losses = self._losses(counted) if self._options.cache else []
        currencies = sorted({str(row.labels["currency"]) for row in rows})
        overall = [_overall(rows, currency, self.counts["bad_lines"]) for currency in currencies]
        return Report(rows, overall, self.counts, reasons, losses)

    def _losses(self, counted: dict[Group, list[bytes]]) -> list[tuple[str, CacheLoss]]:
        kept = {id(data) for calls in counted.values() for data in calls}
        conversations: defaultdict[tuple[str, ...], list[bytes]] = defaultdict(list)
        for data in self._calls.values():  # in the files' order, which is all that undated calls have
            if id(data) in kept and (turn := unpack(data).turn):
                conversations[tuple(turn[0])].append(data)
        losses = [
            (conversation[0], loss)
            for conversation, calls in conversations.items()
            for loss in explain([turn_of(turn, self._options) for turn in fields_of(calls, "turn")])
        ]
        return sorted(losses, key=lambda pair: dearest_first(pair[1]))


def _of_row(group: Group) -> Group:
    """Groups with the same labels and currency are one row."""
    return Group(group.labels, group.currency, True)


def _overall(rows: list[Row], currency: str, bad_lines: int) -> Row:
    """A bad line may be a call of any cost. It belongs to no group, so it is a doubt only here."""
    rows = [row for row in rows if row.labels["currency"] == currency]
    doubted = None if bad_lines else ZERO
    for row in rows:
        doubted = _plus(doubted, row.doubted)
    doubts = bad_lines + sum(row.doubts for row in rows)
    return Row({"currency": currency}, Sums.merged(row.sums for row in rows), doubts, doubted)


def _plus(first: Decimal | None, second: Decimal | None) -> Decimal | None:
    """The sum of two upper bounds, where None is no bound."""
    return None if first is None or second is None else EXACT.add(first, second)
