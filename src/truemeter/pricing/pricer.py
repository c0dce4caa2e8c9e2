"""`price`: finds the rates for each piece of a call, divides and charges it, and says how sure the sum is."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain

from truemeter._base.money import EXACT, ZERO, exact_sum, tidy
from truemeter._base.stored import assemble
from truemeter.errors import InvalidInput
from truemeter.findings import Effect, Finding, effect_of
from truemeter.pricing import findings as kinds
from truemeter.pricing.bill import Bill, Line
from truemeter.pricing.book import RateBook
from truemeter.pricing.cards import RateCard
from truemeter.pricing.charge import Used, charge, swing, with_units
from truemeter.pricing.divide import Doubt, divide
from truemeter.pricing.quotes import Given, Quote, quote
from truemeter.pricing.ranges import Piece, bounds
from truemeter.pricing.terms import NO_TERMS, Schedule, Terms
from truemeter.record import UsageRecord

_MOST_ALIKE = 5  # findings with one code, since a call can have thousands of parts
_NO_EFFECTS: frozenset[Effect] = frozenset()

_Itemized = tuple[list[Line], Decimal, Decimal, tuple[Finding, ...], bool]
"""Lines, their sum, the cache's savings, the findings, and whether any of it is in doubt."""


def price(usage: UsageRecord, card: RateCard | RateBook | None = None) -> Bill:
    """The bill for a record. A cost that is not known gives a bill with a range and no total, never an error.

    Args:
        usage: The record, from `normalize`.
        card: One `RateCard`, a file read by `load_rates`, or an earlier bill's `rates`. Without it, the catalog's
            rates for the time of the request are used, or today's if the record has no time.

    Raises:
        InvalidInput: An argument has the wrong type.
    """
    if not isinstance(usage, UsageRecord):
        raise InvalidInput(f"price takes a UsageRecord, from normalize, not a {type(usage).__name__}")
    if card is not None and not isinstance(card, RateCard | RateBook):
        raise InvalidInput(f"a card is a RateCard, or a file read by load_rates, not a {type(card).__name__}")
    return bill_of(usage, card, True)


def bill_of(usage: UsageRecord, card: Given, with_lines: bool) -> Bill:
    """`price`, unchecked. A caller that only adds bills up saves time by leaving the lines out."""
    at, own_findings, billable = usage.created_at or datetime.now(UTC), usage.findings, usage.billable
    main = quote(card, usage, usage.model, True, at)
    pieces: list[Piece] = [(usage.model, billable or usage, usage.units, main)]
    rates = main.snapshot
    if usage.parts and not billable:
        pieces, rates = _in_one_currency(_parts(usage, card, main, at))
        _add_request_fee(pieces)
    elif main.terms.has_request_fee:
        _add_request_fee(pieces)
    currency = cards[0].currency if (cards := rates.cards) else _default_currency(card)

    effects = _effects(own_findings) if own_findings else _NO_EFFECTS
    if usage.status != "complete":
        effects |= {Effect.MAY_BE_MORE}
    any_lifetime = bool(effects) and Effect.ANY_LIFETIME in effects
    lines, amount, saved, findings, is_open = (  # nearly every call is one piece, which needs no adding up
        _itemize(pieces[0], any_lifetime, with_lines)
        if len(pieces) == 1
        else _itemize_all(pieces, any_lifetime, with_lines)
    )

    total: Decimal | None
    high: Decimal | None
    total = low = high = tidy(amount)
    savings: Decimal | None = tidy(saved) if saved else ZERO
    reported = usage.reported_cost
    if reported is not None and usage.status == "complete" and currency == "USD" and _takes_reported(card, main):
        total = low = high = tidy(reported)
        if effects or (is_open and total != amount):
            savings = None  # they come from the rates, and the provider's charge does not bear those out
        rates = RateBook.of(rates.cards, reported_cost=True)
        lines, findings = _adjusted(lines, findings, EXACT.subtract(reported, amount), usage.model)
    elif effects or is_open:
        (low, high), more = bounds(pieces, effects | _effects(findings), low)
        findings += more
        if low != high or any(each.severity == "review" for each in own_findings + findings):
            total = savings = None
    if len(findings) > 1:
        findings = _without_repeats(findings)
    fields = {
        "schema_version": 1,
        "total": total,
        "low": low,
        "high": high,
        "currency": currency,
        "lines": tuple(lines),
        "cache_savings": savings,
        "rates": rates,
        "findings": own_findings + findings,
    }
    return assemble(Bill, fields)


def _takes_reported(card: Given, main: Quote) -> bool:
    """A user's own card wins over the provider's reported charge, unless their book says otherwise."""
    return main.from_catalog or (isinstance(card, RateBook) and card.reported_cost)


def _effects(findings: tuple[Finding, ...]) -> frozenset[Effect]:
    return frozenset(map(effect_of, findings)) - {Effect.NONE}


