"""`tally` and `watch_all`: every call of a block or of the process, seen at the level of the HTTP library."""

import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any, Self

from truemeter._base.lock import counting
from truemeter._base.money import amount_of
from truemeter._base.recent import Recent
from truemeter.attempt import Attempt
from truemeter.life.admission import Cap, CapKind, Purse
from truemeter.life.flight import Claim
from truemeter.life.recognise import read_costs, read_hosts
from truemeter.pricing import RateBook, RateCard
from truemeter.sums.tally import Tally, _Counted
from truemeter.wrappers import hooks, refusals
from truemeter.wrappers.blocks import Block
from truemeter.wrappers.inside import Function
from truemeter.wrappers.tasks import label
from truemeter.wrappers.watchers import Watcher, everywhere, tallies


class Watching:
    """What `watch_all` returns. Close it, or use it in a `with`."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._open = watcher, threading.Lock()
        hooks.install()
        everywhere.append(watcher)

    def close(self) -> None:
        """Stop watching. Requests that are in flight are still reported. Closing again does nothing."""
        if self._open.acquire(blocking=False):
            everywhere.remove(self._watcher)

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
    costs: Mapping[str, Decimal | int | float | str] | None = None,
    include_usage: bool = True,
) -> Watching:
    """Report each billed request of the whole process, from any client or thread, until the result is closed.

    The arguments are those of `watch` and `tally`. Raises `InvalidInput` for a wrong one.
    """
    labels = label("tenant", tenant), label("application", application)
    return Watching(Watcher(on_attempt, read_hosts(hosts), (), *labels, rates, include_usage, read_costs(costs)))


class Run(Tally, Block[Watcher, "Run"]):
    """What `tally` returns: a `Tally` that counts the calls made inside its block."""

    _kind, _stack = "tally", tallies

    def __init__(self, watcher_with: Callable[..., Watcher], new_purse: Callable[[], Purse | None]) -> None:
        self._again = partial(Run, watcher_with, new_purse)
        self._purse, self._exceeded = new_purse(), False
        self._watcher = watcher_with(
            purse=self._purse, on_open=self._open_call, on_end=self._end_call, on_refusal=self._refused
        )
        self._decorator: Callable[[], Run | None] = lambda: None
        """For one call of a decorated function: the run that decorated it, while somebody still holds that."""
        Tally.__init__(self, rates=self._watcher.rates)
        Block.__init__(self)

    def __call__(self, function: Function) -> Function:
        """As a decorator, it gives each call of a function the whole budget. This run adds all those calls up."""
        # The function must not keep this run alive, since a server would then collect its attempts for ever.
        template = self._again()
        template._decorator = weakref.ref(self)
        return Block.__call__(template, function)

    def _for_each_call(self) -> "Run":
        run = self._again()
        run._decorator = self._decorator
        return run

    @property
    def budget(self) -> Decimal | None:
        return self._purse.budget if self._purse else None

    @property
    def remaining(self) -> Decimal | None:
        """What the ended calls leave of the budget. None with no budget, and after work that has no price."""
        return self._purse.remaining if self._purse else None

    @property
    def exceeded(self) -> bool:
        """Whether a request of this run was refused, even if a framework then swallowed the error."""
        return self._exceeded

    @contextmanager
    def _opened(self) -> Iterator[tuple[Watcher, "Run"]]:
        enclosing = (self._watcher, *tallies.get())
        self._rates = next((each.rates for each in enclosing if each.rates is not None), None)
        try:
            yield replace(self._watcher, rates=self._rates), self
        except Exception as error:
            if (refusal := refusals.unwrapped(error)) is None:
                raise
            raise refusal from error

    def _open_call(self, claim: Claim, so_far: Callable[[], Attempt]) -> None:
        self._open[claim.id] = so_far

    def _end_call(self, claim: Claim | None, attempt: Attempt | None) -> None:
        with counting:
            try:
                if attempt and attempt.is_poll:
                    self._keep_poll(attempt)
                elif attempt:
                    self._keep(attempt.attempt_id, _Counted.of(attempt), claim)
            finally:
                if claim:
                    self._open.pop(claim.id, None)
                    if self._purse:
                        self._purse.release(claim)  # only now, so that its money is never uncounted

    def _keep(self, key: str, call: _Counted, claim: Claim | None = None) -> _Counted | None:
        kept = super()._keep(key, call)
        if self._purse and kept and kept.usage and kept.bill:
            self._purse.spend(key, kept.usage, kept.bill, self._rates, claim)
        if kept and (decorator := self._decorator()):
            Tally._keep(decorator, key, kept)
        return kept

    def _refused(self) -> None:
        for run in filter(None, (self, self._decorator())):
            run._exceeded = True


def cover_process(run: Run, on_attempt: Callable[[Attempt], object]) -> None:
    """Count and cap every call of the process from now on, and report each. This is what `truemeter run` does."""
    Watching(replace(run._watcher, on_attempt=on_attempt))


def tally(
    *,
    budget: Decimal | int | float | str | None = None,
    cap: CapKind = "soft",
    wait: float = 600,
    rates: RateCard | RateBook | None = None,
    hosts: Mapping[str, object] | None = None,
    costs: Mapping[str, Decimal | int | float | str] | None = None,
    include_usage: bool = True,
) -> Run:
    """Count every call made inside a block, by any client or framework, and in the tasks and threads that it starts.

    Use it with `with` or `async with`, or as a decorator.

    Args:
        budget: The cap, in the currency of the rates.
        cap: `soft` sends a request while anything is left, and can be passed by about one call. `hard` sends it only
            if the most that it can cost fits.
        wait: For how many seconds a request may wait, if only the money held for other calls keeps it out.
        rates: What the calls are priced at. By default an enclosing tally's, or else the catalog.
        hosts: The provider at each host that no adapter knows, such as `{"llm.internal:8080": "vllm"}`. For a gateway
            in front of several makers, give `by-model`.
        costs: What each piece of unseen work costs in dollars, by the start of its `where`. 0 says that it is free.
        include_usage: Ask a chat stream for its usage where the provider needs that, and hide the extra chunk.

    Raises:
        BudgetExceeded: In place of a request that the budget stops.
        InvalidInput: An argument is wrong, or the block spans a generator's `yield`.
    """
    rule, amount = Cap(cap, wait), None if budget is None else amount_of("budget", budget)
    options: dict[str, Any] = {"rates": rates, "include_usage": include_usage, "costs": read_costs(costs)}
    options["warned"] = Recent(1_000)  # the calls of a decorated function share it
    return Run(
        partial(Watcher, None, read_hosts(hosts), **options), lambda: None if amount is None else Purse(amount, rule)
    )
