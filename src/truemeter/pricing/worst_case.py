"""`estimate`: the cost of so many tokens and units if each gets the dearest rate that it could have."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from truemeter._base.money import EXACT, ZERO, exact_sum, tidy
from truemeter.errors import InvalidInput, NoRates
from truemeter.limits import MAX_COUNT
from truemeter.pricing.cards import RateCard
from truemeter.pricing.charge import Charges, add_units, charge
from truemeter.pricing.divide import Piece
from truemeter.pricing.schedule import Prices, Schedule, schedule_for

_ANY = frozenset({"input.*", "output.*"})


class Scope(NamedTuple):
    """Which of a card's rates a request can get."""

    service_tier: str | None = None
    speed: str | None = None
    """None for any."""
    region: str | None = None
    """None for any."""
    modalities: frozenset[str] = _ANY
    cache_lifetimes: frozenset[str] | None = None
    """None for any."""


class _TokenRates(NamedTuple):
    """The most that one token can cost, in a request with at least `least` tokens of input."""

    least: int
    input: Decimal
    output: Decimal


def estimate(
    card: RateCard,
    *,
    input_tokens: int,
    max_output_tokens: int,
    service_tier: str | None = None,
    speed: str | None = None,
    region: str | None = None,
    units: Mapping[str, int] | None = None,
    modalities: Collection[str] | None = None,
) -> Decimal:
    """A ceiling for one request: every token at the dearest rate that the card, or an alternative of it, has for it.

    Args:
        card: One model's card, as from `rates`.
        input_tokens: The most input, cached tokens included.
        max_output_tokens: The most output, reasoning included.
        service_tier: The ordinary tier if left out.
        speed: The card's dearest if left out.
        region: The card's dearest if left out.
        units: The most of each unit, such as `{"web_search": 5}`. A card's `request` fee is always included.
        modalities: What the request can take and give besides text, such as `["audio"]`. Anything if left out.

    Raises:
        NoRates: The card has a `doubt`, or lacks a rate that the request needs.
        InvalidInput: A count is not a whole number within the limit, or `card` is not a `RateCard`.
    """
    units = dict(units or {})
    for name, count in (("input_tokens", input_tokens), ("max_output_tokens", max_output_tokens), *units.items()):
        if type(count) is not int or not 0 <= count <= MAX_COUNT:
            raise InvalidInput(f"{name} must be a whole number from 0 to {MAX_COUNT:,}")
    if not isinstance(card, RateCard):
        raise InvalidInput("estimate takes one model's RateCard, as from rates(provider, model, cards=...)")
    if card.doubt:
        raise NoRates(f"these rates give no ceiling: {card.doubt}")
    meters = _ANY if modalities is None else {f"{side}.{name}" for side in ("input", "output") for name in modalities}
    tier, speed, region = (name.lower() if name else None for name in (service_tier, speed, region))
    return worst_case(card, Scope(tier, speed, region, frozenset(meters)), input_tokens, max_output_tokens, units)


def worst_case(card: RateCard, scope: Scope, sent: int, output: int, units: Mapping[str, int | Decimal]) -> Decimal:
    """`estimate`, unchecked, and without regard to the card's `doubt`. Raises `NoRates`."""
    costs = []
    for each in (card, *(other.card for other in card.alternatives)):
        ordinary, token_rates = _offers(each, scope)
        if ordinary.fault:
            raise NoRates(ordinary.fault)
        for meter, count in (("input", sent), ("output", output)):
            if count and meter not in ordinary.prices(sent):
                raise NoRates(f"the card has no {meter} rate for a request with {sent} input tokens")
        fees = _fees(ordinary, {**units, "request": 1} if "request" in each.units else {**units})
        costs += [
            exact_sum((EXACT.multiply(rates.input, sent), EXACT.multiply(rates.output, output), fees))
            for rates in token_rates
            if rates.least <= sent
        ]
    return tidy(max(costs))


@lru_cache(maxsize=1024)
def _offers(card: RateCard, scope: Scope) -> tuple[Schedule, frozenset[_TokenRates]]:
    """The schedule that the request asks for, and the rates of every speed, region and tier that it could get."""
    speeds = [scope.speed] if scope.speed else [None, *card.speeds]
    regions = [scope.region] if scope.region else [None, *card.regions]
    offers = [schedule_for(card, scope.service_tier, *way) for way in product(speeds, regions)]
    tiers = (_dearest(tier.least, offer, tier.prices, scope) for offer in offers for tier in offer.tiers)
    return offers[0], frozenset(tiers)


def _fees(offer: Schedule, units: dict[str, int | Decimal]) -> Decimal:
    if not units:
        return ZERO
    piece, charges = Piece(None, None, units, offer), Charges()
    add_units(piece)
    charge(charges, piece, offer.prices(None), with_lines=False)
    if charges.unpriced:
        raise NoRates(f"the card has no fee for {charges.unpriced[0]}")
    return charges.amount


def _dearest(least: int, offer: Schedule, prices: Prices, scope: Scope) -> _TokenRates:
    def most(side: str, *kinds: str) -> Decimal:
        rates = [ZERO]
        for meter, price in prices.items():
            kind, _, modality = meter.partition(".")
            if kind in kinds and (modality in ("", "text") or {f"{side}.{modality}", f"{side}.*"} & scope.modalities):
                rates.append(price.each)
        return max(rates)

    writes = [price for meter, price in prices.items() if meter.startswith("cache_write")]
    if scope.cache_lifetimes is not None:
        asked = (offer.price(prices, f"cache_write.{lifetime}") for lifetime in scope.cache_lifetimes)
        writes = [*filter(None, (*asked, prices.get("cache_write")))] if scope.cache_lifetimes else []
    plain, write = most("input", "input", "tool_input", "cache_read"), max((w.each for w in writes), default=ZERO)
    each_input = EXACT.add(plain, write) if offer.surcharge else max(plain, write)
    return _TokenRates(least, each_input, most("output", "output", "reasoning"))
