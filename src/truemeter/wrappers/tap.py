"""Drives one request's `Flight` for `watch`, `tally` and `watch_all`. It knows no HTTP library.

A file in `http/` calls `find` and `start`, sends the request inside `with tap`, passes the response's head and chunks
through the tap, and calls `finish` however the request ends. Only `start` raises, and only `BudgetExceeded`. A fault of
truemeter's own is logged: the call goes on, and its cost is unknown.
"""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Collection, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from truemeter.attempt import Attempt, Outcome
from truemeter.errors import BudgetExceeded
from truemeter.life import recognise
from truemeter.life.admission import Refusal
from truemeter.life.flight import Flight
from truemeter.life.hops import past_hops
from truemeter.life.quiet import log, safely
from truemeter.life.recognise import Provider
from truemeter.life.request import Headers, Request, Target
from truemeter.unseen import Unseen
from truemeter.wrappers import delivery, reporting, waiting
from truemeter.wrappers.tasks import current_labels
from truemeter.wrappers.watchers import Watcher, provider_at

_POLL_SECONDS = 0.002


class Route(NamedTuple):
    """A request that may be paid for, with those who want to hear of it."""

    library: str
    target: Target
    provider: Provider | None
    """None at an unknown host."""
    watchers: list[Watcher]
    method: str = "POST"


class _Previous:
    """The last request that was made in a context. An SDK retries in the context that made the call."""

    def __init__(self, tap: "Tap", task_id: str) -> None:
        self.tap, self.task_id = weakref.ref(tap), task_id
        self.completed = False
        """Nothing retries a request that has completed, so the next one's headers need not be read for that."""
        self.failed: int | None = None
        """The request's fingerprint, once it has failed."""


previous: ContextVar[_Previous | None] = ContextVar("truemeter.previous", default=None)


def find(library: str, watchers: list[Watcher], method: str, target: Target) -> Route | None:
    """The route of a request that these watchers are `listening` for. None if it needs no tap, or has one."""
    if not watchers or (destination := past_hops(target)) is None:
        return None
    try:
        provider = provider_at(watchers, destination)
        has_costs = provider is None and method == "POST" and any(each.costs for each in watchers)
        if not has_costs and not recognise.may_be_paid(provider, method, destination.path):
            return None
    except Exception as error:  # noqa: BLE001 - logged and reported
        lost(Route(library, destination, None, watchers, method), error)
        return None
    route = Route(library, destination, provider, watchers, method)
    # One request can pass several hooks: a watched client's and a tally's, or httpx's and then aiohttp's.
    if (before := previous.get()) and (outer := before.tap()) and outer.is_sending(route):
        outer.join(watchers)
        return None
    return route


def start(route: Route, request: Request, *, may_change: bool = True) -> "Tap | None":
    """The tap for a request, once every budget admits it. Raises `BudgetExceeded` if it must not be sent.

    `may_change` is False where the HTTP library could not send another body, or hide part of the response.
    """
    if (tap := _tap(route, request, may_change)) is None or not tap.is_capped:
        return tap.opened() if tap else None
    try:
        waiting.admit(tap.flight, tap.reserve, _POLL_SECONDS)
    except BudgetExceeded:
        tap.refused()
        raise
    return tap.opened()


async def astart(route: Route, request: Request, *, may_change: bool = True) -> "Tap | None":
    """`start` for async code."""
    if (tap := _tap(route, request, may_change)) is None or not tap.is_capped:
        return tap.opened() if tap else None
    try:
        await waiting.aadmit(tap.flight, tap.reserve, _POLL_SECONDS)
    except BudgetExceeded:
        tap.refused()
        raise
    return tap.opened()


def begun(route: Route, request: Request) -> "Tap | None":
    """The tap for work that the provider has begun by itself, so that no budget can stop it. It holds what it can."""
    if tap := _tap(route, request, may_change=False):
        tap.reserve(None)
    return tap.opened() if tap else None


def check(route: Route, request: Request) -> None:
    """Raise `BudgetExceeded` if a budget would not admit this request now. Nothing is held or reported."""
    if tap := _tap(route, request, may_change=False):
        tap.check()


def lost(route: Route, error: Exception) -> None:
    """Report that truemeter failed on a request, which is sent all the same."""
    log.error("truemeter cannot watch this request", exc_info=error)
    if route.method == "POST":
        unseen = Unseen(
            route.target.where, f"truemeter failed on it ({type(error).__name__})", "report the logged error"
        )
        reporting.report_fault(unseen, route.watchers)


