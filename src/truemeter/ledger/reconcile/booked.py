"""The ledger's side of the comparison: its attempts as figures by day, model and token class."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from functools import cache

from truemeter._base.money import EXACT, ZERO
from truemeter.adapter.registry import resolve
from truemeter.errors import UnknownProvider
from truemeter.ledger.reconcile.figures import CLASSES, FEES, Cell, model_key
from truemeter.ledger.views import Entry
from truemeter.record import Counts

_METERS = {"reasoning": "output", "tool_input": "input"}


@dataclass
class Day:
    figures: dict[Cell, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    late: dict[Cell, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    """The part of `figures` from so near midnight that a billing delay could move it to a later day."""
    by_hand: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    """The amounts from `resolve` and `adjust`, by model. They have no token class."""
    unknown: list[tuple[str, Decimal | None]] = field(default_factory=list)
    """For each attempt with no settled usage: its model, and the most that it can have cost, if known."""
    dearest: Decimal = ZERO
    """The cost of the day's most expensive settled request."""
    retried: set[str] = field(default_factory=set)
    """The models on which one task, or one response, was booked more than once with the same input."""
    spent: Decimal = ZERO
    requests: int = 0
    incomplete: int = 0


def provider_name(provider: str) -> str:
    """The adapter's name for "OpenAI" or a base URL. A provider with no adapter here keeps its own name."""
    try:
        return resolve(provider).adapter.name
    except UnknownProvider:
        return provider


def by_day(entries: Iterable[Entry], provider: str, delay: timedelta, *, priority_cost: bool) -> dict[date, Day]:
    """Add up the provider's attempts. Without `priority_cost`, those on the priority tier add only their tokens."""
    days: dict[date, Day] = defaultdict(Day)
    seen: set[int] = set()
    nameless: list[tuple[Day, str, Decimal]] = []
    only_provider, name_of = True, cache(provider_name)
    for entry in entries:
        if entry.provider and name_of(entry.provider) != provider:
            only_provider = False
            continue
        today, model, usage = entry.occurred_at.date(), model_key(entry.model), entry.usage
        if today not in days:
            seen.clear()
        day = days[today]
        settled = entry.bill.total if entry.state == "settled" and entry.bill else None
        by_hand = EXACT.subtract(entry.spent, ZERO if settled is None else settled)
        if entry.provider:
            day.spent = EXACT.add(day.spent, entry.spent)
            day.by_hand[model] = EXACT.add(day.by_hand[model], by_hand)
        elif by_hand:
            nameless.append((day, model, by_hand))
        if entry.state == "released":
            continue
        day.requests += 1
        day.incomplete += usage is None or usage.status != "complete"
        if usage is None or settled is None:
            held = max(event.reserved for event in entry.events)
            ceiling = entry.bill.high if entry.bill and entry.bill.high is not None else None
            day.unknown.append((model, held if ceiling is None and entry.events[0].kind == "reserve" else ceiling))
        else:
            day.dearest = max(day.dearest, settled)
            names = filter(None, (entry.task_id, entry.request_id, usage.response_id))
            marks = {hash((name, model, usage.total_input_tokens)) for name in names}
            if marks & seen:
                day.retried.add(model)
            seen |= marks
        if usage is None or (settled is None and usage.needs_review):
            continue
        # Counts that need no review are compared in tokens, even if the model has no price.
        has_cost = settled is not None and (priority_cost or usage.service_tier != "priority")
        is_late = (entry.occurred_at + delay).date() > today
        for cell, value in _figures(entry):
            if cell.measure == "tokens" or has_cost:
                for sums in (day.figures, day.late) if is_late else (day.figures,):
                    sums[cell] = EXACT.add(sums[cell], value)
    # An attempt that names no provider could belong to any. Its amount counts only if the window has just this one.
    for day, model, by_hand in nameless if only_provider else ():
        day.spent = EXACT.add(day.spent, by_hand)
        day.by_hand[model] = EXACT.add(day.by_hand[model], by_hand)
    return days


def _figures(entry: Entry) -> Iterator[tuple[Cell, int | Decimal]]:
    assert entry.usage and entry.bill
    usage = entry.usage
    pieces: list[tuple[str | None, Counts]] = [
        (part.model, part.billable or part) for part in usage.parts if part.billed
    ]
    for model, counts in pieces or [(usage.model, usage.billable or usage)]:
        tokens = (
            counts.fresh_input_tokens,
            counts.cache_read_tokens,
            counts.net_write_tokens,
            counts.total_output_tokens,
        )
        for token_class, count in zip(CLASSES, tokens, strict=True):
            if count:
                yield Cell("tokens", model_key(model or entry.model), token_class), count
    for line in entry.bill.lines:
        meter = line.meter.partition(".")[0]
        meter = _METERS.get(meter, meter)
        if line.amount:
            yield Cell("money", model_key(line.model or entry.model), meter if meter in CLASSES else FEES), line.amount
