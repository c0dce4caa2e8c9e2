"""Finds the rates for one model in one call: the caller's card, or the catalog's. Look-ups are cached."""

from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from truemeter.errors import NoRates
from truemeter.pricing import catalog
from truemeter.pricing.book import RateBook
from truemeter.pricing.cards import RateCard
from truemeter.pricing.names import spellings
from truemeter.pricing.terms import Terms, terms
from truemeter.record import Finding, UsageRecord

Given = RateCard | RateBook | None
_UNDATED = Finding(code="undated", severity="note", message="the record has no date, so it is priced at today's rates")


class Quote(NamedTuple):
    terms: Terms | None
    findings: tuple[Finding, ...]
    snapshot: RateBook
    """The card under the very name that it was applied to, so that repricing needs no look-up."""
    from_catalog: bool


def quote(given: Given, usage: UsageRecord, model: str | None, is_main: bool, at: datetime) -> Quote:
    """`at` is in UTC. A card that names no model is only for the record's own, which `is_main` says this is."""
    own, use_catalog = None, given is None
    if isinstance(given, RateBook):
        own, use_catalog = given.find(usage.provider, model, at, unnamed=is_main), given.catalog
    elif given is not None:
        named = given.model and model
        fits = any(name == given.model or name in given.aliases for name in spellings(model)) if named else is_main
        own = given if fits and given.in_effect(at) else None
    served = usage.provider, model, usage.service_tier, usage.speed, usage.region
    return _quote(own, use_catalog, served, at.date(), at.hour * 2 + at.minute // 30, usage.created_at is None)


@lru_cache(maxsize=8192)
def _quote(
    own: RateCard | None,
    use_catalog: bool,
    served: tuple[str, str | None, str | None, str | None, str | None],
    day: date,
    half_hour: int,
    undated: bool,
) -> Quote:
    provider, model, service_tier, speed, region = served
    card, from_catalog = own, own is None and use_catalog
    if card is None and not use_catalog:
        return _unpriced("no-card", f"no card is for {model or 'a part that names no model'} on {day}: add one", False)
    if card is None:
        at = datetime(day.year, day.month, day.day, half_hour // 2, half_hour % 2 * 30, tzinfo=UTC)
        try:
            card = catalog.card_for(provider, model, at, region)
        except NoRates as error:
            return _unpriced("not-in-catalog", str(error), True)
    found = terms(card, service_tier, speed, region)
    findings = found.findings
    if found.fault:
        findings += (Finding(code="no-rate", severity="review", message=f"{found.fault}, and pass that card to price"),)
    if undated and (from_catalog or card.effective_from or card.effective_until):
        findings += (_UNDATED,)
    pinned = found.card.model_copy(update={"provider": None, "model": model and model.strip().lower()})
    return Quote(found, findings, RateBook.model_construct(cards=(pinned,)), from_catalog)


def _unpriced(code: str, message: str, from_catalog: bool) -> Quote:
    return Quote(None, (Finding(code=code, severity="review", message=message),), RateBook(), from_catalog)
