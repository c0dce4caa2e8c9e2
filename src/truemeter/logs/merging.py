"""Holds the calls of all files, and decides which count: not a repeat, nor a sum of calls that are there too.

A call that may or may not belong in the report is a doubt. It adds nothing to the counts or to the least cost, and
its cost is added to the most.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

from truemeter._base.money import EXACT, ZERO
from truemeter.logs.options import Options
from truemeter.logs.packed import PLACE, fields_of, read_wholes, unpack, wholes_in, with_wholes_of
from truemeter.logs.priced import Group
from truemeter.logs.reading import Batch
from truemeter.logs.wholes import Groups, excess, parts_by_whole
from truemeter.sums import Sums

Doubt = Literal["guessed_repeats", "undated_calls", "unitemized_sums", "disagreeing_spans"]


class Share(NamedTuple):
    """Some of a group's calls."""

    group: Group
    calls: list[bytes]
    sums: Sums | None
    """None where they have still to be added up."""


class Calls:
    def __init__(self, options: Options) -> None:
        self._options = options
        self.counts: Counter[str] = Counter()
        self._groups: list[Group] = []
        """By place. The calls that a batch has added up have a place of their own, and the others share `_places`."""
        self._places: dict[Group, bytes] = {}
        self._summed: dict[bytes, Sums] = {}
        """By place: a batch's sums, for as long as none of their calls has been merged away."""
        self._calls: dict[int, bytes] = {}
        """By key, as `packed` describes them."""
        self._in_order: list[bytes] = []
        """The same calls, once they are settled."""
        self._parents: dict[int, int] = {}
        self._guessed_sums: list[tuple[int, Group, Decimal | None]] = []
        """Sums that may be repeats. That is a doubt only where the calls that they sum are in none of the files."""
        self.doubts: dict[Group, tuple[int, Decimal | None]] = {}
        """By row: their number, and the most that they can add."""

    def add(self, batch: Batch) -> None:
        self.counts.update(batch.counts)
        self._parents |= batch.parents
        calls, places = self._calls, self._places
        own = {group: self._new_place(group) for group in batch.sums}
        self._summed |= {own[group]: sums for group, sums in batch.sums.items()}
        for key, group, packed in batch.calls:
            data = (own.get(group) or places.get(group) or places.setdefault(group, self._new_place(group))) + packed
            if key is None:
                calls[~len(calls)] = data  # no digest is negative
            else:
                calls[key] = self._better(calls[key], data) if key in calls else data

    def _new_place(self, group: Group) -> bytes:
        self._groups.append(group)
        return (len(self._groups) - 1).to_bytes(PLACE)

    def _group_at(self, call_or_place: bytes) -> Group:
        return self._groups[int.from_bytes(call_or_place[:PLACE])]

    def _better(self, earlier: bytes, later: bytes) -> bytes:
        """Of two lines about one call, the one that counts."""
        self.counts["merged_lines"] += 1
        first, second = unpack(earlier), unpack(later)
        kept, other, dropped = (earlier, later, second) if second.rank < first.rank else (later, earlier, first)
        self._summed.pop(other[:PLACE], None)
        if dropped.guess and (not dropped.second or first.second != second.second):
            group = self._group_at(other)
            if dropped.sum_of:
                self._guessed_sums.append((dropped.sum_of, group, dropped.sums.high))
            else:
                self._doubt("guessed_repeats", group, dropped.sums.high)
        return with_wholes_of(kept, other)

    def _doubt(self, kind: Doubt, group: Group, most: Decimal | None) -> None:
        if group.in_period is not False:
            self.counts[kind] += 1
            group = of_row(group)
            count, earlier = self.doubts.get(group, (0, ZERO))
            self.doubts[group] = count + 1, plus(earlier, most)

    def settle(self) -> list[Share]:
        """The calls that certainly belong in the report. The others become doubts, or are dropped. Call it once."""
        self._in_order = list(self._calls.values())
        self._calls.clear()  # the keys are a third of the memory, and what follows needs it
        by_place: defaultdict[bytes, list[bytes]] = defaultdict(list)
        for data in self._in_order:
            by_place[data[:PLACE]].append(data)
        # Of two calls with one alias, one that has a total comes first, and so is the one that counts.
        groups = [(self._group_at(place), calls) for place, calls in by_place.items()]
        groups.sort(key=lambda pair: bool(pair[0].why))
        to_check = [(group, calls) for group, calls in groups if not group.is_plain]
        self._drop_summing_lines(to_check, parts_by_whole(groups, self._parents))
        self._drop_aliases_and_undated(to_check)
        return [Share(self._group_at(at), calls, self._summed.get(at)) for at, calls in by_place.items() if calls]

    def _drop_summing_lines(self, groups: Groups, parts: dict[int, list[bytes]]) -> None:
        summing: list[tuple[int, bytes]] = []
        for group, calls in groups:
            kept = []
            for data, (whole, alias) in zip(calls, fields_of(calls, "sum_of", "alias"), strict=True):
                if whole in parts and not _is_one_call(data, whole, alias, parts[whole]):
                    self.counts["merged_lines"] += not group.only_checks
                    summing.append((whole, data))
                elif not group.only_checks:
                    kept.append(data)
            calls[:] = kept
        summing.sort(key=itemgetter(0))
        for whole, run in groupby(summing, itemgetter(0)):
            if found := excess([data for _, data in run], parts[whole], self._group_at, self._options.by):
                self._doubt("unitemized_sums", *found)
        for whole, group, most in self._guessed_sums:
            if whole not in parts:
                self._doubt("guessed_repeats", group, most)

    def _drop_aliases_and_undated(self, groups: Groups) -> None:
        cheapest: dict[int, bytes] = {}
        for _, calls in groups:
            for data, alias in zip(calls, fields_of(calls, "alias"), strict=True):
                if alias:
                    cheapest[alias] = self._cheaper(cheapest[alias], data) if alias in cheapest else data
        for group, calls in groups:
            kept = []
            for data, alias in zip(calls, fields_of(calls, "alias"), strict=True):
                if alias and cheapest[alias] is not data:
                    self.counts["merged_lines"] += 1
                elif group.in_period:
                    kept.append(data)
                elif group.in_period is None:
                    self._doubt("undated_calls", group, unpack(data).sums.high)
            calls[:] = kept

    def _cheaper(self, earlier: bytes, later: bytes) -> bytes:
        """Of two lines with one alias, the one that counts. One may lack what sets the price, such as a cache hit.

        Only totals are compared. Where a line has none, the earlier line counts, and those with a total come first.
        """
        first, second = unpack(earlier).sums.cost, unpack(later).sums.cost
        if first is None or second is None or first == second:
            return earlier
        self._doubt("disagreeing_spans", self._group_at(earlier), EXACT.subtract(first, second).copy_abs())
        return earlier if first < second else later

    def in_order(self, shares: list[Share]) -> Iterator[bytes]:
        """The calls of these shares, in the order of the files."""
        kept = {id(data) for share in shares for data in share.calls}
        return (data for data in self._in_order if id(data) in kept)


def _is_one_call(line: bytes, whole: int, alias: int, parts: list[bytes]) -> bool:
    """Whether a summing line is only another view of one of its parts.

    A printed answer can replace its line in the transcript, and so be a part itself. And one instrumentation's span can
    be around another's.
    """
    if whole in read_wholes(wholes_in(line)):
        return True
    return bool(alias) and all(each == alias for each in fields_of(parts, "alias"))


def of_row(group: Group) -> Group:
    """Groups with the same labels and currency are one row."""
    return Group(group.labels, group.currency, True)


def plus(first: Decimal | None, second: Decimal | None) -> Decimal | None:
    """The sum of two upper bounds, where None is no bound."""
    return None if first is None or second is None else EXACT.add(first, second)
