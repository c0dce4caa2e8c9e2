"""Step 4: chooses the card for a call: the user's own if one is in effect, or else the catalog's.

Calls that are alike share a `_Timeline`, which knows when their rates change. A schedule is worked out once for each
stretch of time between two changes.
"""

from bisect import bisect_right
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from truemeter._base.values import quoted
from truemeter.adapter import registry
from truemeter.adapter.listing import PricedCall
from truemeter.errors import InvalidInput, NoRates
from truemeter.pricing import findings as kinds
from truemeter.pricing.book import PriceFile, RateBook
from truemeter.pricing.build import card_for
from truemeter.pricing.cards import RateCard, Tier, rate_fields
from truemeter.pricing.find import find, listing_of
from truemeter.pricing.merge import DAWN
from truemeter.pricing.names import LONGEST, spellings
from truemeter.pricing.rules import apply_rules, card_names
from truemeter.pricing.schedule import Schedule, schedule_for
from truemeter.pricing.sources.base import PRICE_DIGITS
from truemeter.pricing.sources.slots import scaled
from truemeter.record import UsageRecord

Cards = RateCard | RateBook | None
OLD_AFTER = timedelta(days=45)


def rates(
    provider: object,
    model: str,
    at: datetime | date | None = None,
    *,
    cards: RateBook | None = None,
    region: str | None = None,
) -> RateCard:
    """The card that `price` would use for a model.

    Args:
        provider: A provider's name or base URL.
        model: The model's name, as a request or a response has it.
        at: The time of the call, now if left out. A date stands for its noon, and a time with no zone is in UTC.
        cards: A file read by `load_rates`. A card in it that states no limits gets the catalog's.
        region: Where the call runs, if the URL does not say.

    Raises:
        NoRates: Neither `cards` nor the catalog has the model.
        UnknownProvider: No adapter has this name or URL.
        InvalidInput: An argument has the wrong type.
    """
    kinds_allowed = ((model, str), (at, date | None), (cards, RateBook | None), (region, str | None))
    if not all(isinstance(value, kind) for value, kind in kinds_allowed):
        raise InvalidInput("rates takes a provider, a model's name and, optionally, a date and cards from load_rates")
    if at is not None and not isinstance(at, datetime):
        at = datetime.combine(at, time(12))
    moment = datetime.now(UTC) if at is None else at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    adapter, url_region = registry.resolve(provider)
    timeline = _timeline(cards, adapter.name, model, None, region.lower() if region else url_region, None, None, True)
    return _card_with_limits(timeline, timeline.since(moment))


def choose(given: Cards, usage: UsageRecord, model: str | None, is_main: bool) -> Schedule:
    """The prices for one model's work in a call. `is_main` says that it is the record's own model, and not a part's."""
    provider, at = usage.provider, usage.created_at
    read_detail = listing_of(provider).detail
    detail = read_detail(usage.raw) if read_detail else None
    other = usage.other_model if is_main else None
    timeline = _timeline(given, provider, model, other, usage.region, usage.api, detail, is_main)
    return _schedule(timeline, timeline.since(at or datetime.now(UTC)), usage.service_tier, usage.speed, at is None)


