"""`Tally`: the sums of a run, or of any calls that you hold."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from threading import RLock
from typing import Any, NamedTuple

from truemeter._base.money import exact_sum, tidy
from truemeter._base.values import counted
from truemeter.attempt import Attempt
from truemeter.errors import InvalidInput
from truemeter.pricing import Bill, RateBook, RateCard, price
from truemeter.pricing.display import between, money
from truemeter.record import UsageRecord
from truemeter.sums.cache import CacheLoss, Turn, dearest_first, explain
from truemeter.sums.sums import Sums


class _Call(NamedTuple):
    """`usage` and `bill` are None for an attempt that cannot have been billed, such as a rejected one."""

    usage: UsageRecord | None
    bill: Bill | None
    attempt: Attempt | None


_LABELS: dict[str, Callable[[_Call], str | None]] = {
    "model": lambda call: call.usage.model if call.usage else None,
    "provider": lambda call: call.usage.provider if call.usage else call.attempt.provider if call.attempt else None,
    "task": lambda call: call.attempt.task_id if call.attempt else None,
    "tenant": lambda call: call.attempt.tenant if call.attempt else None,
    "application": lambda call: call.attempt.application if call.attempt else None,
    "currency": lambda call: call.bill.currency if call.bill else None,
}


class Tally:
    """The tokens and the cost of many calls. Each call is priced by itself. Threads may add to one tally.

    A token count is the sum over the calls that reported it, and None if none did. Currencies are never added: calls
    in several have no total and no range, and `by("currency")` gives a tally for each.

    Args:
        calls: Records, attempts, or both.
        rates: A card or a book, as for `price`. Without it, an attempt keeps its own bill and a record is priced
            from the catalog.

    Raises:
        InvalidInput: A call is neither a record nor an attempt.
    """

    def __init__(self, calls: Iterable[UsageRecord | Attempt] = (), rates: RateCard | RateBook | None = None) -> None:
        if isinstance(calls, UsageRecord) or not isinstance(calls, Iterable):
            raise InvalidInput(f"a Tally takes a list of records or attempts, not a {type(calls).__name__}")
        self._rates = rates
        self._lock = RLock()  # re-entrant, since a stream that the garbage collector closes adds its call at any time
        self._ended: list[_Call] = []
        self._attempt_ids: set[str] = set()
        self._open: dict[str, Callable[[], Attempt]] = {}
        self._sums: dict[str, Sums] = {}
        self._summed = 0
        for call in calls:
            self.add(call)

    def add(self, call: UsageRecord | Attempt) -> None:
        """Count a call that has ended. An attempt whose id is already counted is ignored."""
        if not isinstance(call, UsageRecord | Attempt):
            raise InvalidInput(f"a Tally adds records, from normalize, or attempts, not a {type(call).__name__}")
        self._keep(self._priced(call))

    def opened(self, attempt_id: str, so_far: Callable[[], Attempt]) -> None:
        """Count a call in flight, until `add` is given the attempt with this id.

        `so_far` is called whenever the tally is read. It gives the attempt with its partial or missing record, so that
        an open stream is an unknown cost and not a zero.
        """
        self._open[attempt_id] = so_far

    def _priced(self, call: UsageRecord | Attempt) -> _Call:
        if isinstance(call, UsageRecord):
            return _Call(call, price(call, self._rates), None)
        if call.usage is not None and (self._rates is not None or call.bill is None):
            return _Call(call.usage, price(call.usage, self._rates), call)
        return _Call(call.usage, call.bill, call)

    def _keep(self, call: _Call) -> None:
        with self._lock:
            if call.attempt:
                self._open.pop(attempt_id := call.attempt.attempt_id, None)
                if attempt_id in self._attempt_ids:
                    return
                self._attempt_ids.add(attempt_id)
            self._append(call)

    def _append(self, call: _Call) -> None:
        """Called under the lock, once for each call. A tally with a budget extends it."""
        self._ended.append(call)

    def _ended_since(self, start: int) -> list[_Call]:
        """Called under the lock. A tally that prices its calls late does so here."""
        return self._ended[start:]

    def _calls(self) -> list[_Call]:
        with self._lock:
            ended, in_flight = self._ended_since(0), list(self._open.values())
        return ended + [self._priced(so_far()) for so_far in in_flight]

    def sums(self) -> dict[str, Sums]:
        """The sums in each currency."""
        with self._lock:
            # Adding up waits until someone reads, which keeps it out of the time that a watched call takes.
            fresh = self._ended_since(self._summed)
            self._summed += len(fresh)
            sums = self._sums = _added(self._sums, fresh)
            in_flight = list(self._open.values())
        return _added(sums, [self._priced(so_far()) for so_far in in_flight])

    def _tokens(self) -> Sums:
        """All currencies together, so only its counts mean anything."""
        return Sums.merged(self.sums().values())

    def _money(self) -> Sums:
        sums = list(self.sums().values())
        return Sums(unpriced_requests=1, unbounded_requests=1) if len(sums) > 1 else Sums.merged(sums)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Every attempt in the order of its end, rejected ones too, and then those in flight."""
        return tuple(call.attempt for call in self._calls() if call.attempt)

    @property
    def records(self) -> tuple[UsageRecord, ...]:
        return tuple(call.usage for call in self._calls() if call.usage)

    @property
    def bills(self) -> tuple[Bill, ...]:
        """The bill of each of `records`."""
        return tuple(call.bill for call in self._calls() if call.bill)

    @property
    def calls(self) -> int:
        """How many calls may have been billed. Rejected and unsent attempts are not among them."""
        return self._tokens().requests

    @property
    def new_tokens(self) -> int | None:
        return self._tokens().new_tokens

    @property
    def cached_tokens(self) -> int | None:
        return self._tokens().cached_tokens

    @property
    def written_tokens(self) -> int | None:
        return self._tokens().written_tokens

    @property
    def output_tokens(self) -> int | None:
        return self._tokens().output_tokens

    @property
    def hit_rate(self) -> float | None:
        """Cached tokens over all input, from 0 to 1. None if no call reported a cached count."""
        return self._tokens().hit_rate

    @property
    def needs_review(self) -> bool:
        return self._tokens().review_requests > 0

    @property
    def currency(self) -> str | None:
        """None if there are no calls, or calls in several currencies."""
        currencies = list(self.sums())
        return currencies[0] if len(currencies) == 1 else None

    @property
    def total(self) -> Decimal | None:
        """None if any call has no total. The cost is then between `low` and `high`."""
        return self._money().total

    @property
    def low(self) -> Decimal:
        return self._money().low

    @property
    def high(self) -> Decimal | None:
        """None if any call's cost has no upper bound."""
        return self._money().high

    @property
    def cache_savings(self) -> Decimal | None:
        """What the cache saved, less what writing to it cost. None if that is unknown for any call."""
        bills = self.bills
        if len({bill.currency for bill in bills}) > 1 or any(bill.cache_savings is None for bill in bills):
            return None
        return tidy(exact_sum(bill.cache_savings for bill in bills if bill.cache_savings is not None))

    def by(self, *names: str) -> dict[Any, "Tally"]:
        """A tally for each model, provider, task, tenant, application or currency, in the order of first use.

        With one name, a key is that label, or None for calls that lack it. With several, it is a tuple of labels.
        Raises `InvalidInput` for any other name.
        """
        if unknown := [name for name in names or (None,) if name not in _LABELS]:
            raise InvalidInput(f"cannot group by {unknown[0]!r}: choose from {', '.join(_LABELS)}")
        groups: dict[Any, Tally] = {}
        for call in self._calls():
            labels = tuple(_LABELS[name](call) for name in names)
            key = labels if len(names) > 1 else labels[0]
            if key not in groups:
                groups[key] = Tally(rates=self._rates)
            groups[key]._keep(call)
        return groups

    def cache_losses(self) -> list[CacheLoss]:
        """Writes that were never read, and calls that read less than the turn before had cached, dearest first.

        A loss's `call` is a place in `records`. Calls are compared in the order of their start, if all have a time.
        """
        turns = [
            Turn(usage, bill.rates, attempt.started_at if attempt else usage.created_at)
            for usage, bill, attempt in self._calls()
            if usage and bill
        ]
        return sorted(explain(turns), key=dearest_first)

    def __str__(self) -> str:
        """`12 calls · 4,100 new · 88,000 cached · 950 output · $0.05`. A count that no call reported is left out."""
        sums = self.sums()
        every = Sums.merged(sums.values())
        counts = {"new": every.new_tokens, "cached": every.cached_tokens}
        counts |= {"written": every.written_tokens or None, "output": every.output_tokens}
        words = [counted(every.requests, "call")]
        words += [f"{count:,} {name}" for name, count in counts.items() if count is not None]
        if sums:
            words.append(" + ".join(_cost(each, currency) for currency, each in sums.items()))
        if every.unpriced_requests:
            words.append(f"{every.unpriced_requests:,} without a total")
        return " · ".join(words)

    def __repr__(self) -> str:
        return f"<Tally {self}>"


def _added(sums: dict[str, Sums], calls: list[_Call]) -> dict[str, Sums]:
    sums = dict(sums)
    for usage, bill, _ in calls:
        if bill is not None:
            one = Sums.of(usage, bill)
            sums[bill.currency] = sums[bill.currency] + one if bill.currency in sums else one
    return sums


def _cost(sums: Sums, currency: str) -> str:
    return between(sums.low, sums.high, currency) if sums.total is None else money(sums.total, currency)