def _add_request_fee(pieces: list[Piece]) -> None:
    """A card's `request` fee is charged once for the whole call. It joins the units of the first working piece."""
    for index, (model, counts, units, found) in enumerate(pieces):
        if found.terms.has_request_fee and (units or (counts and counts.total_input_tokens)):
            pieces[index] = model, counts, {**units, "request": 1}, found
            return


def _itemize(piece: Piece, any_lifetime: bool, with_lines: bool) -> _Itemized:
    model, counts, units, found = piece
    terms = found.terms
    total_input = None if counts is None else counts.total_input_tokens
    shares, doubts = ([], []) if counts is None else divide(counts, total_input, terms, any_lifetime)
    schedule = terms.schedule(total_input)
    used = with_units(shares, units, terms) if units else shares
    lines, amount, savings, findings = charge(model, used, terms, schedule, with_lines)
    is_open = found.is_open
    if doubts or findings or ((terms.tokens_contested or units) and _is_contested(used, terms)):
        is_open, findings = True, _worth_saying(doubts, terms, schedule) + findings
    return lines, amount, savings, findings + found.findings, is_open


def _is_contested(used: Sequence[Used], terms: Terms) -> bool:
    return any(meter in terms.contested for meter, _, _ in used)


def _worth_saying(doubts: list[Doubt], terms: Terms, schedule: Schedule) -> tuple[Finding, ...]:
    return tuple(each.finding for each in doubts if each.always or swing(each, terms, schedule) != (ZERO, ZERO))


def _itemize_all(pieces: list[Piece], any_lifetime: bool, with_lines: bool) -> _Itemized:
    if not pieces:  # no part was billed
        return [], ZERO, ZERO, (), False
    each = [_itemize(piece, any_lifetime, with_lines) for piece in pieces]
    lines, amounts, savings, findings, are_open = zip(*each, strict=True)
    return [*chain(*lines)], exact_sum(amounts), exact_sum(savings), (*chain(*findings),), any(are_open)


def _parts(usage: UsageRecord, card: Given, main: Quote, at: datetime) -> list[Piece]:
    """A piece for each billed part, and one for the units that belong to no part."""
    pieces: list[Piece] = []
    rest = dict(usage.units)
    for part in usage.parts:
        if part.billed:
            # A part that names no model is the record's own work only where the record names none either.
            is_main = part.model == usage.model and (part.model is not None or part.kind in ("message", "compaction"))
            found = main if is_main else quote(card, usage, part.model, False, at)
            pieces.append((part.model, part.billable or part, part.units, found))
        for name, count in part.units.items():
            if name in rest:
                left = max(EXACT.subtract(rest[name], count), ZERO)
                rest[name] = int(left) if left == int(left) else left
    return [*pieces, (usage.model, None, rest, main)] if any(rest.values()) else pieces


def _in_one_currency(pieces: list[Piece]) -> tuple[list[Piece], RateBook]:
    """The pieces and all their cards. A piece in another currency than the first card's is left unpriced."""
    cards = tuple({card.model: card for *_, found in pieces for card in found.snapshot.cards}.values())
    for index, (model, counts, units, found) in enumerate(pieces):
        if (card := found.terms.card) and card.currency != cards[0].currency:
            mixed = kinds.MIXED_CURRENCIES(f"{model} is priced in {card.currency}, not {cards[0].currency}")
            pieces[index] = model, counts, units, found._replace(terms=NO_TERMS, findings=(mixed,), is_open=True)
    return pieces, RateBook.of(cards)


def _default_currency(card: Given) -> str:
    if isinstance(card, RateBook):
        return card.cards[0].currency if card.cards and not card.catalog else "USD"
    return card.currency if card else "USD"


def _without_repeats(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    seen: Counter[str] = Counter()
    kept = []
    for finding in {(each.code, each.message): each for each in findings}.values():
        seen[finding.code] += 1
        if seen[finding.code] <= _MOST_ALIKE:
            kept.append(finding)
    return tuple(kept)


def _adjusted(
    lines: list[Line], findings: tuple[Finding, ...], difference: Decimal, model: str | None
) -> tuple[list[Line], tuple[Finding, ...]]:
    """Make the lines add up to the provider's own charge. What the rates left open then needs no review."""
    lines = [line for line in lines if line.amount is not None]
    if difference := tidy(difference):
        fields = {"quantity": 1, "rate": difference, "basis": "reported-by-provider", "amount": difference}
        lines.append(assemble(Line, {"meter": "provider_adjustment", "model": model, **fields}))
    settled = (kinds.RATES_IN_DOUBT.code, kinds.RATES_OLD.code)
    notes = (
        Finding(code=each.code, severity="note", message=each.message) for each in findings if each.code not in settled
    )
    return lines, tuple(notes)
