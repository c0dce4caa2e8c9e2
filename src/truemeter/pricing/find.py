"""Step 1: finds a call's model in the price sources. The provider's `Listing` says which names to look for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from truemeter._base.values import quoted
from truemeter.adapter import registry
from truemeter.adapter.listing import Listing, Lookup, PricedCall
from truemeter.errors import TruemeterError
from truemeter.findings import Finding
from truemeter.pricing import findings as kinds
from truemeter.pricing.merge import Pair, agree
from truemeter.pricing.names import is_dated, is_vaguer_or_internal, undated
from truemeter.pricing.sources import genai, litellm, supplement
from truemeter.pricing.sources.base import Entry, Fit, Source, forms

FIX = "Pass a card: price(usage, RateCard(input=..., output=...)), or --rates FILE"
# Claude Code asks for the long context window with a name such as `claude-opus-4-8[1m]`.
_WINDOW = re.compile(r"\[\d+[km]\]$")


class Match(NamedTuple):
    """A lookup that found the model."""

    lookup: Lookup
    pair: Pair
    plus: Pair | None
    """The entries that `lookup.plus` names."""


@dataclass(frozen=True, eq=False)
class Found:
    """A call's model in the price sources, for all dates."""

    provider: str
    call: PricedCall
    matches: tuple[Match, ...] = ()
    findings: tuple[Finding, ...] = ()
    why_not: str = ""
    """Why there are no matches."""
    is_free: bool = False
    """The call went to a server on which nobody charges."""

    @property
    def pairs(self) -> list[Pair]:
        return [pair for match in self.matches for pair in (match.pair, match.plus) if pair]


@lru_cache(maxsize=256)
def listing_of(provider: str) -> Listing:
    """The provider's listing, with its ids filled in. A stored record's provider may have no adapter here."""
    try:
        listing = registry.resolve(provider).adapter.prices
    except TruemeterError:
        listing = Listing()
    litellm_ids = (provider.replace("-", "_"),) if listing.litellm is None else listing.litellm
    return replace(listing, catalog=listing.catalog or provider, litellm=litellm_ids)


class Search(NamedTuple):
    lookups: Sequence[Lookup]
    is_other: bool
    """This search uses the name that the caller gave, in place of the response's different name."""


def searches(provider: str, call: PricedCall) -> Iterator[Search]:
    """A search for each name that the model may be listed by, the best first."""
    listing = listing_of(provider)
    model, other = _WINDOW.sub("", call.model), call.other_model and _WINDOW.sub("", call.other_model)
    call = call._replace(model=model, other_model=other)
    calls = [(call, False)]
    if other and undated(other) == model:  # the caller named a snapshot, and the response only the model
        calls.insert(0, (call._replace(model=other, other_model=None), False))
    prefix, _, rest = model.partition("/")
    if rest and prefix in (provider, listing.catalog, *(listing.litellm or ())):  # as in `openai/gpt-4o`
        calls.append((call._replace(model=rest), False))
    if other and is_vaguer_or_internal(model, other):
        calls.append((call._replace(model=other, other_model=None), True))
    for each, is_other in calls:
        yield Search(listing.lookups(each) if listing.lookups else [Lookup(names=(each.model,))], is_other)


@lru_cache(maxsize=4096)
def find(provider: str, call: PricedCall, own: Source | None = None) -> Found:
    """`own` is a user's price file, which comes first."""
    listing = listing_of(provider)
    if listing.self_hosted:
        if all(lookup.free for lookup in next(searches(provider, call)).lookups):
            return Found(provider, call, is_free=True)
        free = f'provider="{provider}", input=0, units={{"*": 0}}'
        advice = f"Pass a card with its rates. If nobody charges for it, this card makes it free: RateCard({free})"
        return Found(provider, call, why_not=f"the catalog has no prices for this {provider} server. {advice}")
    if not call.model:
        return Found(provider, call, why_not=f"the record names no model: give normalize the model. {FIX}")
    resembled: list[Entry] = []
    for lookups, is_other in searches(provider, call):
        matches = []
        for lookup in lookups:
            if pair := _pair(provider, lookup, own, resembled):
                plus = _pair(provider, Lookup(names=(lookup.plus,)), own, []) if lookup.plus else None
                if lookup.plus and not plus:
                    lookup = replace(lookup, doubt=f"the catalog has no rate for {lookup.plus}: pass a card")
                matches.append(Match(lookup, pair, plus))
        if matches:
            return Found(
                provider, call, tuple(matches), tuple(_notes(call, matches[0].lookup, matches[0].pair, is_other))
            )
    if resembled:
        return Found(
            provider,
            call,
            why_not=f"{quoted(call.model)} only resembles the catalog's {resembled[0].id!r}, so it has no price. {FIX}",
        )
    return Found(provider, call, why_not=f"the catalog has no {provider} model {quoted(call.model)}. {FIX}")


def _pair(provider: str, lookup: Lookup, own: Source | None, resembled: list[Entry]) -> Pair | None:
    """The model's entries in the two sources. A loose match of the name counts only if their prices agree."""
    listing = listing_of(provider)
    ids = lookup.catalog or [listing.catalog or provider]
    first = own.find(ids, lookup.names) if isinstance(own, genai.GenaiPrices) else None
    first = first or genai.bundled().find(ids, lookup.names)
    if first and not supplement.bundled().real_names.isdisjoint(lookup.names):
        first = replace(first, fit=Fit.EXACT)

    def row(names: Sequence[str]) -> Entry | None:
        in_file = own.find(listing.litellm or (), names) if isinstance(own, litellm.LiteLLM) else None
        entries = (
            in_file or litellm.bundled().find(listing.litellm or (), names),
            supplement.bundled().find(provider, names),
        )
        ranked = [form for form, _ in forms(names)]
        return min(filter(None, entries), key=lambda entry: (entry.is_dropped, ranked.index(entry.id)), default=None)

    second = row(lookup.names if lookup.litellm_names is None else lookup.litellm_names)
    # A loose fit from another service's list is never used: its earlier prices may be another model's.
    if first and first.fit is Fit.RESEMBLES and (lookup.borrowed or not (second and agree(first, second))):
        resembled.append(first)
        first = None
    borrowed = lookup.borrowed or (first is not None and first.borrowed)
    if first and (second is None or second.is_dropped) and lookup.litellm_names is None:
        # LiteLLM may list the model under another of the names that genai-prices knows it by.
        if (alike := row(first.names)) and agree(first, alike):
            second = replace(alike, fit=Fit.RESEMBLES, decides=False)
    elif first and second and not borrowed and second.fit < first.fit and not agree(first, second):
        second = None  # LiteLLM has only the undated model, which has another price than this snapshot
    if first and second and second.is_dropped:  # its rates may be stale, but a model's limits do not change
        context = first.context_window or second.context_window
        first, second = replace(first, context_window=context, max_output_tokens=second.max_output_tokens), None
    return Pair(provider, first, second, borrowed) if first or second else None


def _notes(call: PricedCall, lookup: Lookup, pair: Pair, is_other: bool) -> Iterator[Finding]:
    if is_other:
        yield kinds.OTHER_NAME_USED(
            f"{quoted(call.model)} is priced as {quoted(call.other_model)}, which was asked for"
        )
    name = lookup.names[0] if lookup.names else call.model
    if is_dated(name) and all(entry.fit is not Fit.EXACT for entry in pair.entries):
        yield kinds.UNKNOWN_SNAPSHOT(f"no source lists {quoted(name)}, so it is priced as {pair.entries[0].id}")