class _Timeline:
    """The cards that can apply to one kind of call, and the moments at which the choice or the rates change."""

    def __init__(
        self,
        given: Cards,
        provider: str,
        model: str | None,
        other_model: str | None,
        region: str | None,
        api: str | None,
        detail: str | None,
        is_main: bool,
    ) -> None:
        self.provider, self.model, self.region = provider, model, region
        self.book = book = given if isinstance(given, RateBook) else RateBook.of((given,) if given else ())
        self.uses_catalog = given is None or book.catalog

        name, other = (each and each[:LONGEST].strip().lower() for each in (model, other_model))
        call, self.rule = apply_rules(book, provider, PricedCall(name or "", other, region, api, detail))
        # Prefer a card for the name in the record to a card for the name that a rule substitutes.
        names: list[str | None] = [name] if name and call.model != name else []
        names += [*(card_names(provider, call) if name and book.cards else ()), *(spellings(model) if model else ())]
        # A card with no model prices the main call, but not work that the call passed to another model.
        self.own = book.candidates(provider, [*dict.fromkeys(names), None] if is_main else list(dict.fromkeys(names)))
        if model is None and is_main and isinstance(given, RateCard) and given.provider in (provider, None):
            self.own = [given]  # a single card is meant for this record, whatever model it names
        self.call, self.price_file = call, given.prices if isinstance(given, PriceFile) else None

        pairs = find(provider, call, self.price_file).pairs if self.uses_catalog else []
        entries = [entry for pair in pairs for entry in pair.entries]
        published = [*(card.published for card in self.own), *(entry.origin.published for entry in entries)]
        changes = [moment for card in self.own for moment in (card.effective_from, card.effective_until) if moment]
        changes += [moment for pair in pairs for moment in pair.changes()]
        self._changes = sorted({DAWN, *map(_in_utc, changes), *(_old_from(day) for day in published if day)})
        self.change_days = {day for entry in entries for day in entry.change_days}
        self._by_hour = any(entry.by_hour for entry in entries)

    def since(self, at: datetime) -> datetime:
        """The start of the stretch of time that `at` is in, during which the rates stay the same."""
        start = self._changes[bisect_right(self._changes, at, 1) - 1]
        if self._by_hour:  # peak hours start and end on the half hour
            return max(start, at.astimezone(UTC).replace(minute=at.minute // 30 * 30, second=0, microsecond=0))
        return start

    def own_card(self, at: datetime) -> RateCard | None:
        """The user's card. If it lacks a read rate or tiers that the catalog has, it gets an alternative."""
        own = next((card for card in self.own if card.in_effect(at)), None)
        if own is None:
            return None
        if own.alternatives and own.checksum and not own.is_from_catalog():
            # The user edited a catalog card, and its alternatives still have the rates from before the edit.
            own = own.model_copy(update={"alternatives": ()})
        if own.input and self.uses_catalog and (listed := self.listed(at)):
            if listed.input and listed.tiers and not own.tiers:
                own = _with_unknown_tiers(own, listed)
            if own.cache_read is None and listed.cache_read not in (None, listed.input):
                reason = f"your card has no cache_read, and the catalog has {listed.cache_read:f}: add one to the card"
                own = own.with_unknown_read_rate(reason)
        if own.regions and own.region is None and self.rule.region:
            own = own.model_copy(update={"region": self.rule.region})
        return own

    def catalog_card(self, at: datetime) -> RateCard:
        """The catalog's card under the user's rules. Raises `NoRates`."""
        if not self.uses_catalog:
            name = quoted(self.model) if self.model else "a part that names no model"
            raise NoRates(f"no card is for {name} at the time of the call: add one")
        return card_for(find(self.provider, self.call, self.price_file), at, self.rule)

    def listed(self, at: datetime) -> RateCard | None:
        """The catalog's card as it is listed, to compare a user's card with."""
        try:
            return card_for(find(self.provider, self.call, self.price_file), at)
        except NoRates:
            return None


_timeline = lru_cache(maxsize=8192)(_Timeline)


def _with_unknown_tiers(own: RateCard, listed: RateCard) -> RateCard:
    """A user's card, with the alternative that its rates rise for a long request as much as the catalog's do."""
    usual, tiers = listed.by_meter(), []
    for tier in listed.tiers:
        rises = (PRICE_DIGITS.divide(rate, usual[meter]) for meter, rate in tier.by_meter().items() if usual.get(meter))
        dearer = scaled(own.by_meter(), max(rises, default=Decimal(1)))
        tiers.append(Tier(min_input_tokens=tier.min_input_tokens, **rate_fields(dearer)))
    least = tiers[0].min_input_tokens
    reason = f"your card has no tiers, and the catalog has one from {least} input tokens: add one to the card"
    return own.with_alternative(reason, tiers=tuple(tiers))


def _in_utc(moment: datetime) -> datetime:
    """Times in one zone compare much faster than times in two."""
    return min(max(moment, DAWN), datetime(9999, 1, 1, tzinfo=UTC)).astimezone(UTC)


def _old_from(published: date) -> datetime:
    return datetime.combine(min(published, date.max - 2 * OLD_AFTER), time.max, UTC) + OLD_AFTER


@lru_cache(maxsize=4096)
def _card_with_limits(timeline: _Timeline, at: datetime) -> RateCard:
    own = timeline.own_card(at)
    if own is None:
        return timeline.catalog_card(at)
    lacking = [key for key in ("context_window", "max_output_tokens") if getattr(own, key) is None]
    listed = timeline.listed(at) if lacking else None
    return own.model_copy(update={key: getattr(listed, key) for key in lacking}) if listed else own


@lru_cache(maxsize=8192)
def _schedule(timeline: _Timeline, at: datetime, tier: str | None, speed: str | None, undated: bool) -> Schedule:
    """The chosen card's schedule, with the findings about where its rates came from."""
    if undated and not timeline.own and at.date() in timeline.change_days:
        # On the day of a price change, a record with no date gets the new rates and not a range.
        at = timeline.since(at + timedelta(days=1))
    own = timeline.own_card(at)
    try:
        card = own or timeline.catalog_card(at)
    except NoRates as error:
        kind = kinds.NOT_IN_CATALOG if timeline.uses_catalog else kinds.NO_CARD
        return Schedule(findings=(kind(str(error)),), from_catalog=timeline.uses_catalog)
    any_region = listing_of(timeline.provider).region_in_id and not card.regions
    schedule = schedule_for(card, tier, speed, None if any_region else timeline.region)
    findings = list(schedule.findings)
    if not own:
        findings += find(timeline.provider, timeline.call, timeline.price_file).findings
        if timeline.book.cards and timeline.rule.times is None:
            findings.insert(0, kinds.CATALOG_USED("none of your cards matched, so the catalog's is used"))
    if schedule.fault:
        findings.append(kinds.NO_RATE(f"{schedule.fault}, and pass that card to price"))
    if undated and not schedule.is_free and (not own or card.effective_from or card.effective_until):
        findings.append(kinds.UNDATED("the record has no date, so it is priced at today's rates"))
    if card.published and at >= _old_from(card.published):
        advice = "" if own else ": upgrade truemeter and genai-prices, or load today's prices with load_rates"
        findings.append(kinds.RATES_OLD(f"the rates were published on {card.published}, long before this call{advice}"))
    assert schedule.card
    # The bill keeps the card under the very name that it was applied to, so that repricing needs no look-up.
    name = timeline.model and timeline.model.strip().lower()
    kept = schedule.card.model_copy(update={"provider": None, "model": name})
    return replace(schedule, card=kept, findings=tuple(findings), from_catalog=not own)
