"""Step 6: divides a call's tokens among the meters. No money is involved yet.

Every token goes to exactly one meter. A surcharge for writing it to the cache comes on top of that. Where the counts
do not settle which meter a token belongs to, an `Ambiguity` says how else the tokens could be divided.
"""

from decimal import Decimal
from typing import NamedTuple

from truemeter.findings import Finding
from truemeter.pricing import findings as kinds
from truemeter.pricing.schedule import Schedule
from truemeter.record import Counts


class Move(NamedTuple):
    """One token leaves each meter in `out_of`, and one joins each meter in `into`."""

    out_of: tuple[str, ...]
    into: tuple[str, ...]


class Ambiguity(NamedTuple):
    finding: Finding
    quantity: int | Decimal = 0
    moves: tuple[Move, ...] = ()
    """The right division may differ from the billed division by up to `quantity` of these moves."""
    always: bool = True
    """False to report the finding only if some move changes the cost."""


class Piece:
    """A whole call, or a separately billed part of a call, and what is to be charged for it on each meter."""

    def __init__(
        self, model: str | None, counts: Counts | None, units: dict[str, int | Decimal], schedule: Schedule
    ) -> None:
        self.model, self.counts = model, counts
        self.units, self.schedule = units, schedule
        self.quantities: dict[str, int | Decimal] = {"input": 0}
        """By meter, in the order of the bill's lines. A meter with 0 gets no line."""
        self.at_input_rate: dict[str, str] = {}
        """The meters whose tokens fall back to the input rate, each with the reason."""
        self.unclear: list[Ambiguity] = []


def divide(piece: Piece, any_lifetime: bool) -> int | None:
    """Put the tokens on their meters, and note what the counts leave open. Returns the total input.

    With `any_lifetime`, a write with no stated lifetime may have any lifetime, and not only the provider's default.
    """
    counts, declared = piece.counts, piece.schedule.declared
    if counts is None:
        return None
    total_input, modalities = counts.total_input_tokens, counts.modalities
    if total_input is not None:
        _input(piece, counts, total_input, any_lifetime)
    if output := counts.total_output_tokens:
        if "reasoning" in declared and (thought := counts.reasoning_tokens) and thought <= output:
            piece.quantities["reasoning"] = thought
            output -= thought
        if "output" in modalities:
            for modality, share in modalities["output"].items():
                if share and (modality != "text" or "output.text" in declared):
                    output -= _put(piece, f"output.{modality}", share, output)
        piece.quantities["output"] = output
    return total_input


def _input(piece: Piece, counts: Counts, total: int, any_lifetime: bool) -> None:
    schedule, quantities, unclear = piece.schedule, piece.quantities, piece.unclear
    read, write, tool = counts.cache_read_tokens, counts.cache_write_tokens, counts.tool_input_tokens
    if (read or write) and counts.fresh_input_tokens is None:
        unclear.append(
            Ambiguity(kinds.CACHE_NOT_APPLIED(f"the cache counts do not fit, so all {total} tokens bill as new"))
        )
        read = write = 0
    fresh = total - read if read else total
    overlap = 0
    if write and not schedule.surcharge:
        room = fresh - tool if tool else fresh
        overlap = max(write - room, 0)
        fresh -= write - overlap

    if tool and "tool_input" in schedule.declared:
        quantities["tool_input"] = tool
        fresh -= tool
    cached = read
    for group, by_modality in counts.modalities.items():
        if group != "output" and not schedule.text_input.issuperset(by_modality) and any(by_modality.values()):
            fresh, cached = _modalities(piece, counts, fresh, read)
            break
    quantities["input"] = fresh
    if read is None:
        piece.at_input_rate["input"] = "cache-not-reported"
    if cached:
        quantities["cache_read"] = cached
    if write:
        _writes(piece, counts, write, any_lifetime)
    if overlap:
        message = f"reads and writes exceed the input by {overlap}, and a token cannot bill at both rates"
        moves = tuple(Move((meter,), ()) for meter in quantities if meter.startswith("cache"))
        unclear.append(Ambiguity(kinds.OVERLAP_BILLED_TWICE(message), overlap, moves))
    if read and schedule.card and read < (minimum := schedule.card.min_cacheable_tokens or 0):
        finding = kinds.BELOW_MINIMUM_PREFIX(f"{read} cached tokens are below the minimum of {minimum}")
        for meter in (each for each in quantities if each.startswith("cache_read")):
            piece.at_input_rate[meter] = "below-minimum-billed-at-uncached-input"
            move = Move((meter.replace("cache_read", "input"),), (meter,))
            unclear.append(Ambiguity(finding, quantities[meter], (move,)))


def _modalities(piece: Piece, counts: Counts, fresh: int, read: int | None) -> tuple[int, int | None]:
    """Take out the input that is not charged as text. Returns what is left of the new tokens and of the cached ones."""
    sent, from_tools = counts.modalities.get("input", {}), counts.modalities.get("tool_input", {})
    in_cache = counts.modalities.get("cached_input", {}) if read else {}
    included = counts.cache_convention == "included"
    unexplained = max(read - sum(in_cache.values()), 0) if read and included else 0
    for modality in {**sent, **from_tools, **in_cache}:
        if modality in piece.schedule.text_input:
            continue
        share, hit = sent.get(modality, 0), in_cache.get(modality)
        new_meter, read_meter = f"input.{modality}", f"cache_read.{modality}"
        if hit is None:
            # A modality's tokens beyond the new input must have been cached. More of them may have been.
            most = min(share, unexplained)
            hit = min(max(share - fresh, 0), most)
            if most > hit:
                finding = kinds.CACHED_MODALITY_UNKNOWN(f"{hit} to {most} cached tokens may be {modality}")
                swap = Move((new_meter, "cache_read"), (read_meter, "input"))
                piece.unclear.append(Ambiguity(finding, most - hit, (swap,), always=False))
        if read is not None:
            hit = _put(piece, read_meter, hit, read)
            read -= hit
        new = (max(share - hit, 0) if included else share) + from_tools.get(modality, 0)
        fresh -= _put(piece, new_meter, new, fresh)
    return fresh, read


def _writes(piece: Piece, counts: Counts, write: int, any_lifetime: bool) -> None:
    stated = {f"cache_write.{ttl}": tokens for ttl, tokens in counts.cache_write_by_ttl.items() if tokens}
    rest = write - sum(stated.values())
    if rest < 0:
        rest = write
    else:
        piece.quantities.update(stated)
    if rest:
        piece.quantities["cache_write"] = rest
        if stated or any_lifetime:
            lifetimes = {meter for meter in piece.schedule.declared if meter.startswith("cache_write.")}
            moves = tuple(Move(("cache_write",), (meter,)) for meter in lifetimes.union(stated))
            finding = kinds.WRITE_LIFETIME_UNKNOWN(f"the lifetime of {rest} written tokens is not known")
            piece.unclear.append(Ambiguity(finding, rest, moves, always=False))


def _put(piece: Piece, meter: str, share: int, available: int) -> int:
    """Give a modality's meter as much of its share as there is. Returns what it got."""
    if share > available:
        message = f"{share} {meter.partition('.')[2]} tokens do not fit in {available}"
        piece.unclear.append(Ambiguity(kinds.MODALITY_DOES_NOT_FIT(message)))
        share = available
    if share:
        piece.quantities[meter] = share
    return share
