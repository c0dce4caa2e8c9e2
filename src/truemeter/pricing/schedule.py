"""Step 5: a card's price for each meter, at one service tier, speed and region, ready to multiply by."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache

from truemeter._base.money import EXACT, ZERO, digits, tidy
from truemeter._base.values import ORDINARY
from truemeter.findings import Finding
from truemeter.pricing import findings as kinds
from truemeter.pricing.book import RateBook
from truemeter.pricing.cards import RateCard, Rates, Variant, fixed
from truemeter.pricing.sources.slots import slot, split

_MILLIONTH = Decimal("1e-6")
# These are charged as plain text unless a card says otherwise. Audio never is.
_TEXT_INPUT = ("text", "image", "video", "document", "unspecified", "modality_unspecified")
_PREMIUM_OFFERS = ("priority", "fast", "ultrafast")
_NO_READ_RATE = kinds.NO_READ_RATE("there is no rate for cache reads, so they bill at the input rate")


@dataclass(frozen=True, slots=True)
class Price:
    """What one meter costs."""

    rate: Decimal
    """Per million tokens, or for one unit."""
    each: Decimal
    """For one token or unit."""
    basis: str = field(compare=False)
    saving: Decimal = ZERO
    """How much the cache saves on one token."""
    finding: Finding | None = None

    def basis_for(self, reason: str) -> str:
        """The basis for tokens that fall back to the input rate: the reason, then the source of a catalog rate."""
        return f"{reason}, {self.basis}" if self.basis.startswith("catalog") else reason


Prices = dict[str, Price]
"""By meter, such as `input`, `cache_write.1h`, `output.image` or `units.web_search`."""


@dataclass(frozen=True, slots=True)
class PricedTier:
    least: int
    """The fewest input tokens at which these prices apply."""
    prices: Prices


@dataclass(eq=False, slots=True)
class Schedule:
    """The default is the schedule of a call that has no card: nothing has a price."""

    card: RateCard | None = None
    """The card without its other service tiers, speeds and regions. This is what a bill keeps."""
    tiers: tuple[PricedTier, ...] = (PricedTier(0, {}),)
    """The highest first."""
    declared: frozenset[str] = frozenset()
    """Every meter that has a rate anywhere on the card. In a tier that lacks its rate, such a meter is unpriced."""
    findings: tuple[Finding, ...] = ()
    fault: str | None = None
    """Why no token has a price."""
    alternatives: tuple["Schedule", ...] = ()
    """One for each of the card's alternatives, in their order."""
    floor: "Schedule | None" = None
    """For a priority or fast call with no rates: the ordinary prices, which are the least that it can cost."""
    from_catalog: bool = False

    book: RateBook = field(init=False)
    currency: str | None = field(init=False)
    tokens_are_certain: bool = field(init=False)
    """No finding asks for a review, and the alternatives differ only in their fees."""
    is_free: bool = field(init=False)
    """Every rate is 0, and so is the fee for any unit. No count, known or not, can then cost anything."""
    surcharge: bool = field(init=False)
    """Written tokens pay the input rate as well as the write rate."""
    writes_cost_as_input: bool = field(init=False)
    """All new input has one price, whether or not it is written to the cache."""
    text_input: frozenset[str] = field(init=False)
    """The modalities of input that are charged as plain text."""
    has_request_fee: bool = field(init=False)

    def __post_init__(self) -> None:
        card, declared = self.card, self.declared
        self.book, self.currency = RateBook.of((card,) if card else ()), card.currency if card else None
        same = all(other._token_terms() == self._token_terms() for other in self.alternatives)
        self.tokens_are_certain = same and all(finding.severity == "note" for finding in self.findings)
        may_cost = self.fault or self.alternatives or any(p.rate for tier in self.tiers for p in tier.prices.values())
        self.is_free = {"input", "units.*"} <= declared and self.tokens_are_certain and not may_cost
        self.surcharge = card is not None and card.cache_write_billing == "surcharge"
        new_input = [meter for meter in declared if meter.startswith(("input", "cache_write"))]
        self.writes_cost_as_input = not (self.surcharge or self.alternatives or self.floor) and all(
            tier.prices.get(meter) == tier.prices.get("input") for tier in self.tiers for meter in new_input
        )
        self.text_input = frozenset(
            name for name in _TEXT_INPUT if not {f"input.{name}", f"cache_read.{name}"} & declared
        )
        self.has_request_fee = any("units.request" in each.declared for each in (self, *self.alternatives))

    def _token_terms(self) -> object:
        prices = [
            (tier.least, {meter: price for meter, price in tier.prices.items() if not meter.startswith("units.")})
            for tier in self.tiers
        ]
        return prices, self.card and _write_terms(self.card)

    def prices(self, total_input: int | None) -> Prices:
        for tier in self.tiers:
            if total_input is not None and total_input >= tier.least:
                return tier.prices
        return self.tiers[-1].prices

    def price(self, prices: Prices, meter: str) -> Price | None:
        """A meter's own price, or else the card's price for the wider kind that the meter belongs to."""
        if meter in prices or meter in self.declared:
            return prices.get(meter)
        if (
            meter.startswith("cache_write.")
            and self.card
            and not self.card.cache_write_ttls
            and "cache_write" in prices
        ):
            return prices["cache_write"]
        if meter.startswith("units."):
            plain = ".".join(meter.split(".")[:2])
            return prices[plain] if plain in prices and not self.variants(plain) else prices.get("units.*")
        return prices["units.*"] if self.is_free else None

    def variants(self, meter: str) -> list[str]:
        """The meters for a unit's resolutions, sizes or qualities, such as `units.seconds.720p`."""
        return [name for name in self.tiers[0].prices if name.startswith(f"{meter}.")]


