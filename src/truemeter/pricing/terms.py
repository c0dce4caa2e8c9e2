"""The rates that a card gives for one service tier, speed and region, ready to multiply by."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from truemeter._base.money import EXACT, ZERO, digits, tidy
from truemeter._base.values import ORDINARY
from truemeter.findings import Finding
from truemeter.pricing import findings as kinds
from truemeter.pricing.cards import RateCard, Rates, Variant, fixed
from truemeter.pricing.slots import Slots, by_meter, slot, split

_MILLIONTH = Decimal("1e-6")
# These are charged as plain text unless a card says otherwise. Audio, and any other output, never are.
_TEXT_INPUT = frozenset({"text", "image", "video", "document", "unspecified", "modality_unspecified"})
_TEXT_OUTPUT = frozenset({"text"})
_NO_READ_RATE = kinds.NO_READ_RATE("there is no rate for cache reads, so they bill at the input rate")


@dataclass(frozen=True, slots=True)
class Priced:
    """One meter's rate."""

    rate: Decimal
    """Per million tokens, or for one unit."""
    each: Decimal
    """For one token or unit."""
    basis: str = field(compare=False)
    saving: Decimal = ZERO
    """What one token costs less than it would without a cache."""
    finding: Finding | None = None


Schedule = dict[str, Priced]
"""By meter, such as `input`, `cache_write.1h`, `output.image` or `units.web_search`."""
Schedules = tuple[tuple[int, Schedule], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Terms:
    """The default is the terms of a call that has no card: nothing has a rate."""

    card: RateCard | None = None
    """The card without its other service tiers, speeds and regions. This is what a bill keeps."""
    schedules: Schedules = ((0, {}),)
    """Each tier's least input and its rates, the highest tier first."""
    declared: frozenset[str] = frozenset()
    """Meters that the card has a rate for somewhere. A tier that lacks one of them leaves it unpriced."""
    text_input: frozenset[str] = _TEXT_INPUT
    text_output: frozenset[str] = _TEXT_OUTPUT
    surcharge: bool = False
    """Written tokens pay the input rate as well as the write rate."""
    min_cacheable_tokens: int | None = None
    once_per_request: tuple[str, ...] = ()
    has_request_fee: bool = False
    """The card, or one of its alternatives, charges for each request."""
    findings: tuple[Finding, ...] = ()
    fault: str | None = None
    """Why no token has a rate."""
    alternatives: tuple[tuple[str, "Terms"], ...] = ()
    """Other terms that may apply, each with the reason."""
    contested: frozenset[str] = frozenset()
    """A call that uses none of these meters costs the same under every alternative."""
    tokens_contested: bool = False
    """Some of those meters count tokens. Otherwise only a call with units needs checking."""

    def schedule(self, total_input: int | None) -> Schedule:
        for least, schedule in self.schedules:
            if total_input is not None and total_input >= least:
                return schedule
        return self.schedules[-1][1]

    def rate(self, schedule: Schedule, meter: str) -> Priced | None:
        """A meter's rate. A card that lists no lifetimes has its plain write rate for any that has none of its own."""
        if meter.startswith("cache_write.") and meter not in self.declared:
            return schedule.get("cache_write" if self.card and not self.card.cache_write_ttls else meter)
        return schedule.get(meter)


NO_TERMS = Terms()


def _terms(card: RateCard, service_tier: str | None, speed: str | None, region: str | None) -> Terms:
    base: Variant = card
    multiple, labels, offer_name, fault = Decimal(1), [], "", None
    kept: dict[str, object] = {}
    offers: Mapping[str, Decimal | Variant]
    for table, name, offers in (
        ("service_tiers", service_tier, card.service_tiers),
        ("speeds", speed, card.speeds),
        ("regions", region or card.region, card.regions),
    ):
        offer = offers.get(name or "")
        if offer is None and name not in ORDINARY:
            offer = offers.get("*")
            if offer is None:
                fault = f"the card has no rates for {name!r}: add it to {table}, as a multiple of the ordinary rates"
        kept[table] = fixed({} if offer is None else {name: offer})
        if isinstance(offer, Variant):
            if base is not card:
                fault = f"the card has rates for {service_tier!r} and for {speed!r}, but not for both at once"
            base, offer_name = offer, f"speed.{name}" if table == "speeds" else str(name)
            labels.append(str(name))
        elif offer is not None and offer != 1:
            multiple = EXACT.multiply(multiple, offer)
            labels.append(f"{name} x{digits(offer)}")

    if not (region or card.region) and "no-region" in card.remarks:
        labels.append(card.remarks["no-region"])

    tiers: dict[int, Rates] = {0: base} | {tier.min_input_tokens: tier for tier in base.tiers}
    write_multiple = base.cache_write_multiplier if base.cache_write is None else None
    if write_multiple is None and card.cache_write is None:
        write_multiple = card.cache_write_multiplier
    declared = frozenset(by_meter(card)).union(*map(by_meter, tiers.values()), (f"units.{name}" for name in card.units))
    basis = _Basis(card, card.is_from_catalog(), offer_name, labels)
    fees = {f"units.{name}": Priced(fee, fee, basis.of_fee(f"units.{name}")) for name, fee in card.units.items()}
    schedules = tuple(
        (least, fees | ({} if fault else _schedule(tiers[least], least, write_multiple, multiple, declared, basis)))
        for least in sorted(tiers, reverse=True)
    )

    others = [(each, terms(each.card, service_tier, speed, region)) for each in card.alternatives]
    others = [
        (each, other) for each, other in others if other.schedules != schedules or _writes_differ(card, each.card)
    ]
    kept["alternatives"] = tuple(each.model_copy(update={"card": other.card}) for each, other in others)
    kept["rate_sources"] = fixed({k: v for k, v in card.rate_sources.items() if split(k)[1] in ("", offer_name)})
    kept |= dict.fromkeys(("effective_from", "effective_until", "context_window", "max_output_tokens"))
    trimmed = card.model_copy(update={**kept, "aliases": (), "checksum": None})
    contested = frozenset(
        meter
        for each, other in others
        for meter in _contested(schedules, other.schedules, _writes_differ(card, each.card))
    )
    return Terms(
        card=trimmed.sealed() if basis.from_catalog else _unlabelled(trimmed, card),
        schedules=schedules,
        declared=declared,
        text_input=frozenset(
            name for name in _TEXT_INPUT if declared.isdisjoint((f"input.{name}", f"cache_read.{name}"))
        ),
        text_output=frozenset(name for name in _TEXT_OUTPUT if f"output.{name}" not in declared),
        surcharge=card.cache_write_billing == "surcharge",
        min_cacheable_tokens=card.min_cacheable_tokens,
        once_per_request=card.once_per_request,
        has_request_fee="request" in card.units or any(other.has_request_fee for _, other in others),
        findings=_findings(card, tiers),
        fault=fault,
        alternatives=tuple((each.reason, other) for each, other in others),
        contested=contested,
        tokens_contested=not all(meter.startswith("units.") for meter in contested),
    )


terms = lru_cache(maxsize=4096)(_terms)


def _writes_differ(one: RateCard, other: RateCard) -> bool:
    """Whether two cards charge for writes differently even where their schedules are the same."""
    covers_any = not one.cache_write_ttls, not other.cache_write_ttls
    return one.cache_write_billing != other.cache_write_billing or covers_any[0] != covers_any[1]


def _contested(ours: Schedules, theirs: Schedules, writes_differ: bool) -> set[str]:
    def flat(schedules: Schedules) -> set[tuple[str, int, Decimal]]:
        return {(meter, least, priced.rate) for least, schedule in schedules for meter, priced in schedule.items()}

    meters = {meter for meter, _, _ in flat(ours) ^ flat(theirs)}
    is_narrow = all(meter.startswith(("units.", "cache_read")) and meter != "units.request" for meter in meters)
    if is_narrow and not writes_differ:
        return meters | ({"cache_read"} if any(meter.startswith("cache_read") for meter in meters) else set())
    # Any other difference can change how the tokens are divided, so every call is checked.
    return {meter for meter, _, _ in flat(ours) | flat(theirs)}


def _unlabelled(trimmed: RateCard, card: RateCard) -> RateCard:
    """An edited copy of a catalog card no longer speaks for the catalog's sources."""
    if card.checksum is None:
        return trimmed
    return trimmed.model_copy(update={"source": f"edited from {card.source}", "rate_sources": fixed({})})


def _findings(card: RateCard, tiers: dict[int, Rates]) -> tuple[Finding, ...]:
    found = [
        kinds.WRITE_RATE_GIVEN_TWICE(
            f"the card gives a write rate of {digits(rates.cache_write)} and a multiple of "
            f"{digits(rates.cache_write_multiplier)}; the rate is used"
        )
        for rates in tiers.values()
        if rates.cache_write is not None and rates.cache_write_multiplier is not None
    ]
    return (*found[:1], kinds.RATES_IN_DOUBT(card.doubt)) if card.doubt else tuple(found[:1])


class _Basis(NamedTuple):
    """Words a line's basis, such as `catalog, litellm, batch, us x1.1`."""

    card: RateCard
    from_catalog: bool
    offer: str
    labels: list[str]

    def of_tokens(self, meter: str, least: int, *more: str) -> str:
        tier = [f"from {least} input tokens", self.card.remarks.get("long-context", "")] if least else []
        return self._words(meter, slot(meter, self.offer, least), [*self.labels, *tier, *more])

    def of_fee(self, meter: str) -> str:
        is_from_rule = self.card.rate_sources.get(meter) == "rate-card"
        return "rate-card" if is_from_rule else self._words(meter, meter, [])

    def _words(self, meter: str, slot_name: str, labels: list[str]) -> str:
        sources, remarks = self.card.rate_sources, self.card.remarks
        origin = ["catalog", sources.get(slot_name, sources.get("*"))] if self.from_catalog else ["rate-card"]
        return ", ".join(filter(None, (*origin, *labels, remarks.get("*"), remarks.get(meter))))


def billed_as_input(reason: str, uncached: Priced) -> str:
    """The basis of a line that has the input rate for a reason. The catalog's source still follows it."""
    return f"{reason}, {uncached.basis}" if uncached.basis.startswith("catalog") else reason


def _schedule(
    rates: Rates, least: int, write_multiple: Decimal | None, multiple: Decimal, declared: frozenset[str], basis: _Basis
) -> Schedule:
    stated: Slots = by_meter(rates)
    bases = {meter: basis.of_tokens(meter, least) for meter in stated}
    times = write_multiple if rates.cache_write_multiplier is None else rates.cache_write_multiplier
    if rates.cache_write is None and times is not None and rates.input is not None:
        stated["cache_write"] = EXACT.multiply(rates.input, times)
        bases["cache_write"] = basis.of_tokens("cache_write", least, f"input x{digits(times)}")
    final = {meter: tidy(EXACT.multiply(rate, multiple)) for meter, rate in stated.items()}
    each = {meter: EXACT.multiply(rate, _MILLIONTH) for meter, rate in final.items()}

    def saving(meter: str) -> Decimal:
        kind = meter.partition(".")[0]
        if kind == "cache_write" and basis.card.cache_write_billing == "surcharge":
            return EXACT.minus(each[meter])
        uncached = {"cache_read": meter.replace(kind, "input"), "cache_write": "input"}.get(kind)
        return EXACT.subtract(each[uncached], each[meter]) if uncached in each else ZERO

    schedule = {meter: Priced(rate, each[meter], bases[meter], saving(meter)) for meter, rate in final.items()}
    for meter, uncached in list(schedule.items()):
        read = meter.replace("input", "cache_read")
        if meter.startswith("input") and declared.isdisjoint(("cache_read", read)):
            absent = billed_as_input("absent-billed-at-uncached-input", uncached)
            schedule[read] = Priced(uncached.rate, uncached.each, absent, finding=_NO_READ_RATE)
    if "cache_write" in schedule:  # a lifetime that the card lists has the plain write rate, unless it has its own
        covered = {f"cache_write.{lifetime}" for lifetime in basis.card.cache_write_ttls} - declared
        schedule |= dict.fromkeys(covered, schedule["cache_write"])
    return schedule