def _tap(route: Route, request: Request, may_change: bool) -> "Tap | None":
    try:
        endpoint = recognise.recognise(route.provider, route.method, route.target, request)
        costs = [each.costs for each in route.watchers]
        endpoint = recognise.at_stated_cost(endpoint, route.method, route.target, *costs)
        return Tap(route, endpoint, request, may_change) if endpoint and endpoint.stated_cost != 0 else None
    except Exception as error:  # noqa: BLE001 - logged and reported
        lost(route, error)
        return None


def _current() -> object:
    return (delivery.running_loop() and asyncio.current_task()) or threading.get_ident()


class Tap:
    def __init__(self, route: Route, endpoint: recognise.Endpoint, request: Request, may_change: bool) -> None:
        self._route, self._watchers, self._task = route, route.watchers, current_labels()
        by_purse = {id(each.purse): each for each in route.watchers if each.purse and endpoint.kind != "poll"}
        self._capped = list(by_purse.values())  # a run can be open twice, in a `with` and in `over`
        self._refuser: Watcher | None = None
        ask = None if may_change and all(each.include_usage for each in route.watchers) else False
        history = next((each.purse.history for each in self._capped if each.purse), None)
        self.flight = Flight(endpoint, request, ask=ask, history=history)
        self._loop = delivery.home()
        self._sender: object = None
        """The asyncio task, or else the thread, that is waiting for the response's head."""
        self._unreported = threading.Lock()  # taken once, by whoever reports, and never released
        self._finalizer: weakref.finalize[Any, Any] | None = None
        before = previous.get()
        if not self._task.task_id and before and not before.completed and self._repeats(before):
            self._task = self._task._replace(task_id=before.task_id)
        self._mark = _Previous(self, self._task.task_id or self.flight.id)

    @property
    def is_capped(self) -> bool:
        return bool(self._capped)

    def reserve(self, own: Collection[str] | None) -> Refusal | None:
        """Hold money in every enclosing tally that has a budget, or in none."""
        faults: dict[Watcher, Exception] = {}
        for watcher in self._capped:
            try:
                refusal = watcher.purse and watcher.purse.reserve(self.flight, watcher.rates, own)
            except Exception as fault:  # noqa: BLE001 - logged and reported, unless the request is not sent
                refusal, faults[watcher] = None, fault
            if refusal:
                self._refuser = watcher
                self._release()
                return refusal
        for watcher, error in faults.items():  # its cap did not hold, which the tally must show
            lost(self._route._replace(watchers=[watcher]), error)
        return None

    def check(self) -> None:
        """Raise `BudgetExceeded` unless every budget admits the request at once. Nothing stays held."""
        if refusal := self.reserve(None):
            self.refused()
            raise refusal.error
        self._release()

    def refused(self) -> None:
        """Mark the tally that refused, and the tallies inside it."""
        for watcher in self._watchers:
            if watcher.on_refusal:
                watcher.on_refusal()
            if watcher is self._refuser:
                return

    def _release(self) -> None:
        for watcher in self._capped:
            if watcher.purse:
                watcher.purse.release(self.flight)

    def opened(self) -> "Tap":
        previous.set(self._mark)
        for watcher in self._watchers:
            if watcher.on_open and self.flight.endpoint.kind != "poll":
                with safely("count a call in flight"):
                    watcher.on_open(self.flight, partial(self._so_far, watcher))
        return self

    def _repeats(self, before: _Previous) -> bool:
        if (is_retry := self.flight.request.says_retry()) is not None:
            return is_retry
        return before.failed is not None and before.failed == self._fingerprint()

    def _fingerprint(self) -> int:
        """The same request again, after this one has failed, is taken for a retry."""
        labels = reporting.labelled(self._task, self._watchers)
        return hash((self._route.target, self.flight.request.fingerprint(), labels.tenant, labels.application))

    def is_sending(self, route: Route) -> bool:
        """Whether a hook further in now sees this same request, and not a like one from another task.

        A second library, such as aiohttp as httpx's transport, may send it from a task of its own.
        """
        if self._sender is None or route.target != self._route.target:
            return False
        return route.library != self._route.library or self._sender == _current()

    def join(self, watchers: Sequence[Watcher]) -> None:
        """Report to an inner client's watchers too. An SDK's tenant wins over that of the HTTP client that it uses."""
        self._watchers = [*(watcher for watcher in self._watchers if watcher not in watchers), *watchers]

    def __enter__(self) -> None:
        self._sender = _current()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sender = None
        if error is not None:
            self.finish(error)

    async def __aenter__(self) -> None:
        self._sender = _current()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sender = None
        if error is not None:
            await self.afinish(error)

    def objects(self, status: int, error: bytes) -> bool:
        """Whether the server objects to being asked for the usage. The caller's own request is then to be sent."""
        try:
            return self.flight.objects(status, error)
        except Exception as fault:  # noqa: BLE001 - logged and reported
            self._give_up(fault)
            return False

    def head(self, status: int, headers: Headers) -> bool:
        """Take the response's head. Returns whether its body is wanted."""
        try:
            return self.flight.head(status, headers)
        except Exception as fault:  # noqa: BLE001 - logged and reported
            self._give_up(fault)
            return self.flight.hider is not None

    def feed(self, chunk: bytes) -> bytes:
        """Take a decompressed chunk of the body, and return what the caller is to see. That can be nothing."""
        try:
            return self.flight.feed(chunk)
        except Exception as fault:  # noqa: BLE001 - logged and reported
            self._give_up(fault)
            return chunk

    def flush(self) -> bytes:
        """The rest of what the caller is to see, at the end of the body."""
        return self.flight.flush()

    def _give_up(self, fault: Exception) -> None:
        if self._unreported.acquire(blocking=False):
            self._lose(fault)

    def _lose(self, fault: Exception) -> None:
        lost(self._route._replace(watchers=self._watchers), fault)
        for watcher in self._watchers:
            if watcher.on_end:
                watcher.on_end(self.flight, None)
        self.flight.has_ended = True

    def finish_with(self, owner: object) -> None:
        """Report the attempt when `owner` is collected or Python exits, if nothing else has by then."""
        self._finalizer = weakref.finalize(owner, self._dropped, os.getpid())

    def _dropped(self, process: int) -> None:
        if os.getpid() == process:  # a forked child must not report its parent's stream
            self.finish("cancelled")

    def finish(self, ended: BaseException | Outcome) -> None:
        for pending in self._report(ended):
            delivery.hand_off(pending, self._loop)

    async def afinish(self, ended: BaseException | Outcome) -> None:
        if isinstance(ended, GeneratorExit):  # a coroutine that is being collected cannot wait
            self.finish(ended)
        elif pending := self._report(ended):
            await delivery.wait_for(pending)

    def _report(self, ended: BaseException | Outcome) -> list[Awaitable[Any]]:
        """Tell each watcher, before anything is awaited. Returns what the async callbacks have still to do."""
        if not self._unreported.acquire(blocking=False):
            return []
        if self._finalizer:
            self._finalizer.detach()
        interrupt: BaseException | None = None
        try:
            try:
                attempts = self._attempts(ended, self._watchers)
            except KeyboardInterrupt as error:  # the call is paid for, so Ctrl-C waits until it is reported
                attempts, interrupt = self._attempts(ended, self._watchers), error
        except Exception as fault:  # noqa: BLE001 - logged and reported
            self._lose(fault)
            return []
        if attempts[0].outcome == "completed":
            self._mark.completed = True
        elif attempts[0].outcome != "cancelled":
            self._mark.failed = self._fingerprint()
        if attempts[0].is_poll and not self.flight.settles_a_job(attempts[0]):
            return []
        told = reporting.tell(self._watchers, attempts, self.flight)
        self.flight.has_ended = True
        if interrupt := interrupt or told.interrupt:
            for each in told.pending:
                delivery.hand_off(each, self._loop)
            raise interrupt
        return told.pending

    def _so_far(self, watcher: Watcher) -> Attempt:
        """The attempt as it would be if it ended now."""
        return self._attempts("cancelled", [watcher])[0]

    def _attempts(self, ended: BaseException | Outcome, watchers: Sequence[Watcher]) -> list[Attempt]:
        """The attempt for each watcher, with a bill at that watcher's rates."""
        end, labels = self.flight.end(ended), reporting.labelled(self._task, self._watchers)
        by_rates: dict[int, Attempt] = {}
        for watcher in watchers:
            if id(watcher.rates) not in by_rates:
                by_rates[id(watcher.rates)] = self.flight.attempt(end, labels, watcher.rates)
        return [by_rates[id(watcher.rates)] for watcher in watchers]
