"""Finds what the calls under a line that claims to sum them come to, so that the two can be compared.

This is done after repeats have been merged. A call that was counted twice here would hide one that the files lack.
"""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from truemeter._base.money import exact_sum
from truemeter.logs.packed import fields_of, read_wholes, wholes_in
from truemeter.logs.priced import Group


class Parts(NamedTuple):
    """What is unknown is left out. That only widens the range that a larger sum gives."""

    output_tokens: int
    dollars: Decimal


def parts_by_whole(groups: Sequence[tuple[Group, Sequence[bytes]]], parents: dict[int, int]) -> dict[int, Parts]:
    """The parts of each `sum_of` that has any. Of the calls with one alias, the first is a part."""
    odd = (calls for group, calls in groups if not group.is_plain)
    summed = {whole for calls in odd for whole in fields_of(calls, "sum_of") if whole is not None}
    if not summed:
        return {}
    in_dollars: defaultdict[int, list[bytes]] = defaultdict(list)
    in_others: defaultdict[int, list[bytes]] = defaultdict(list)
    for group, of_group in groups:
        members = in_dollars if group.currency == "USD" else in_others
        for wholes, run in groupby(of_group, wholes_in):
            calls = list(run)
            for whole in summed.intersection(_topmost(each, parents) for each in read_wholes(wholes)):
                members[whole] += calls
    return {whole: _parts(in_dollars.pop(whole, []), in_others.pop(whole, [])) for whole in {*in_dollars, *in_others}}


def _topmost(key: int, parents: dict[int, int]) -> int:
    """Go up through `parents`, as from a tool's span to the agent's."""
    passed = []
    while key in parents:
        passed.append(key)
        key = parents.pop(key)  # taken out on the way, so that a cycle ends
    parents |= {each: key for each in passed if each != key}
    return key


def _parts(in_dollars: Sequence[bytes], in_others: Sequence[bytes]) -> Parts:
    output, costs = 0, []
    aliases: set[int | None] = set()
    for calls in (in_dollars, in_others):
        for alias, tokens, cost in fields_of(calls, "alias", "output_tokens", "cost"):
            if alias is None or alias not in aliases:
                aliases.add(alias)
                output += tokens or 0
                costs.append(cost if calls is in_dollars else None)
    return Parts(output, exact_sum(map(Decimal, filter(None, costs))))
