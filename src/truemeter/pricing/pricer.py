"""`price`: finds the rates for each piece of a call, divides and charges it, and says how sure the sum is."""

from collections import Counter
from decimal import Decimal

from truemeter._base.money import EXACT, ZERO, tidy
from truemeter._base.stored import assemble
from truemeter.errors import InvalidInput
from truemeter.findings import STILL_RUNNING, UNKNOWN_HOST, Effect, Finding, effect_of
from truemeter.pricing import findings as kinds
from truemeter.pricing.bill import Bill, Line
from truemeter.pricing.book import RateBook
from truemeter.pricing.cards import RateCard
from truemeter.pricing.charge import Charges, add_units, charge, swing
from truemeter.pricing.choose import Cards, choose
from truemeter.pricing.divide import Piece, divide
from truemeter.pricing.ranges import bounds
from truemeter.pricing.schedule import Schedule
from truemeter.record import UsageRecord

_MOST_ALIKE = 5  # the most findings with one code, since a call can have thousands of parts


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


def bill_of(usage: UsageRecord, card: Cards, with_lines: bool) -> Bill:
    """`price`, unchecked. A caller that only adds bills up saves time by leaving the lines out."""
    model, own_findings, is_complete = usage.model, usage.findings, usage.status == "complete"
    main, parts, billable = choose(card, usage, model, True), usage.parts, usage.billable
    if parts and not billable:
        pieces, rates = _in_one_currency(_parts(usage, card, main))
        currency = rates.cards[0].currency if rates.cards else None
    else:
        pieces, rates, currency = [Piece(model, billable or usage, usage.units, main)], main.book, main.currency
    if main.has_request_fee or parts:
        _add_request_fee(pieces)
    currency = currency or _default_currency(card)

    effects = _effects(own_findings) if own_findings else set()
    if effects and main.writes_cost_as_input and not parts:
        effects.discard(Effect.ANY_WRITTEN)  # to work out a range with equal ends would take three times as long
    if not is_complete:
        effects.add(Effect.MAY_BE_MORE)
    charges = Charges()
    for piece in pieces:
        _itemize(charges, piece, effects, with_lines)
    lines, amount, findings, is_certain = charges.lines, charges.amount, charges.findings, charges.is_certain

    total: Decimal | None
    high: Decimal | None
    total = low = high = tidy(amount)
    savings: Decimal | None = tidy(charges.savings) if charges.savings else ZERO
    reported = usage.reported_cost if is_complete and currency == "USD" else None
    if reported is not None and _takes_reported(card, main):
        total = low = high = tidy(reported)
        if effects or (not is_certain and total != amount):
            savings = None  # savings are worked out from the rates, which the provider's charge does not confirm
        rates = rates.model_copy(update={"reported_cost": True})
        lines, findings = _adjusted(lines, findings, EXACT.subtract(reported, amount), model)
        if any(each.code == STILL_RUNNING.code for each in own_findings):
            total = high = None  # the job is still running, so its charge can grow
    elif (effects or not is_certain) and not _is_free(pieces, own_findings):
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


def _is_free(pieces: list[Piece], findings: tuple[Finding, ...]) -> bool:
    """Where nobody charges, no doubt about the counts changes the cost. At an unknown host, somebody may charge."""
    is_known = all(each.code != UNKNOWN_HOST.code for each in findings)
    return is_known and bool(pieces) and all(piece.schedule.is_free for piece in pieces)


def _takes_reported(card: Cards, main: Schedule) -> bool:
    """A user's own card wins over the provider's reported charge, unless their book says otherwise."""
    return main.from_catalog or (isinstance(card, RateBook) and card.reported_cost)


def _effects(findings: tuple[Finding, ...]) -> set[Effect]:
    return set(map(effect_of, findings)) - {Effect.NONE}


def _add_request_fee(pieces: list[Piece]) -> None:
    """A card's `request` fee is charged once for the whole call. It goes to the first piece that did any work."""
    for piece in pieces:
        if piece.schedule.has_request_fee and (piece.units or (piece.counts and piece.counts.total_input_tokens)):
            piece.units = {**piece.units, "request": 1}
            return


def _itemize(charges: Charges, piece: Piece, effects: set[Effect], with_lines: bool) -> None:
    units, schedule = piece.units, piece.schedule
    total_input = divide(piece, bool(effects) and Effect.ANY_LIFETIME in effects)
    if has_units := bool(units) and any(units.values()):
        add_units(piece)
    elif units and not (effects or any(piece.quantities.values())):
        return  # nothing was made, as by a failed job, so no rate matters
    # A sum over requests reaches no long-context tier by itself. The range says what it may have reached.
    prices = schedule.prices(None if effects and Effect.ANY_CONTEXT_TIER in effects else total_input)
    if piece.unclear or (has_units and schedule.alternatives) or not schedule.tokens_are_certain:
        matter = (each for each in piece.unclear if each.always or swing(each, schedule, prices) != (ZERO, ZERO))
        charges.leave_open(*(each.finding for each in matter))
    charge(charges, piece, prices, with_lines)
    charges.findings += schedule.findings


def _parts(usage: UsageRecord, card: Cards, main: Schedule) -> list[Piece]:
    """A piece for each billed part, and one for the units that belong to no part."""
    pieces: list[Piece] = []
    rest = dict(usage.units)
    for part in usage.parts:
        if part.billed:
            # A part on the record's model has the record's rates. If neither names a model, only a message or a
            # compaction is taken to be on the same model.
            is_main = part.model == usage.model and (part.model is not None or part.kind in ("message", "compaction"))
            schedule = main if is_main else choose(card, usage, part.model, False)
            pieces.append(Piece(part.model, part.billable or part, part.units, schedule))
        for name, count in part.units.items():
            if name in rest:
                left = max(EXACT.subtract(rest[name], count), ZERO)
                rest[name] = int(left) if left == int(left) else left
    return [*pieces, Piece(usage.model, None, rest, main)] if any(rest.values()) else pieces


def _in_one_currency(pieces: list[Piece]) -> tuple[list[Piece], RateBook]:
    """The pieces and all their cards. A piece in another currency than the first card's is left unpriced."""
    cards = tuple({card.model: card for piece in pieces if (card := piece.schedule.card)}.values())
    for piece in pieces:
        if (card := piece.schedule.card) and card.currency != cards[0].currency:
            mixed = kinds.MIXED_CURRENCIES(f"{piece.model} is priced in {card.currency}, not {cards[0].currency}")
            piece.schedule = Schedule(findings=(mixed,))
    return pieces, RateBook.of(cards)


def _default_currency(card: Cards) -> str:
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
    """Add a line so that the bill equals the provider's own charge, which also settles doubts about the rates."""
    lines = [line for line in lines if line.amount is not None]
    if difference := tidy(difference):
        fields = {"quantity": 1, "rate": difference, "basis": "reported-by-provider", "amount": difference}
        lines.append(assemble(Line, {"meter": "provider_adjustment", "model": model, **fields}))
    settled = (kinds.RATES_IN_DOUBT.code, kinds.RATES_OLD.code)
    notes = (
        Finding(code=each.code, severity="note", message=each.message) for each in findings if each.code not in settled
    )
    return lines, tuple(notes)
