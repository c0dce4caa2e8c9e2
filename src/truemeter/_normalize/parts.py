"""Splits a call into separately billed parts, and adds parts up into a record's counts."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from truemeter import findings
from truemeter._base.money import exact_sum
from truemeter._base.stored import assemble
from truemeter._base.values import Json
from truemeter._normalize.measured import Measured
from truemeter._normalize.rules import CountFields, settle
from truemeter.adapter import Serves
from truemeter.adapter.reading import Stated
from truemeter.findings import Finding
from truemeter.record import Billable, Convention, Part


class Split(NamedTuple):
    parts: tuple[Part, ...]
    """In the provider's order. Empty where the call is all one piece."""
    counts: CountFields
    """Those of all the billed parts together."""
    findings: list[Finding]


def billable(measured: Measured, counts: CountFields) -> Billable | None:
    """The counts that are charged, where the adapter has said that they are not those processed."""
    if measured.billable is None:
        return None
    reason, charged = measured.billable
    same_input = charged.get("input") == counts["reported_input_tokens"]
    return Billable(
        reason=reason,
        cache_convention=counts["cache_convention"],
        reasoning_convention=counts["reasoning_convention"],
        reported_input_tokens=charged.get("input"),
        reported_output_tokens=charged.get("output"),
        cache_read_tokens=charged.get("cache_read"),
        cache_write_tokens=charged.get("cache_write"),
        reasoning_tokens=charged.get("reasoning"),
        tool_input_tokens=charged.get("tool_input"),
        modalities={
            name: shares for name, shares in counts["modalities"].items() if same_input and name != "tool_input"
        },
    )


def split(call: Measured, counts: CountFields, kind: str, served: Serves, stated: Stated) -> Split:
    """Split a call into billed parts.

    The parts marked `inside` replace the call's own counts if they add up to those counts. All other parts are billed
    in addition.
    """
    inside = [piece for piece in call.parts if piece.inside]
    found = [] if call.billable or not inside else _mismatch(call, inside)
    broken_down = bool(inside) and not call.billable and not found
    if broken_down and len(call.parts) == 1 and inside[0].model == call.model:
        return Split((), counts, [])
    own = _part(call, counts, kind)
    parts, beside = [] if broken_down else [own], []
    for piece in call.parts:
        if broken_down or not piece.inside:
            piece_counts: Any = {}
            status, piece_findings = settle(piece_counts, piece, served, stated)
            if status != "complete":
                found.append(findings.PART_INCOMPLETE(f"the {piece.kind} part has no usable input or output count"))
            found += piece_findings
            for unit, count in piece.groups.get("units", {}).items():
                if count > call.groups.get("units", {}).get(unit, 0):  # only the call's own units are billed
                    found.append(findings.FEE_DROPPED(f"the {piece.kind} part has more of {unit} than the whole call"))
            parts.append(_part(piece, piece_counts, piece.kind))
            beside += [] if piece.inside else parts[-1:]
    if not broken_down and not beside:
        return Split((), counts, found)
    # The sum uses the call's own counters, since a breakdown can leave out details such as reasoning.
    summed = add_up([own, *beside], counts["cache_convention"], counts["reasoning_convention"])
    return Split(tuple(parts), summed, few_of_each(found))


def few_of_each(found: Iterable[Finding]) -> list[Finding]:
    """Without repeats, and with at most five of a kind, since thousands of parts can share a fault."""
    by_kind: dict[tuple[str, str], dict[str, Finding]] = {}
    for finding in found:
        if len(kept := by_kind.setdefault((finding.code, finding.severity), {})) < 5:
            kept[finding.message] = finding
    return [finding for kept in by_kind.values() for finding in kept.values()]


def _part(piece: Measured, counts: CountFields, kind: str) -> Part:
    fields: Json = {name: count for name, count in counts.items() if name in CountFields.__annotations__}
    fields |= {"kind": kind, "model": piece.model, "billed": piece.billed, "units": {}}
    return assemble(Part, fields | {"billable": billable(piece, counts)})


def _mismatch(call: Measured, inside: list[Measured]) -> list[Finding]:
    for name in ("input", "output", "cache_read", "cache_write"):
        whole, summed = call.counts.get(name), _known_sum(piece.counts.get(name) for piece in inside)
        if (whole or summed) and whole != summed:
            return [
                findings.BREAKDOWN_MISMATCH(f"the breakdown's {name} adds up to {summed}, not {whole}; it is in raw")
            ]
    return []


def add_up(parts: Sequence[Part], cache: Convention, reasoning: Convention) -> CountFields:
    """The counts of the billed parts together, in these conventions."""
    billed = [part for part in parts if part.billed]
    inputs = (
        _restated(
            part.reported_input_tokens, part.cache_convention, cache, part.cache_read_tokens, part.cache_write_tokens
        )
        for part in billed
    )
    outputs = (
        _restated(part.reported_output_tokens, part.reasoning_convention, reasoning, part.reasoning_tokens)
        for part in billed
    )
    groups = dict.fromkeys(group for part in billed for group in part.modalities)
    return {
        "cache_convention": cache,
        "reasoning_convention": reasoning,
        "reported_input_tokens": _known_sum(inputs),
        "reported_output_tokens": _known_sum(outputs),
        "cache_read_tokens": _known_sum(part.cache_read_tokens for part in billed),
        "cache_write_tokens": _known_sum(part.cache_write_tokens for part in billed),
        "reasoning_tokens": _known_sum(part.reasoning_tokens for part in billed),
        "tool_input_tokens": _known_sum(part.tool_input_tokens for part in billed),
        "cache_write_by_ttl": add_by_key(part.cache_write_by_ttl for part in billed),
        "modalities": {group: add_by_key(part.modalities.get(group, {}) for part in billed) for group in groups},
    }


def _restated(count: int | None, sent: Convention, wanted: Convention, *shares: int | None) -> int | None:
    """A main counter as it would have been sent under the wanted convention."""
    if count is None or sent == wanted:
        return count
    return count + sum(filter(None, shares)) * (1 if wanted == "included" else -1)


def add_by_key(mappings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            both = total.get(key, 0), value
            total[key] = exact_sum(both) if Decimal in map(type, both) else sum(both)
    return total


def _known_sum(counts: Iterable[int | None]) -> int | None:
    """None where no count is known, or where restating a convention has made the sum negative."""
    known = [count for count in counts if count is not None]
    return sum(known) if known and sum(known) >= 0 else None
