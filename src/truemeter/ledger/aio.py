"""The ledger's calls, for async code."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from truemeter.ledger.ledger import Ledger

P = ParamSpec("P")
T = TypeVar("T")


class AsyncLedger:
    """Runs each call in a worker thread, so that the event loop does not wait for the disk or the network."""

    def __init__(self, ledger: "Ledger") -> None:
        self.set_budget, self.balance = _threaded(ledger.set_budget), _threaded(ledger.balance)
        self.reserve, self.release = _threaded(ledger.reserve), _threaded(ledger.release)
        self.settle, self.record = _threaded(ledger.settle), _threaded(ledger.record)
        self.resolve, self.unresolved = _threaded(ledger.resolve), _threaded(ledger.unresolved)
        self.adjust, self.reverse = _threaded(ledger.adjust), _threaded(ledger.reverse)
        self.explain, self.totals = _threaded(ledger.explain), _threaded(ledger.totals)


def _threaded(call: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    async def run(*args: P.args, **options: P.kwargs) -> T:
        if not threading.main_thread().is_alive():  # at exit, when no worker will start
            return call(*args, **options)
        # Shielded, so that a cancelled request still books what it cost.
        return await asyncio.shield(asyncio.to_thread(call, *args, **options))

    return run
