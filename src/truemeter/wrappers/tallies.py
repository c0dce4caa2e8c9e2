"""`tally` and `watch_all`: every call of a block or of the process, seen at the level of the HTTP library."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from decimal import Decimal
from typing import Self

from truemeter._base.money import EXACT, ZERO, exact
from truemeter.attempt import Attempt
from truemeter.errors import BudgetExceeded, InvalidInput
from truemeter.pricing import RateBook, RateCard
from truemeter.pricing.display import money
from truemeter.sums.tally import Tally, _Call
from truemeter.wrappers import http, refusals, threads
from truemeter.wrappers.blocks import Block
from truemeter.wrappers.hooks import Patches
from truemeter.wrappers.quiet import priced
from truemeter.wrappers.tasks import label
from truemeter.wrappers.watchers import Watcher, everywhere, read_hosts, tallies

_patches = Patches((*http.HOOKS, *threads.HOOKS, *refusals.HOOKS))
_NO_BOUND = Decimal("Infinity")


class Watching:
    """What `watch_all` returns. Close it, or use it in a `with`."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._open = watcher, threading.Lock()
        _patches.hold()
        everywhere.append(watcher)

    def close(self) -> None:
        """Stop watching. Requests that are in flight are still reported. Closing again does nothing."""
        if self._open.acquire(blocking=False):
            everywhere.remove(self._watcher)
            _patches.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def watch_all(
    on_attempt: Callable[[Attempt], object],
    *,
    hosts: Mapping[str, object] | None = None,
    tenant: str | None = None,
    application: str | None = None,
    rates: RateCard | RateBook | None = None,
    include_usage: bool = True,
) -> Watching:
    """Report each billed request of the whole process, from any client or thread, until the result is closed.

    The arguments are those of `watch` and `tally`. Raises `InvalidInput` for a wrong one.
    """
    labels = label("tenant", tenant), label("application", application)
    return Watching(Watcher(on_attempt, read_hosts(hosts), (), *labels, rates, include_usage))


class Run(Tally, Block[tuple[Watcher, ...], Tally]):
    """What `tally` returns: a `Tally` that counts the calls made inside its `with` block."""

    name, variable = "tally", tallies

    def __init__(
        self,
        budget: Decimal | int | str | None,
        rates: RateCard | RateBook | None,
        hosts: Mapping[str, object] | None,
        include_usage: bool,
    ) -> None:
        Tally.__init__(self, rates=rates)
        Block.__init__(self)
        self.budget = None if budget is None else _checked(budget)
        self._at_most: dict[str, Decimal] = {}
        """The highest that the ended calls can cost, by currency. This is what the budget is checked against."""
        self._watcher = Watcher(self._count, read_hosts(hosts), rates=rates, include_usage=include_usage)
        self._watcher.on_open, self._watcher.admit = self.opened, None if budget is None else self._admit

    def cover_process(self, on_attempt: Callable[[Attempt], object]) -> None:
        """Count and cap every call of the process from now on, and report each. This is what `truemeter run` does."""
        Watching(self._watcher)
        Watching(Watcher(on_attempt, rates=self._watcher.rates))

    @contextmanager
    def _opened(self) -> Iterator[tuple[tuple[Watcher, ...], Tally]]:
        outer = tuple(watcher for watcher in tallies.get() if not watcher.closed)
        rates = next((each.rates for each in (self._watcher, *outer) if each.rates is not None), None)
        # A budget needs each bill at once, and an outer tally's rates are known only while the block is open.
        watcher = replace(self._watcher, rates=rates, prices_later=self.budget is None and rates is self._rates)
        _patches.hold()
        try:
            yield (watcher, *outer), self
        except Exception as error:
            # A framework may have wrapped the refusal in an error of its own.
            if (refusal := refusals.behind(error)) is None or refusal is error:
                raise
            raise copy(refusal) from error
        finally:
            watcher.closed = True
            _patches.release()

    def _count(self, attempt: Attempt) -> None:
        self._keep(_Call(attempt.usage, attempt.bill, attempt))  # `add` would price it a second time

    def _append(self, call: _Call) -> None:
        super()._append(call)
        if self.budget is not None and (bill := call.bill):
            high = _NO_BOUND if bill.high is None else bill.high
            self._at_most[bill.currency] = EXACT.add(self._at_most.get(bill.currency, ZERO), high)

    def _ended_since(self, start: int) -> list[_Call]:
        """Bills wait until someone reads. That keeps them out of the call's time, and in a row they are quicker."""
        calls = super()._ended_since(start)
        for index, (usage, bill, attempt) in enumerate(calls):
            if usage and attempt and bill is None:
                billed = priced(attempt, self._rates)
                calls[index] = self._ended[start + index] = _Call(usage, billed.bill, billed)
        return calls

    def _admit(self) -> None:
        """Raise if the budget allows no more requests. Calls in flight have no known cost yet, and are left out."""
        if (budget := self.budget) is None:
            return
        (currency, high), *others = at_most = list(self._at_most.items()) or [("USD", ZERO)]
        if others:
            currencies = " and ".join(sorted(name for name, _ in at_most))
            raise _refusal(f"its calls are priced in {currencies}, which cannot be added", budget)
        if high == _NO_BOUND:
            raise _refusal(f"the cost of {self._unbounded()} has no upper bound", budget, currency)
        if high >= budget:
            reason = (
                f"{'' if high == self.low else 'up to '}{money(high, currency)} of {money(budget, currency)} is spent"
            )
            raise _refusal(reason, budget, currency, EXACT.subtract(budget, high))

    def _unbounded(self) -> str:
        usage = next(usage for usage, bill in zip(self.records, self.bills, strict=False) if bill.high is None)
        why = "see its bill's findings, or give `rates`" if usage.status == "complete" else f"usage {usage.status}"
        return f"a call to {usage.model or usage.provider!r} ({why})"


def _refusal(reason: str, budget: Decimal, currency: str | None = None, left: Decimal | None = None) -> BudgetExceeded:
    message = f"the request was not sent, because of the tally's budget: {reason}"
    refusal = BudgetExceeded(message, budget=budget, available=left, currency=currency)
    # Frameworks retry an error with no status. At a 402, LiteLLM's router would shut the deployment for all its users.
    vars(refusal)["status_code"] = 400
    return refusal


def _checked(budget: object) -> Decimal:
    try:
        amount = exact(budget)
    except ValueError as error:
        raise InvalidInput(f"budget: {error}") from None
    if amount < 0:
        raise InvalidInput("budget cannot be negative")
    return amount


def tally(
    *,
    budget: Decimal | int | str | None = None,
    rates: RateCard | RateBook | None = None,
    hosts: Mapping[str, object] | None = None,
    include_usage: bool = True,
) -> Run:
    """Count every call made inside a `with` block, by any client or framework, and in the tasks and threads it starts.

    Args:
        budget: No request is sent once this much is spent, or after a call whose cost has no upper bound.
            It is in the currency of the rates.
        rates: What the calls are priced at. By default an enclosing tally's, or else the catalog.
        hosts: The provider at each host that no adapter knows, such as `{"llm.internal:8080": "vllm"}`.
        include_usage: Ask a chat stream for its usage where the provider needs that, and hide the extra chunk.

    Raises:
        BudgetExceeded: In place of a request that the budget stops.
        InvalidInput: An argument is wrong, or the block spans a generator's `yield`.
    """
    return Run(budget, rates, hosts, include_usage)
