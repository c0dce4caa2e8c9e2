"""Lets a worker process use its parent's tallies.

The worker reads and prices its own calls. Its copy of each tally only passes the steps on to the parent, over a local
socket: hold this much, this call is open, this call has ended. So one budget covers all the processes, and a worker
that is killed leaves its open calls as ranges. Prompts and answers are never passed.
"""

import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, Listener
from typing import Any, NamedTuple

from truemeter._base.money import ZERO
from truemeter.adapter.registry import layers, providers
from truemeter.attempt import Attempt, new_id
from truemeter.life.admission import Refusal
from truemeter.life.flight import Claim, Rates
from truemeter.life.history import History, Sizes
from truemeter.life.quiet import log, safely
from truemeter.life.recognise import Costs, Provider
from truemeter.pricing.ceiling import Ceiling
from truemeter.wrappers import inside, reporting
from truemeter.wrappers.watchers import Watcher


class _FarClaim(NamedTuple):
    """A worker's request, as its parent's budget sees it."""

    id: str
    is_named: bool
    kind: object = None
    sizes: Sizes = Sizes(0, 0, 0)
    top: Ceiling | None = None
    """None if the worker failed to work it out. The call must still be counted."""
    usual: Decimal = ZERO
    unread_since: float | None = None

    @classmethod
    def of(cls, claim: Claim, rates: Rates) -> "_FarClaim":
        with safely("bound a call"):
            top = replace(claim.ceiling(rates), order=None)
            return cls(claim.id, claim.is_named, claim.kind, claim.sizes, top, claim.usual_cost(rates))
        return cls(claim.id, claim.is_named)

    def ceiling(self, rates: Rates) -> Ceiling:
        if self.top is None:
            raise RuntimeError("a worker process could not bound its request")
        return self.top

    def usual_cost(self, rates: Rates) -> Decimal:
        return self.usual


class _Loan:
    """One tally, lent to workers. `block` is set where the loan lasts only while that block is open."""

    def __init__(self, watcher: Watcher, block: inside.Opened | None) -> None:
        self.watcher, self._block = watcher, weakref.ref(block) if block else None

    @property
    def has_ended(self) -> bool:
        return self._block is not None and self._block() not in inside.still_open


class Parent:
    """Answers the workers of this process. A loan lasts for as long as somebody here holds it."""

    def __init__(self) -> None:
        self._key = os.urandom(32)
        # On Linux a socket needs no file, and so no temporary folder, whose path can be too long for one.
        address = f"\0truemeter-{new_id()}" if sys.platform == "linux" else None
        self._listener = Listener(address, backlog=128, authkey=self._key)
        self._loans: weakref.WeakValueDictionary[str, _Loan] = weakref.WeakValueDictionary()
        self._is_serving = threading.Lock()

    def lend(self, watcher: Watcher, block: inside.Opened | None) -> tuple["Borrowed", object]:
        """The tally to send to a worker, and the loan, which the caller keeps until the worker is done."""
        self._loans[name := new_id()] = loan = _Loan(watcher, block)
        hosts = {
            host: _Named(getattr(each.adapter, "name", None), each.region, getattr(each.via, "name", None))
            for host, each in watcher.hosts.items()
        }
        # The rates are pickled here, since a failure in the pool's own pickling would fail the job.
        options = pickle.dumps(watcher.rates), watcher.include_usage, watcher.costs, watcher.purse is not None
        return Borrowed(self._listener.address, self._key, name, hosts, *options), loan

    def serve(self) -> None:
        if self._is_serving.acquire(blocking=False):
            _in_the_background(self._accept)

    def _accept(self) -> None:
        with suppress(OSError):  # Python is exiting, and has closed the socket
            while True:
                with suppress(AuthenticationError, EOFError, ConnectionError):
                    _in_the_background(partial(self._answer, self._listener.accept()))

    def _answer(self, worker: Connection) -> None:
        with worker, suppress(EOFError, OSError):
            unfinished: dict[tuple[str, str], _Unfinished] = {}
            try:
                while True:
                    name, step, claim, detail = worker.recv()
                    answer: object = RuntimeError("the process that opened this tally failed on the call")
                    with safely("count a worker's call"):
                        answer = self._take(unfinished, name, step, claim, detail)
                    worker.send(answer)
            finally:
                for loan, claim, so_far in unfinished.values():  # the worker has died
                    if loan.watcher.on_end:
                        loan.watcher.on_end(claim, so_far)

    def _take(
        self, unfinished: dict[tuple[str, str], "_Unfinished"], name: str, step: str, claim: Any, detail: Any
    ) -> Refusal | None:
        key = name, claim.id if claim else ""
        loan = unfinished[key].loan if key in unfinished else self._loans.get(name)
        if loan is None or (loan.has_ended and key not in unfinished):
            return None
        watcher = loan.watcher
        if step == "reserve" and watcher.purse:
            if refusal := watcher.purse.reserve(claim, watcher.rates, detail):
                return refusal
            unfinished[key] = _Unfinished(loan, claim, None)
        elif step == "refused" and watcher.on_refusal:
            watcher.on_refusal()
        elif step == "open" and watcher.on_open:
            unfinished[key] = _Unfinished(loan, claim, detail)
            watcher.on_open(claim, lambda: detail)
        elif step == "end":
            unfinished.pop(key, None)
            if detail is not None:
                reporting.tell([watcher], [detail], claim)
            elif watcher.on_end:
                watcher.on_end(claim, None)
        return None


