"""`price`: finds the card for each piece of a call, and says how sure the sum of the lines is."""

from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from truemeter.errors import InvalidInput, NoRates
from truemeter.money import EXACT, ZERO, tidy
from truemeter.pricing import catalog
from truemeter.pricing.bill import Bill, Line
from truemeter.pricing.book import RateBook
from truemeter.pricing.cards import RateCard
from truemeter.pricing.names import spellings
from truemeter.pricing.sheet import Sheet
from truemeter.pricing.terms import Terms, terms
from truemeter.record import Counts, Finding, UsageRecord, assemble

# What a record's review findings leave open. One that is in neither set leaves the bill without a ceiling.
_OTHER_CONVENTION = {"cache-exceeds-input", "cache-overlap", "convention-conflict", "reasoning-exceeds-output"}
_MAY_BE_LESS = {"refusal-billing-unknown", "tool-input-mixed", "billed-units-absent"}
_CONVENTIONS = ("cache_convention", "reasoning_convention")
_UNDATED = Finding(code="undated", severity="note", message="the record has no date, so it is priced at today's rates")


class _Piece(NamedTuple):
    model: str | None
    counts: Counts | None
    units: dict[str, int | Decimal]
    is_main: bool


def price(usage: UsageRecord, card: RateCard | RateBook | None = None) -> Bill:
    """The bill for a record: at the card's rates, or without one at the catalog's for the request's date."""
    if not isinstance(usage, UsageRecord):
        raise InvalidInput(f"price takes a UsageRecord, from normalize, not a {type(usage).__name__}")
    if card is not None and not isinstance(card, RateCard | RateBook):
        raise InvalidInput(f"a card is a RateCard, or a file read by load_rates, not a {type(card).__name__}")
    at = usage.created_at or datetime.now(UTC)
    sheet, found = Sheet(), {}
    pieces = _pieces(usage)
    dated = from_catalog = False
    for piece in pieces:
        if (key := (piece.model, piece.is_main)) not in found:
            own = _own_card(card, usage, piece, at)
            from_catalog = from_catalog or (piece.is_main and own is None and _uses_catalog(card))
            dated = dated or own is None or own.effective_from is not None or own.effective_until is not None
            found[key] = _terms(own, card, usage, piece, at, sheet)
    applied = {key: each for key, each in found.items() if each}
    currency = next((each.card.currency for each in applied.values()), _default_currency(card))
    for key, each in list(applied.items()):
        if each.card.currency != currency:
            sheet.find("mixed-currencies", "review", f"{key[0]} is priced in {each.card.currency}, not {currency}")
            del applied[key]
    _add_up(sheet, pieces, applied)

    reported = from_catalog or (isinstance(card, RateBook) and card.reported_cost)
    reported = reported and usage.reported_cost is not None and usage.status == "complete" and currency == "USD"
    total: Decimal | None = tidy(sheet.amount)
    low, high, savings = total, total, tidy(sheet.savings)
    if sheet.findings or usage.needs_review or sheet.over is None:
        doubts = [finding.code for finding in (*usage.findings, *sheet.findings) if finding.severity == "review"]
        if doubts or usage.status != "complete" or sheet.over is None:
            total, savings = None, None  # type: ignore[assignment]
            low, high = _bounds(usage, sheet, pieces, applied)
    if reported and usage.reported_cost is not None:
        total = low = high = tidy(usage.reported_cost)
        _adjust(sheet, total, usage.model)
    undated = (_UNDATED,) if usage.created_at is None and dated and applied else ()
    fields = {
        "schema_version": 1,
        "total": total,
        "low": low,
        "high": high,
        "currency": currency,
        "lines": tuple(sheet.lines),
        "cache_savings": savings,
        "rates": _snapshot(tuple((key[0], each.card) for key, each in applied.items()), reported),
        "findings": usage.findings + sheet.findings + undated,
    }
    return assemble(Bill, fields)


def _pieces(usage: UsageRecord) -> list[_Piece]:
    if usage.billable or not usage.parts:
        return [_Piece(usage.model, usage.billable or usage, usage.units, True)]
    pieces, rest = [], dict(usage.units)
    for part in usage.parts:
        if part.billed:
            # A part that names no model is the record's own work only where the record names none either.
            is_main = part.model == usage.model and (part.model is not None or part.kind in ("message", "compaction"))
            pieces.append(_Piece(part.model, part.billable or part, part.units, is_main))
        for name, count in part.units.items():
            if name in rest:
                rest[name] = max(EXACT.subtract(rest[name], count), ZERO)
    return [*pieces, _Piece(usage.model, None, rest, True)] if any(rest.values()) else pieces


def _uses_catalog(card: RateCard | RateBook | None) -> bool:
    return card is None or (isinstance(card, RateBook) and card.catalog)


def _default_currency(card: RateCard | RateBook | None) -> str:
    if isinstance(card, RateBook):
        return card.cards[0].currency if card.cards and not card.catalog else "USD"
    return card.currency if card else "USD"


