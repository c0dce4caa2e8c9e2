"""Holds entries as bytes, since a million entries as objects would take over 1 GB."""

import marshal
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import compress, count
from typing import Any

from truemeter.adapter.logs import Summary
from truemeter.logs.entries import DIGEST_BYTES, Cost, Entry, StoredTurn, Traits, digest

Packed = bytes
"""The digest of an entry's traits, and then its other fields."""

_SCOPES = Entry._fields.index("scopes") - len(Entry._fields)

known_traits: dict[bytes, Traits] = {}
"""By their digests. A process that is sent packed entries must add their traits."""


@lru_cache(maxsize=4096)
def _name(traits: Traits) -> bytes:
    name = digest(repr(traits))
    known_traits[name] = traits
    return name


def pack(entry: Entry) -> Packed:
    low, high, saved = entry.cost
    # For an exact cost, True stands in for the top. The counts, times and ids are plain values, and go in as they are.
    amounts = str(low), high is low or (None if high is None else str(high)), None if saved is None else str(saved)
    named: Any = entry.summary and (*entry.summary,), entry.turn and (*entry.turn,)  # marshal takes only plain tuples
    return _name(entry.traits) + marshal.dumps((*amounts, *entry[2:-2], *named))


def unpack(packed: Packed) -> Entry:
    least, most, saved, *plain, summary, turn = marshal.loads(packed[DIGEST_BYTES:])
    low = Decimal(least)
    cost = Cost(low, low if most is True else most and Decimal(most), saved and Decimal(saved))
    named = summary and Summary(*summary), turn and StoredTurn(*turn)
    return Entry._make((known_traits[packed[:DIGEST_BYTES]], cost, *plain, *named))


def traits_in(many: Iterable[Packed]) -> dict[bytes, Traits]:
    """The traits that these entries have, by their digests."""
    return {name: known_traits[name] for name in {packed[:DIGEST_BYTES] for packed in many}}


def having(test: Callable[[Traits], object]) -> Callable[[Packed], bool]:
    """The same test for packed entries, which it need not unpack. It knows only the traits that were seen so far."""
    names = {name for name, traits in known_traits.items() if test(traits)}
    return lambda packed: packed[:DIGEST_BYTES] in names


class Entries:
    """The entries of a report, each at a place that it keeps when others are removed."""

    def __init__(self, packed: Iterable[Packed]) -> None:
        self._packed = [*packed]

    def __iter__(self) -> Iterator[Entry]:
        return map(unpack, filter(None, self._packed))

    def __setitem__(self, place: int, entry: Entry | None) -> None:
        self._packed[place] = pack(entry) if entry else b""

    def at(self, places: Iterable[int]) -> Iterator[tuple[int, Entry]]:
        return ((place, unpack(packed)) for place in places if (packed := self._packed[place]))

    def places(self, test: Callable[[Traits], object]) -> Iterator[int]:
        return compress(count(), map(having(test), self._packed))

    def traits(self) -> Iterable[Traits]:
        return traits_in(filter(None, self._packed)).values()

    def scopes(self, place: int) -> tuple[bytes, ...]:
        """It takes a quarter as long as to unpack the whole entry."""
        return marshal.loads(self._packed[place][DIGEST_BYTES:])[_SCOPES]  # type: ignore[no-any-return]
