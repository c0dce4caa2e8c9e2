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

from truemeter._base.money import EXACT, ZERO, exact_sum
from truemeter.logs.options import Options
from truemeter.logs.packed import PLACE, fields_of, read_wholes, sums_of, unpack, wholes_in, with_wholes_of
from truemeter.logs.priced import Group
from truemeter.logs.reading import Batch
from truemeter.logs.wholes import Groups, once_each, parts_by_whole
from truemeter.sums import Sums

Doubt = Literal["guessed_repeats", "undated_calls", "unitemized_sums"]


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
        odd = [(group, calls) for group, calls in groups if not group.is_plain]
        self._drop_sums(odd, parts_by_whole(groups, self._parents))
        self._drop_aliases_and_undated(odd)
        return [Share(self._group_at(at), calls, self._summed.get(at)) for at, calls in by_place.items() if calls]

    def _drop_sums(self, groups: Groups, parts: dict[int, list[bytes]]) -> None:
        """Take out the lines that only sum other calls."""
        sums: list[tuple[int, bytes]] = []
        for _, calls in groups:
            kept = []
            for data, whole in zip(calls, fields_of(calls, "sum_of"), strict=True):
                # A line that has replaced one of its own parts, as a copy of it, now stands for that part.
                if whole in parts and whole not in read_wholes(wholes_in(data)):
                    self.counts["merged_lines"] += 1
                    sums.append((whole, data))
                else:
                    kept.append(data)
            calls[:] = kept
        sums.sort(key=itemgetter(0))
        for whole, run in groupby(sums, itemgetter(0)):
            self._doubt_the_excess([data for _, data in run], parts[whole])
        for whole, group, most in self._guessed_sums:
            if whole not in parts:
                self._doubt("guessed_repeats", group, most)

    def _drop_aliases_and_undated(self, groups: Groups) -> None:
        aliases: set[int] = set()
        for group, calls in groups:
            kept = []
            for data, alias in zip(calls, fields_of(calls, "alias"), strict=True):
                if alias in aliases:
                    self.counts["merged_lines"] += 1
                elif group.in_period:
                    kept.append(data)
                elif group.in_period is None:
                    self._doubt("undated_calls", group, unpack(data).sums.high)
                if alias:
                    aliases.add(alias)
            calls[:] = kept

    def _doubt_the_excess(self, sums: list[bytes], parts: list[bytes]) -> None:
        """What is unknown of the parts is left out. That only widens the range that a larger sum gives."""
        distinct, outputs = zip(*once_each(parts), strict=True)
        if sum(filter(None, fields_of(sums, "output_tokens"))) <= sum(outputs):
            return
        # The sum holds calls that are in none of the files. Nothing says which model they used.
        group, most = self._group_at(sums[-1]), Sums.merged(sums_of(sums)).high
        labels = (None if by == "model" else each for by, each in zip(self._options.by, group.labels, strict=True))
        alike = [call for call in distinct if self._group_at(call).currency == group.currency]
        known = exact_sum(map(Decimal, filter(None, fields_of(alike, "cost"))))
        rest = None if most is None else EXACT.subtract(most, known)
        self._doubt("unitemized_sums", group._replace(labels=tuple(labels)), rest if rest and rest > 0 else None)

    def in_order(self, shares: list[Share]) -> Iterator[bytes]:
        """The calls of these shares, in the order of the files."""
        kept = {id(data) for share in shares for data in share.calls}
        return (data for data in self._in_order if id(data) in kept)


def of_row(group: Group) -> Group:
    """Groups with the same labels and currency are one row."""
    return Group(group.labels, group.currency, True)


def plus(first: Decimal | None, second: Decimal | None) -> Decimal | None:
    """The sum of two upper bounds, where None is no bound."""
    return None if first is None or second is None else EXACT.add(first, second)
