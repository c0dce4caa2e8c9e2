"""A priced call as bytes: a million of them as objects would not fit in a small machine.

The bytes are, in order: the call's place in the report's list of groups, a JSON array of `Priced` with the sums spread
out, a line break, and the digests of its wholes (its `part_of`). `pack` leaves out the place, which only the process
that adds up can know.
"""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2s
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from truemeter._base.money import ZERO
from truemeter.sums import Sums

PLACE = 4  # bytes
_DIGEST = 10  # bytes: the chance that two of a million keys share them is below one in a trillion
_LONGEST = 2**14  # bytes: enough for the wholes of a call that hundreds of forked sessions have copied
_BREAK = ord("\n")
_AT_ONCE = 4096


class Priced(NamedTuple):
    """A field that does not apply is 0, which is shorter in JSON than null."""

    rank: float
    guess: int
    second: int
    """Of a guess only: its time, in Unix seconds."""
    sum_of: int
    alias: int
    turn: list[Any] | Literal[0]
    """With `--cache` only: the conversation, the time, the record and the stored rates."""
    sums: Sums


_FIELDS = (*Priced._fields[:-1], *Sums._fields)
_FIRST_SUM = len(Priced._fields) - 1
_FIRST_AMOUNT = Sums._fields.index("cost")


def digest(key: str) -> int:
    return int.from_bytes(blake2s(key.encode("utf-8", "surrogatepass")).digest()[:_DIGEST])


def pack(fields: tuple[object, ...], part_of: Sequence[str]) -> bytes:
    return to_json(fields) + _ending(tuple(part_of))


@lru_cache(maxsize=256)
def _ending(wholes: tuple[str, ...]) -> bytes:
    return b"\n" + b"".join([digest(whole).to_bytes(_DIGEST) for whole in wholes])


def wholes_in(call: bytes) -> bytes:
    return call[call.index(_BREAK, PLACE) + 1 :]


def read_wholes(data: bytes) -> set[int]:
    return {int.from_bytes(data[at : at + _DIGEST]) for at in range(0, len(data), _DIGEST)}


def with_wholes_of(call: bytes, other: bytes) -> bytes:
    """The call, as a part of the other's wholes too, up to a limit. Past that, a whole lacks it and is in doubt."""
    more = wholes_in(other)
    return call if more in call or len(call) + len(more) > _LONGEST else call + more


def unpack(call: bytes) -> Priced:
    fields = from_json(call[PLACE : call.index(_BREAK, PLACE)])
    sums = fields[_FIRST_SUM:]
    sums[_FIRST_AMOUNT:] = [each and Decimal(each) for each in sums[_FIRST_AMOUNT:]]
    return Priced._make([*fields[:_FIRST_SUM], Sums._make(sums)])


def _parsed(calls: Sequence[bytes]) -> Iterator[list[list[Any]]]:
    """The arrays, some at a time. That is several times as quick as unpacking each call."""
    for start in range(0, len(calls), _AT_ONCE):
        arrays = [call[PLACE : call.index(_BREAK, PLACE)] for call in calls[start : start + _AT_ONCE]]
        yield from_json(b"[%s]" % b",".join(arrays))


def fields_of(calls: Sequence[bytes], *names: str) -> Iterator[Any]:
    """Of each call, one field or a tuple of several, from `Priced` or its sums. An amount is still text."""
    for arrays in _parsed(calls):
        yield from map(itemgetter(*map(_FIELDS.index, names)), arrays)


def sums_of(calls: Sequence[bytes]) -> Iterator[Sums]:
    """The sums of the calls, in one or more shares."""
    for arrays in _parsed(calls):
        columns: list[Any] = list(zip(*arrays, strict=True))[_FIRST_SUM:]
        for index in range(_FIRST_AMOUNT, len(columns)):
            columns[index] = [ZERO if each == "0" else Decimal(each) for each in columns[index] if each]
        yield Sums.of_columns(columns)