def _own_card(card: RateCard | RateBook | None, usage: UsageRecord, piece: _Piece, at: datetime) -> RateCard | None:
    if card is None:
        return None
    if isinstance(card, RateBook):
        return card.find(usage.provider, piece.model, at, unnamed=piece.is_main)
    if card.model and piece.model:
        fits = any(name == card.model or name in card.aliases for name in spellings(piece.model))
    else:
        fits = piece.is_main
    return card if fits and card.in_effect(at) else None


def _terms(
    own: RateCard | None,
    card: RateCard | RateBook | None,
    usage: UsageRecord,
    piece: _Piece,
    at: datetime,
    sheet: Sheet,
) -> Terms | None:
    if own is None:
        if not _uses_catalog(card):
            message = f"no card given is for {piece.model or 'a part that names no model'} on {at:%Y-%m-%d}: add one"
            sheet.find("no-card", "review", message)
            return None
        try:
            own = catalog.card_for(usage.provider, piece.model, at, usage.region)
        except NoRates as error:
            sheet.find("not-in-catalog", "review", str(error))
            return None
    found = terms(own, usage.service_tier, usage.speed, usage.region)
    for finding in found.findings:
        sheet.find(finding.code, finding.severity, finding.message)
    if found.fault:
        sheet.find("no-rate", "review", f"{found.fault}, and pass that card to price")
    return found


_Applied = dict[tuple[str | None, bool], Terms]


def _add_up(sheet: Sheet, pieces: list[_Piece], applied: _Applied) -> None:
    for model, counts, units, is_main in pieces:
        sheet.model, found = model, applied.get((model, is_main))
        if counts is not None:
            sheet.tokens(counts, found)
            if found and "request" in found.fees and (counts.total_input_tokens or units):
                units = {**units, "request": 1}
        if units:
            sheet.fees(units, found)


def _bounds(
    usage: UsageRecord, sheet: Sheet, pieces: list[_Piece], applied: _Applied
) -> tuple[Decimal, Decimal | None]:
    """The least and the most that the call can have cost, over each way to read its counts."""
    codes = {finding.code for finding in usage.findings if finding.severity == "review"}
    own = {finding.code for finding in sheet.findings}
    sheets = [sheet]
    if codes & _OTHER_CONVENTION or own & {"cache-not-applied", "overlap-billed-twice"}:
        sheets += _other_readings(pieces, applied, "convention-conflict" in codes)
    low = min(EXACT.subtract(each.amount, each.under) for each in sheets)
    highs = [EXACT.add(each.amount, each.over) for each in sheets if each.over is not None]
    unbounded = codes - _OTHER_CONVENTION - _MAY_BE_LESS - {"lifetimes-exceed-writes"} or "rates-in-doubt" in own
    bounded = usage.status == "complete" and len(highs) == len(sheets) and not unbounded
    floor = ZERO if codes & _MAY_BE_LESS or "rates-in-doubt" in own else tidy(max(low, ZERO))
    return floor, tidy(max(highs)) if bounded else None


def _other_readings(pieces: list[_Piece], applied: _Applied, conflict: bool) -> Iterator[Sheet]:
    """A sheet for each convention that the counts could have been sent under."""
    for cache, reasoning in product(("included", "additive"), repeat=2):
        sheet, restated = Sheet(), []
        for piece in pieces:
            if counts := piece.counts:
                sent = (counts.reported_input_tokens, counts.reported_output_tokens)
                shares = ((counts.cache_read_tokens, counts.cache_write_tokens), (counts.reasoning_tokens,))
                update = {
                    field: convention
                    for field, convention, whole, share in zip(
                        _CONVENTIONS, (cache, reasoning), sent, shares, strict=True
                    )
                    if conflict or (whole is not None and sum(filter(None, share)) > whole and convention == "additive")
                }
                piece = piece._replace(counts=counts.model_copy(update=update))
            restated.append(piece)
        _add_up(sheet, restated, applied)
        yield sheet


def _adjust(sheet: Sheet, reported: Decimal, model: str | None) -> None:
    """The provider's own charge is the total, so what the catalog could not price is no longer in doubt."""
    sheet.lines = [line for line in sheet.lines if line.amount is not None]
    sheet.findings = tuple(finding.model_copy(update={"severity": "note"}) for finding in sheet.findings)
    if difference := tidy(EXACT.subtract(reported, sheet.amount)):
        fields = {"quantity": 1, "rate": difference, "basis": "reported-by-provider", "amount": difference}
        sheet.lines.append(assemble(Line, {"meter": "provider_adjustment", "model": model, **fields}))


@lru_cache(maxsize=4096)
def _snapshot(applied: tuple[tuple[str | None, RateCard], ...], reported: bool) -> RateBook:
    """Each card under the very name that it was applied to, so that repricing needs no look-up."""
    cards = {model and model.strip().lower(): card for model, card in applied}
    pinned = tuple(card.model_copy(update={"provider": None, "model": model}) for model, card in cards.items())
    return RateBook.model_construct(cards=pinned, reported_cost=reported)
