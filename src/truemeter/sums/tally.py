"""`Tally`: the sums of a run, or of any calls that you hold."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from truemeter import jobs
from truemeter._base.lock import counting
from truemeter._base.money import exact_sum, tidy
from truemeter._base.values import counted
from truemeter.adapter import is_unique
from truemeter.attempt import Attempt, dated, new_id, with_reading
from truemeter.errors import InvalidInput
from truemeter.pricing import Bill, RateBook, RateCard, price
from truemeter.pricing.display import between, money
from truemeter.record import UsageRecord
from truemeter.sums.cache import CacheLoss, Turn, dearest_first, explain
from truemeter.sums.sums import Sums
from truemeter.unseen import Unseen, unseen_in, warning_in

_MOST_REASONS = 5


class _Counted(NamedTuple):
    """`usage` and `bill` are None for an attempt that cannot have been billed, such as a rejected one."""

    usage: UsageRecord | None
    bill: Bill | None
    attempt: Attempt | None

    @classmethod
    def of(cls, attempt: Attempt) -> "_Counted":
        return cls(attempt.usage, attempt.bill, attempt)


_LABELS: dict[str, Callable[[_Counted], str | None]] = {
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
        calls: Records, attempts or other tallies.
        rates: A card or a book, as for `price`. Without it, an attempt keeps its own bill and a record is priced
            from the catalog.

    Raises:
        InvalidInput: A call is none of those.
    """

    def __init__(
        self, calls: "Iterable[UsageRecord | Attempt | Tally]" = (), rates: RateCard | RateBook | None = None
    ) -> None:
        if isinstance(calls, UsageRecord) or not isinstance(calls, Iterable):
            raise InvalidInput(f"a Tally takes a list of records or attempts, not a {type(calls).__name__}")
        self._rates = rates
        self._ended: dict[str, _Counted] = {}
        """By the attempt's id, or by a random one for a bare record."""
        self._open: dict[str, Callable[[], Attempt]] = {}
        """For each call in flight, a function that gives its attempt so far. An open stream is a range, and not 0."""
        self._polls: dict[str, Attempt] = {}
        """Readings that do not show the cost of a job ordered elsewhere. They count once its order is added."""
        self._responses: dict[str | None, str] = {}
        """By response id, the attempt that got it. A record of that response is the same call."""
        self._sums: dict[str, Sums] = {}
        self._unsummed: list[_Counted] = []
        for call in calls:
            self.add(call)

    def add(self, call: "UsageRecord | Attempt | Tally") -> None:
        """Count a call that has ended, or all the calls of another tally. An attempt's id counts once."""
        if isinstance(call, Tally):
            for key, each in call._calls().items():
                self._keep(key, each if self._rates is None else self._priced(each.attempt or each.usage))
            for poll in list(call._polls.values()):
                self._keep_poll(poll)
        elif isinstance(call, UsageRecord):
            self._keep(jobs.job_id(call) or self._responses.get(call.response_id) or new_id(), self._priced(call))
        elif isinstance(call, Attempt) and call.is_poll:
            self._keep_poll(call)
        elif isinstance(call, Attempt):
            self._keep(call.attempt_id, self._priced(call))
        else:
            raise InvalidInput(f"a Tally adds records, attempts or tallies, not a {type(call).__name__}")

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        both = Tally()
        both.add(self)
        both.add(other)
        return both

    def __radd__(self, zero: int) -> "Tally":
        return self + Tally() if zero == 0 else NotImplemented  # `sum` starts from 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A run is pickled as a plain tally, with its calls in flight as they stand."""
        return Tally, ((), self._rates), (self._calls(), dict(self._polls))

    def __setstate__(self, state: tuple[dict[str, _Counted], dict[str, Attempt]]) -> None:
        self._ended, self._polls = state
        self._unsummed = list(self._ended.values())

    def _priced(self, call: UsageRecord | Attempt | None) -> _Counted:
        if not isinstance(call, Attempt):
            return _Counted(call, price(call, self._rates) if call else None, None)
        if call.usage is not None and (self._rates is not None or call.bill is None):
            return _Counted(call.usage, price(dated(call.usage, call.started_at), self._rates), call)
        return _Counted.of(call)

    def _keep(self, key: str, call: _Counted) -> _Counted | None:
        """Returns the call as it now counts, or None if nothing has changed."""
        with counting:
            if poll := self._polls.pop(key, None):
                call = self._merged(call, _Counted.of(poll))
            if (earlier := self._ended.get(key)) is None:
                self._ended[key] = call
                self._unsummed.append(call)
                if call.attempt and call.usage and is_unique(call.usage.response_id):
                    self._responses[call.usage.response_id] = key
            elif (call := self._merged(earlier, call)) == earlier:
                return None
            else:
                self._ended[key] = call
                self._sums, self._unsummed = {}, list(self._ended.values())
        return call

    def _keep_poll(self, poll: Attempt) -> None:
        with counting:
            if poll.attempt_id in self._ended or not (poll.usage and jobs.is_open(poll.usage)):
                self._keep(poll.attempt_id, _Counted.of(poll))
            else:
                self._polls[poll.attempt_id] = poll

    def _merged(self, earlier: _Counted, later: _Counted) -> _Counted:
        """Two figures for one attempt: a job's readings, or a range and then its total."""
        if earlier.usage and later.usage and jobs.job_id(later.usage):
            if earlier.attempt and later.attempt:
                if earlier.attempt.is_poll and not later.attempt.is_poll:  # the order says whose job it is
                    return self._merged(later, earlier)
                return _Counted.of(with_reading(earlier.attempt, later.attempt, self._rates))
            usage = jobs.settled(earlier.usage, later.usage)
            return _Counted(usage, price(usage, self._rates), earlier.attempt or later.attempt)
        if earlier.bill is None or earlier.bill.total is not None or (later.bill and later.bill.total is None):
            return earlier
        if later.attempt is None and earlier.attempt:
            return _Counted.of(earlier.attempt.model_copy(update={"usage": later.usage, "bill": later.bill}))
        return later

    def _calls(self) -> dict[str, _Counted]:
        with counting:
            ended, in_flight = dict(self._ended), dict(self._open)
        return ended | {key: _Counted.of(so_far()) for key, so_far in in_flight.items()}

    def sums(self) -> dict[str, Sums]:
        """The sums in each currency."""
        with counting:
            # Adding up waits until someone reads, which keeps it out of the time that a watched call takes.
            fresh, self._unsummed = self._unsummed, []
            sums = self._sums = _added(self._sums, fresh)
            in_flight = list(self._open.values())
        return _added(sums, [_Counted.of(so_far()) for so_far in in_flight])

    def _tokens(self) -> Sums:
        """All currencies together, so only its counts mean anything."""
        return Sums.merged(self.sums().values())

    def _money(self) -> Sums:
        sums = list(self.sums().values())
        return Sums(unpriced_requests=1, unbounded_requests=1) if len(sums) > 1 else Sums.merged(sums)

    @property
    def attempts(self) -> tuple[Attempt, ...]:
        """Every attempt in the order of its end, rejected ones too, and then those in flight."""
        return tuple(call.attempt for call in self._calls().values() if call.attempt)

    @property
    def records(self) -> tuple[UsageRecord, ...]:
        return tuple(call.usage for call in self._calls().values() if call.usage)

    @property
    def bills(self) -> tuple[Bill, ...]:
        """The bill of each of `records`."""
        return tuple(call.bill for call in self._calls().values() if call.bill)

    @property
    def calls(self) -> int:
        """How many calls may have been billed. Rejected and unsent attempts are not among them, nor is `unseen`."""
        every = self._tokens()
        return every.requests - (sum(1 for each in self.records if unseen_in(each)) if every.unbounded_requests else 0)

    @property
    def unseen(self) -> list[Unseen]:
        """The places where money was spent that could not be read. With any, there is no total."""
        return list(dict.fromkeys(filter(None, map(unseen_in, self.records))))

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
        for call_key, call in self._calls().items():
            labels = tuple(_LABELS[name](call) for name in names)
            key = labels if len(names) > 1 else labels[0]
            if key not in groups:
                groups[key] = Tally(rates=self._rates)
            groups[key]._keep(call_key, call)
        return groups

    def cache_losses(self) -> list[CacheLoss]:
        """Writes that were never read, and calls that read less than the turn before had cached, dearest first.

        A loss's `call` is a place in `records`. Calls are compared in the order of their start, if all have a time.
        """
        turns = [
            Turn(usage, bill.rates, attempt.started_at if attempt else usage.created_at)
            for usage, bill, attempt in self._calls().values()
            if usage and bill
        ]
        return sorted(explain(turns), key=dearest_first)

    def __str__(self) -> str:
        """`12 calls · 4,100 new · 88,000 cached · 950 output · $0.05`. A count that no call reported is left out.

        A line follows for each place where work was unseen, and for each unknown host.
        """
        sums = self.sums()
        every = Sums.merged(sums.values())
        counts = {"new": every.new_tokens, "cached": every.cached_tokens}
        counts |= {"written": every.written_tokens or None, "output": every.output_tokens}
        words = [counted(self.calls, "call")]
        words += [f"{count:,} {name}" for name, count in counts.items() if count is not None]
        if sums:
            words.append(" + ".join(_cost(each, currency) for currency, each in sums.items()))
        if every.unpriced_requests:
            words.append(f"{every.unpriced_requests:,} without a total")
        warnings = dict.fromkeys(filter(None, map(warning_in, self.records))) if every.unbounded_requests else {}
        reasons = [f"not priced: {warning}" for warning in warnings]
        if len(reasons) > _MOST_REASONS:
            reasons[_MOST_REASONS:] = [f"and {len(reasons) - _MOST_REASONS:,} more"]
        return "\n".join([" · ".join(words), *reasons])

    def __repr__(self) -> str:
        return f"<Tally {str(self).splitlines()[0]}>"


def _added(sums: dict[str, Sums], calls: list[_Counted]) -> dict[str, Sums]:
    sums = dict(sums)
    for usage, bill, _ in calls:
        if bill is not None:
            one = Sums.of(usage, bill)
            sums[bill.currency] = sums[bill.currency] + one if bill.currency in sums else one
    return sums


def _cost(sums: Sums, currency: str) -> str:
    return between(sums.low, sums.high, currency) if sums.total is None else money(sums.total, currency)