@lru_cache(maxsize=4096)
def schedule_for(card: RateCard, service_tier: str | None, speed: str | None, region: str | None) -> Schedule:
    offer = _Offer(card, service_tier, speed, region)
    tiers: dict[int, Rates] = {0: offer.rates} | {tier.min_input_tokens: tier for tier in offer.rates.tiers}
    fees = {f"units.{name}": Price(fee, fee, offer.fee_basis(f"units.{name}")) for name, fee in card.units.items()}
    declared = frozenset(card.by_meter()).union(*(rates.by_meter() for rates in tiers.values()), fees)
    priced = tuple(
        PricedTier(least, fees | ({} if offer.fault else offer.prices(tiers[least], least, declared)))
        for least in sorted(tiers, reverse=True)
    )
    ordinary = [None if name in _PREMIUM_OFFERS else name for name in (service_tier, speed)]
    floor = None if ordinary == [service_tier, speed] else schedule_for(card, *ordinary, region)
    others = [
        (each, other)
        for each in card.alternatives
        if (other := schedule_for(each.card, service_tier, speed, region)).tiers != priced
        or (floor and other.floor and floor.tiers != other.floor.tiers)
        or _write_terms(card) != _write_terms(each.card)
    ]
    alternatives = tuple(each.model_copy(update={"card": other.card}) for each, other in others)
    findings = [
        kinds.WRITE_RATE_GIVEN_TWICE(
            f"the card gives a write rate of {digits(rates.cache_write)} and a multiple of "
            f"{digits(rates.cache_write_multiplier)}; the rate is used"
        )
        for rates in tiers.values()
        if rates.cache_write is not None and rates.cache_write_multiplier is not None
    ][:1]
    return Schedule(
        card=offer.trimmed().model_copy(update={"alternatives": alternatives}),
        tiers=priced,
        declared=declared,
        findings=(*findings, kinds.RATES_IN_DOUBT(card.doubt)) if card.doubt else tuple(findings),
        fault=offer.fault,
        floor=floor,
        alternatives=tuple(other for _, other in others),
    )


def _write_terms(card: RateCard) -> tuple[str | None, bool]:
    """Cards that differ in these charge for writes differently, even at the same rates."""
    return card.cache_write_billing, bool(card.cache_write_ttls)