class _Unfinished(NamedTuple):
    loan: _Loan
    claim: _FarClaim
    so_far: Attempt | None


def _in_the_background(work: Callable[[], None]) -> None:
    with inside.within(()):
        threading.Thread(target=work, name="truemeter-workers", daemon=True).start()


class _Named(NamedTuple):
    """A `Provider` by its names, since adapters cannot be pickled."""

    adapter: str | None
    region: str | None
    via: str | None


class Borrowed(NamedTuple):
    """A parent's tally, in the form in which it is pickled."""

    address: Any
    key: bytes
    name: str
    hosts: dict[tuple[str, int | None], _Named]
    rates: bytes
    include_usage: bool
    costs: Costs
    has_budget: bool

    def watcher(self) -> Watcher:
        """The worker's copy. A host whose adapter only the parent has registered is unknown here."""
        hosts = {
            host: Provider(providers.get(adapter) if adapter else None, region, layers.get(via) if via else None)
            for host, (adapter, region, via) in self.hosts.items()
            if adapter is None or providers.get(adapter)
        }
        far = _FarTally(self)
        watcher = Watcher(None, hosts, rates=far.rates, costs=self.costs, on_end=far.on_end, warned=None)
        watcher.include_usage, watcher.purse = self.include_usage, far if self.has_budget else None
        watcher.on_open, watcher.on_refusal = far.on_open, partial(far.ask, "refused", None, None)
        return watcher


_lock = threading.RLock()
_connections: dict[tuple[int, Any], Connection] = {}
"""This process's connection to each parent. The process's id is in the key, since a fork must not share one."""


class _FarTally:
    def __init__(self, borrowed: Borrowed) -> None:
        self._borrowed, self.history = borrowed, History()
        self.rates: Rates = pickle.loads(borrowed.rates)

    def reserve(self, claim: Claim, rates: Rates, own: Collection[str] | None) -> Refusal | None:
        return self.ask("reserve", claim, own)

    def release(self, claim: Claim) -> None:
        self.ask("end", claim, None)

    def on_open(self, claim: Claim, so_far: Callable[[], Attempt]) -> None:
        self.ask("open", claim, so_far())

    def on_end(self, claim: Claim | None, attempt: Attempt | None) -> None:
        self.ask("end", claim, attempt)

    def ask(self, step: str, claim: Claim | None, detail: object) -> Refusal | None:
        address, key, name, *_ = self._borrowed
        message = name, step, claim and _FarClaim.of(claim, self.rates), detail
        try:
            with _lock:
                if (parent := _connections.get((os.getpid(), address))) is None:
                    parent = _connections[os.getpid(), address] = Client(address, authkey=key)
                parent.send(message)
                answer: Refusal | Exception | None = parent.recv()
        except (OSError, EOFError):
            log.debug("the process that opened this tally has ended")
            return None
        if isinstance(answer, Exception):
            raise answer
        return answer
