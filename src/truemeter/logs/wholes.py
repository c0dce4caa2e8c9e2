"""Compares a summing line, such as a session's totals or an agent's span, with the calls that it sums.

What the line and those calls both name, in `sum_of` and in `part_of`, is a whole. The calls are its parts. They are
found after repeats have been merged, since a call that was counted twice would hide one that the files lack.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from truemeter._base.money import EXACT, exact_sum
from truemeter._base.values import ORDINARY
from truemeter.logs.packed import fields_of, read_wholes, sums_of, wholes_in
from truemeter.logs.priced import Group
from truemeter.sums import Sums

Groups = Sequence[tuple[Group, list[bytes]]]
GroupOf = Callable[[bytes], Group]


class Excess(NamedTuple):
    """What summing lines hold beyond their parts: calls that are in none of the files."""

    group: Group
    most: Decimal | None


class _Added(NamedTuple):
    """The sums of the counts that are known, and each call that has a total, with that total."""

    output: int
    input: int
    has_all_input: bool
    costs: list[tuple[bytes, str]]


def parts_by_whole(groups: Groups, parents: dict[int, int]) -> dict[int, list[bytes]]:
    """The calls under each `sum_of` that has any."""
    summed = {whole for group, calls in groups if not group.is_plain for whole in fields_of(calls, "sum_of") if whole}
    parts: dict[int, list[bytes]] = {}
    for _, of_group in groups if summed else ():
        for wholes, run in groupby(of_group, wholes_in):
            calls = list(run)
            for whole in summed.intersection(_topmost(each, parents) for each in read_wholes(wholes)):
                parts.setdefault(whole, []).extend(calls)
    return parts


def _topmost(key: int, parents: dict[int, int]) -> int:
    """Go up through `parents`, as from a tool's span to the agent's. The path is shortened for the next time."""
    passed = []
    while key in parents:
        passed.append(key)
        key = parents.pop(key)  # taken out on the way, so that a cycle ends
    parents |= {each: key for each in passed if each != key}
    return key


def excess(lines: list[bytes], parts: list[bytes], group_of: GroupOf, by: Sequence[str]) -> Excess | None:
    """None if the parts have as many tokens as the summing lines, or if all of them are outside the period."""
    if checks := [line for line in lines if group_of(line).only_checks]:
        # A session's running totals already hold the totals of each run, so only one of the two kinds is compared.
        # The larger is taken, since a program that restarts can begin its running totals again.
        others = [line for line in lines if not group_of(line).only_checks]
        lines = max(checks, others, key=lambda each: _added(each).output)
    summed, found = _added(lines), _added(parts)
    if summed.output <= found.output and (summed.input <= found.input or not found.has_all_input):
        return None
    own, groups = group_of(lines[-1]), {*map(group_of, lines), *map(group_of, parts)}
    if all(group.in_period is False for group in groups):
        return None
    # Nothing says which model the missing calls used, or on which of several days they were made.
    labels = tuple(
        None if name == "model" or (name in ("day", "month") and len(set(others)) > 1) else label
        for name, label, *others in zip(by, own.labels, *(group.labels for group in groups), strict=True)
    )
    # Only parts that are surely in the sum, at the same rates, are taken off. Leaving one in only widens the range.
    holds_all = found.output <= summed.output and (found.input <= summed.input or not summed.has_all_input)
    alike = {group for group in groups if holds_all and _rates(group) == _rates(own)}
    known = exact_sum(Decimal(cost) for call, cost in found.costs if group_of(call) in alike)
    most = Sums.merged(sums_of(lines)).high
    rest = most and EXACT.subtract(most, known)
    return Excess(Group(labels, own.currency, True), rest if rest and rest > 0 else None)


def _added(calls: Sequence[bytes]) -> _Added:
    """Of the calls with one alias, only the first is added."""
    output, sent, has_all_input, costs = 0, 0, True, []
    aliases: set[int] = set()
    figures = fields_of(calls, "alias", "output_tokens", "split_input_tokens", "cost")
    for call, (alias, own_output, own_input, cost) in zip(calls, figures, strict=True):
        if not alias or alias not in aliases:
            aliases.add(alias)
            if own_output is not None:
                output += own_output
            if own_input is None:
                has_all_input = False
            else:
                sent += own_input
            if cost is not None:
                costs.append((call, cost))
    return _Added(output, sent, has_all_input, costs)


def _rates(group: Group) -> tuple[str | None, ...]:
    return group.currency, *(None if name in ORDINARY else name for name in group.offer)
