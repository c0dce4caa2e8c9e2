"""Step 7: charges each meter's tokens, and each unit, at its price.

A meter that was used and has no rate gets a line with no amount. It is never free, and never borrows a rate in silence.
"""

from decimal import Decimal
from typing import NamedTuple

from truemeter._base.money import EXACT, ZERO, exact_sum, tidy
from truemeter._base.stored import assemble
from truemeter.findings import Finding
from truemeter.pricing import findings as kinds
from truemeter.pricing.bill import Line
from truemeter.pricing.cards import MEASURES, RateCard
from truemeter.pricing.divide import Ambiguity, Move, Piece
from truemeter.pricing.schedule import Prices, Schedule
from truemeter.pricing.sources.base import PRICE_DIGITS

_add, _multiply = EXACT.add, EXACT.multiply  # a decimal context is slow to look its methods up

# These cost nothing beyond their tokens, unless the card has a fee for them.
_FREE_UNITS = ("web_fetch", "request")


class Charges:
    """The lines of a bill so far, and their sums."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.amount = self.savings = ZERO
        self.findings: tuple[Finding, ...] = ()
        self.is_certain = True
        """Neither the rates nor the counts leave anything open."""
        self.unpriced: tuple[str, ...] = ()
        """The meters that were used and have no rate."""

    def leave_open(self, *findings: Finding) -> None:
        """Say that the cost needs its range worked out, with any findings that say why."""
        self.findings, self.is_certain = self.findings + findings, False


class Span(NamedTuple):
    low: Decimal
    high: Decimal | None


def add_units(piece: Piece, one_request: bool = True) -> None:
    """Add the units after the tokens. Unpriced tokens are set to 0 if a priced unit measures the same work.

    If a unit's fee depends on a variant that the usage lacks, such as a resolution, the dearest variant is used, and
    the piece says that this is unclear.
    """
    schedule, quantities = piece.schedule, piece.quantities
    tokens, prices = list(quantities), schedule.prices(None)
    once = schedule.card.once_per_request if schedule.card and one_request else ()
    for name, count in piece.units.items():
        if not count or (name in _FREE_UNITS and f"units.{name}" not in prices):
            continue
        meter, quantity = _in_listed_unit(f"units.{name}", 1 if name in once else count, schedule)
        if meter not in prices and (variants := schedule.variants(meter)):
            meter = max(variants, key=lambda variant: prices[variant].each)
            finding = kinds.UNIT_VARIANT_UNKNOWN(f"the fee for {name} depends on a resolution, size or quality")
            moves = tuple(Move((meter,), (variant,)) for variant in variants)
            piece.unclear.append(Ambiguity(finding, quantity, moves, always=False))
        quantities[meter] = _add(quantities[meter], quantity) if meter in quantities else quantity
        if name.partition(".")[0] in MEASURES and schedule.price(prices, meter):
            if "input" not in schedule.declared:
                quantities.update(dict.fromkeys(tokens, 0))
            elif name == "seconds" and "input.audio" not in schedule.declared:
                quantities.update({"input.audio": 0, "cache_read.audio": 0})


def _in_listed_unit(meter: str, quantity: int | Decimal, schedule: Schedule) -> tuple[str, int | Decimal]:
    """Convert seconds to the minutes or hours that the card's fee is for. Dividing the fee would not be exact."""
    if "seconds" in meter and meter not in schedule.declared:
        for longer, seconds in (("minutes", 60), ("hours", 3600)):
            if (listed := meter.replace("seconds", longer)) in schedule.declared:
                return listed, tidy(PRICE_DIGITS.divide(quantity, seconds))
    return meter, quantity


def charge(charges: Charges, piece: Piece, prices: Prices, with_lines: bool) -> None:
    """Add what a piece costs to `charges`."""
    model, schedule, at_input_rate = piece.model, piece.schedule, piece.at_input_rate
    for meter, quantity in piece.quantities.items():
        if not quantity:
            continue
        charged_as = meter.replace("cache_read", "input") if meter in at_input_rate else meter
        if price := prices.get(charged_as) or schedule.price(prices, charged_as):
            rate, amount = price.rate, _multiply(price.each, quantity)
            basis = price.basis_for(at_input_rate[meter]) if meter in at_input_rate else price.basis
            charges.amount = _add(charges.amount, amount)
            if price.saving:
                charges.savings = EXACT.fma(price.saving, quantity, charges.savings)
            if price.finding:
                charges.leave_open(price.finding)
        else:
            rate, amount, basis = None, None, "no-rate"
            charges.unpriced += (meter,)
            if schedule.card and not schedule.fault:  # otherwise the schedule's findings say why nothing has a rate
                charges.leave_open(
                    kinds.NO_RATE(f"{quantity} of {meter} have no rate here: {_remedy(meter, schedule.card)}")
                )
        if with_lines:
            row = {"meter": meter, "model": model, "quantity": quantity, "rate": rate, "basis": basis, "amount": amount}
            charges.lines.append(assemble(Line, row))


def _remedy(meter: str, card: RateCard) -> str:
    unit = meter.removeprefix("units.")
    if unit == meter or card.checksum is None:
        return "pass a card with one"
    key = f'"{unit}"' if "." in unit else unit
    return f"state the fee, or 0, in a rates file: rules = [{{ units = {{ {key} = 0 }} }}]"


def swing(ambiguity: Ambiguity, schedule: Schedule, prices: Prices) -> Span:
    """The most that an ambiguity can take off the cost, as a negative amount, and the most that it can add.

    `high` is None if a meter that the tokens could move to has no rate.
    """
    changes, bounded = [ZERO], True
    for move in ambiguity.moves:
        into, out_of = ([schedule.price(prices, meter) for meter in meters] for meters in (move.into, move.out_of))
        bounded = bounded and all(into)
        gained, lost = (exact_sum(price.each for price in side if price) for side in (into, out_of))
        changes.append(EXACT.multiply(EXACT.subtract(gained, lost), ambiguity.quantity))
    return Span(min(changes), max(changes) if bounded else None)