class _Offer:
    """The part of a card that applies at one service tier, speed and region."""

    def __init__(self, card: RateCard, service_tier: str | None, speed: str | None, region: str | None) -> None:
        self.card, self.from_catalog = card, card.is_from_catalog()
        self.rates: Variant = card
        self.name, self.multiple = "", Decimal(1)
        self.fault: str | None = None
        self._labels: list[str] = []
        self._used: dict[str, object] = {}
        for table, name in (("service_tiers", service_tier), ("speeds", speed), ("regions", region or card.region)):
            offers: Mapping[str, Decimal | Variant] = getattr(card, table)
            found = offers.get(name or "", None if name in ORDINARY else offers.get("*"))
            self._used[table] = fixed({} if found is None else {name: found})
            if isinstance(found, Variant):
                if self.rates is not card:
                    self.fault = f"the card has rates for {service_tier!r} and for {speed!r}, but not for both at once"
                self.rates, self.name = found, f"speed.{name}" if table == "speeds" else str(name)
                self._labels.append(str(name))
            elif found is None and name not in ORDINARY:
                self.fault = (
                    f"the card has no rates for {name!r}: add it to {table}, as a multiple of the ordinary rates"
                )
            elif found is not None and found != 1:
                self.multiple = EXACT.multiply(self.multiple, found)
                self._labels.append(f"{name} x{digits(found)}")
        if not (region or card.region) and "no-region" in card.remarks:
            self._labels.append(card.remarks["no-region"])

    def trimmed(self) -> RateCard:
        """The card with only what this offer uses."""
        card = self.card
        sources = {name: source for name, source in card.rate_sources.items() if split(name).offer in ("", self.name)}
        dropped = dict.fromkeys(
            ("effective_from", "effective_until", "context_window", "max_output_tokens", "checksum")
        )
        kept = self._used | dropped | {"aliases": (), "rate_sources": fixed(sources)}
        if self.from_catalog:
            return card.model_copy(update=kept).sealed()
        if card.checksum:  # an edited copy must not name the catalog's sources as its own
            kept |= {"source": f"edited from {card.source}", "rate_sources": fixed({})}
        return card.model_copy(update=kept)

    def prices(self, rates: Rates, least: int, declared: frozenset[str]) -> Prices:
        """The token prices of the tier that starts at `least`."""
        stated = rates.by_meter()
        bases = {meter: self._token_basis(meter, least) for meter in stated}
        # A tier, service tier or speed with no write rate of its own inherits `cache_write_multiplier`.
        multiples = (each.cache_write_multiplier for each in (rates, self.rates, self.card) if each.cache_write is None)
        times = next((each for each in multiples if each is not None), None)
        if rates.cache_write is None and times is not None and rates.input is not None:
            stated["cache_write"] = EXACT.multiply(rates.input, times)
            bases["cache_write"] = self._token_basis("cache_write", least, f"input x{digits(times)}")
        final = {meter: tidy(EXACT.multiply(rate, self.multiple)) for meter, rate in stated.items()}
        each = {meter: EXACT.multiply(rate, _MILLIONTH) for meter, rate in final.items()}

        def saving(meter: str) -> Decimal:
            kind = meter.partition(".")[0]
            if kind == "cache_write" and self.card.cache_write_billing == "surcharge":
                return EXACT.minus(each[meter])
            uncached = {"cache_read": meter.replace(kind, "input"), "cache_write": "input"}.get(kind)
            return EXACT.subtract(each[uncached], each[meter]) if uncached in each else ZERO

        prices = {meter: Price(rate, each[meter], bases[meter], saving(meter)) for meter, rate in final.items()}
        for meter, uncached in list(prices.items()):
            read = meter.replace("input", "cache_read")
            if meter.startswith("input") and declared.isdisjoint(("cache_read", read)):
                basis = uncached.basis_for("absent-billed-at-uncached-input")
                prices[read] = Price(uncached.rate, uncached.each, basis, finding=_NO_READ_RATE)
        if "cache_write" in prices:  # a lifetime that the card lists has the plain write rate, unless it has its own
            covered = {f"cache_write.{lifetime}" for lifetime in self.card.cache_write_ttls} - declared
            prices |= dict.fromkeys(covered, prices["cache_write"])
        return prices

    def fee_basis(self, meter: str) -> str:
        is_from_rule = self.card.rate_sources.get(meter) == "rate-card"
        return "rate-card" if is_from_rule else self._basis(meter, meter, [])

    def _token_basis(self, meter: str, least: int, *more: str) -> str:
        tier = [f"from {least} input tokens", self.card.remarks.get("long-context", "")] if least else []
        return self._basis(meter, slot(meter, self.name, least), [*self._labels, *tier, *more])

    def _basis(self, meter: str, slot_name: str, labels: list[str]) -> str:
        """Such as `catalog, litellm, batch, us x1.1`."""
        sources, remarks = self.card.rate_sources, self.card.remarks
        origin = ["catalog", sources.get(slot_name, sources.get("*"))] if self.from_catalog else ["rate-card"]
        return ", ".join(filter(None, (*origin, *labels, remarks.get("*"), remarks.get(meter))))
