"""Finds the calls under a line that claims to sum them, so that the two can be compared.

This is done after repeats have been merged. A call that was counted twice here would hide one that the files lack.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from truemeter.logs.packed import fields_of, read_wholes, wholes_in
from truemeter.logs.priced import Group

Groups = Sequence[tuple[Group, list[bytes]]]


def parts_by_whole(groups: Groups, parents: dict[int, int]) -> dict[int, list[bytes]]:
    """The calls under each `sum_of` that has any."""
    odd = (calls for group, calls in groups if not group.is_plain)
    summed = {whole for calls in odd for whole in fields_of(calls, "sum_of") if whole}
    parts: dict[int, list[bytes]] = {}
    for _, of_group in groups if summed else ():
        for wholes, run in groupby(of_group, wholes_in):
            calls = list(run)
            for whole in summed.intersection(_topmost(each, parents) for each in read_wholes(wholes)):
                parts.setdefault(whole, []).extend(calls)
    return parts


def _topmost(key: int, parents: dict[int, int]) -> int:
    """Go up through `parents`, as from a tool's span to the agent's."""
    passed = []
    while key in parents:
        passed.append(key)
        key = parents.pop(key)  # taken out on the way, so that a cycle ends
    parents |= {each: key for each in passed if each != key}
    return key


def once_each(parts: Sequence[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each call with its output, or 0 where that is unknown. Of the calls with one alias, only the first."""
    aliases: set[int] = set()
    for call, (alias, output) in zip(parts, fields_of(parts, "alias", "output_tokens"), strict=True):
        if not alias or alias not in aliases:
            aliases.add(alias)
            yield call, output or 0
