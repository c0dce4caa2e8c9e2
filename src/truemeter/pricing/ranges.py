"""Step 8: the least and the most that a call can have cost, where its findings or its card leave that open.

A piece is priced once for each way that things could be: each convention that its counts could be in, each
long-context tier that its requests could have reached, and each alternative of its card.
"""

from collections.abc import Iterator, Set
from decimal import Decimal
from itertools import product

from truemeter._base.money import EXACT, ZERO, exact_sum, tidy
from truemeter.findings import Effect, Finding
from truemeter.pricing import findings as kinds
from truemeter.pricing.charge import Charges, Span, add_units, charge, swing
from truemeter.pricing.divide import Piece, divide
from truemeter.pricing.schedule import Prices, Schedule
from truemeter.record import Counts

_SIZES_UNKNOWN = kinds.REQUEST_SIZES_UNKNOWN(
    "the counts are a sum over requests, and the price depends on their size or number: price each one"
)
_WRITES_UNKNOWN = kinds.WRITES_UNKNOWN("any of the new input may have been written to the cache, at a higher rate")


def bounds(pieces: list[Piece], effects: Set[Effect], amount: Decimal) -> tuple[Span, tuple[Finding, ...]]:
    """The range of the whole call, and a finding for each cause that the bill does not name yet.

    `amount` is the sum of the bill's lines, and `effects` are those of all its findings so far.
    """
    no_floor = Effect.MAY_BE_LESS in effects or Effect.UNBOUNDED in effects
    no_end = Effect.MAY_BE_MORE in effects or Effect.UNBOUNDED in effects
    if no_floor and no_end:
        return Span(ZERO, None), ()
    if no_end and len(effects) == 1 and not any(each.schedule.alternatives or each.schedule.floor for each in pieces):
        return Span(amount, None), ()  # the known usage has just one price, so that price is the low end
    spans, findings = [], []
    for piece in pieces:
        span = _span(piece, piece.schedule, effects)
        if Effect.ANY_CONTEXT_TIER in effects and span != _span(
            piece, piece.schedule, effects - {Effect.ANY_CONTEXT_TIER}
        ):
            findings.append(_SIZES_UNKNOWN)
        if Effect.ANY_WRITTEN in effects and (written := _all_written(piece)):
            dearest = _span(written, piece.schedule, effects | {Effect.ANY_LIFETIME})
            findings += [_WRITES_UNKNOWN] if dearest != span else []
        else:
            dearest = span
        others = [_span(piece, other, effects) for other in piece.schedule.alternatives]
        reasons = [each.reason for each in piece.schedule.card.alternatives] if piece.schedule.card else []
        findings += [
            kinds.OTHER_RATES_POSSIBLE(why) for why, other in zip(reasons, others, strict=True) if other != span
        ]
        spans.append(_widest([span, dearest, *others]))
    highs = [span.high for span in spans if span.high is not None]
    low = ZERO if no_floor else tidy(exact_sum(span.low for span in spans))
    return Span(low, None if no_end or len(highs) < len(spans) else tidy(exact_sum(highs))), tuple(findings)


def _all_written(piece: Piece) -> Piece | None:
    """The piece as if all of its new input was written to the cache. None where that cannot have cost anything."""
    counts, has_rate = piece.counts, any(meter.startswith("cache_write") for meter in piece.schedule.declared)
    if not has_rate or not counts or counts.cache_write_tokens or not counts.fresh_input_tokens:
        return None
    sent = counts.reported_input_tokens if counts.cache_convention == "included" else 0
    written = counts.fresh_input_tokens - (counts.tool_input_tokens or 0)
    counts = counts.model_copy(update={"reported_input_tokens": sent, "cache_write_tokens": written})
    return Piece(piece.model, counts, piece.units, piece.schedule)


def _widest(spans: list[Span]) -> Span:
    highs = [span.high for span in spans if span.high is not None]
    return Span(min(span.low for span in spans), max(highs) if len(highs) == len(spans) else None)


def _span(piece: Piece, schedule: Schedule, effects: Set[Effect]) -> Span:
    summed = Effect.ANY_CONTEXT_TIER in effects
    spans = []
    for counts in _readings(piece.counts, effects) if piece.counts else [None]:
        total_input = counts.total_input_tokens if counts else None
        ways = _extremes(schedule, total_input) if summed else [schedule.prices(total_input)]
        # In a sum, each search could have been in a request of its own.
        for prices, one_request in zip(ways, (True, False), strict=False):
            supposed, charged = Piece(None, counts, piece.units, schedule), Charges()
            divide(supposed, Effect.ANY_LIFETIME in effects)
            add_units(supposed, one_request)
            charge(charged, supposed, prices, with_lines=False)
            swings = [swing(each, schedule, prices) for each in supposed.unclear]
            more = [each.high for each in swings if each.high is not None]
            bounded = len(more) == len(swings) and not charged.unpriced
            if summed and "request" in piece.units and (fee := prices.get("units.request")) and fee.rate:
                bounded = False  # nothing says how many requests there were
            low = max(EXACT.add(charged.amount, exact_sum(each.low for each in swings)), ZERO)
            spans.append(Span(low, EXACT.add(charged.amount, exact_sum(more)) if bounded else None))
    span = _widest(spans)
    if span.high is None and schedule.floor:
        return Span(max(span.low, _span(piece, schedule.floor, effects).low), None)
    return span


def _extremes(schedule: Schedule, total_input: int | None) -> tuple[Prices, Prices]:
    """Each meter's lowest and highest price in the tiers that a request within this sum can reach."""
    reached = [tier.prices for tier in schedule.tiers if tier.least <= (total_input or 0)]
    meters = set(reached[0]).intersection(*reached)
    rates = {meter: sorted((each[meter] for each in reached), key=lambda price: price.each) for meter in meters}
    return {meter: found[0] for meter, found in rates.items()}, {meter: found[-1] for meter, found in rates.items()}


def _readings(counts: Counts, effects: Set[Effect]) -> Iterator[Counts]:
    """Each possible reading of the counts: under either convention, or with a cut stream's input all cached."""
    if Effect.ANY_CACHED in effects and Effect.MAY_BE_MORE in effects and counts.cache_convention == "included":
        yield counts.model_copy(update={"cache_read_tokens": counts.reported_input_tokens})
    if Effect.SHARE_BESIDE not in effects and Effect.ANY_CONVENTION not in effects:
        yield counts
        return

    def conventions(stated: str, whole: int | None, *shares: int | None) -> set[str]:
        if Effect.ANY_CONVENTION in effects:
            return {"included", "additive"}
        too_large = whole is not None and sum(filter(None, shares)) > whole
        return {stated, "additive"} if too_large else {stated}

    sent, read, write = counts.reported_input_tokens, counts.cache_read_tokens, counts.cache_write_tokens
    for cache, reasoning in product(
        conventions(counts.cache_convention, sent, read, write),
        conventions(counts.reasoning_convention, counts.reported_output_tokens, counts.reasoning_tokens),
    ):
        yield counts.model_copy(update={"cache_convention": cache, "reasoning_convention": reasoning})
