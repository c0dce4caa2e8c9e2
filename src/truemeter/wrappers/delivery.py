"""Runs what async callbacks have still to do, so that neither a cancellation nor the loop's end loses an attempt."""

import asyncio
import sys
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from truemeter.life.quiet import log

GRACE_SECONDS = 5
"""How long a callback may go on after the program has asked all of its tasks to stop."""

_started: set["asyncio.Task[Any] | None"] = set()  # a loop holds a waiting task only weakly

running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop


class _Callback(asyncio.Task[None]):
    """A task that puts off a cancellation from outside, such as that of `asyncio.run` at its end or at Ctrl-C."""

    def cancel(self, msg: Any = None) -> bool:
        loop = self.get_loop()
        # A timeout inside the callback cancels it from a timer, when no other task is running. That is not put off.
        if self.done() or loop.is_closed() or (loop.is_running() and asyncio.current_task(loop) in (None, self)):
            return super().cancel(msg)
        loop.call_later(GRACE_SECONDS, super().cancel, msg)
        return False


class _Job:
    """An awaitable that is run exactly once: on a loop, or by itself if that loop closes before it starts."""

    def __init__(self, pending: Awaitable[Any], run: Callable[[Awaitable[Any]], None]) -> None:
        self._pending = pending
        self._rescue = weakref.finalize(self, _run_alone, run, pending)

    def start(self, loop: asyncio.AbstractEventLoop) -> "asyncio.Task[None]":
        task = _Callback(self._run(), loop=loop)
        task._log_destroy_pending = False  # type: ignore[attr-defined]
        return task

    async def _run(self) -> None:
        if self._rescue.detach():
            _started.add(task := asyncio.current_task())
            try:
                await _logged(self._pending)
            finally:
                _started.discard(task)

    def start_in_trio(self) -> Any:
        """Run it as a system task, which no caller's cancel scope reaches. Returns the event that is set at its end."""
        trio = sys.modules["trio"]
        done, shield = trio.Event(), trio.CancelScope(shield=True)

        async def run() -> None:
            with shield:
                if self._rescue.detach():
                    await _logged(self._pending)
            done.set()

        async def supervise() -> None:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(run)
                try:
                    await done.wait()
                finally:  # Trio cancels its system tasks when the program ends
                    shield.deadline = trio.current_time() + GRACE_SECONDS

        with suppress(RuntimeError):  # the run is ending, so the job runs by itself
            trio.lowlevel.spawn_system_task(supervise, context=copy_context())
            return done
        done.set()
        return done


def home() -> Any:
    """Where this code's async callbacks belong: the running asyncio loop, or the token of Trio's run, or None."""
    if (loop := running_loop()) is not None or (trio := sys.modules.get("trio")) is None:
        return loop
    try:
        return trio.lowlevel.current_trio_token()
    except (RuntimeError, AttributeError):  # Trio is not running in this thread, or is still being imported
        return None


async def wait_for(pending: list[Awaitable[Any]]) -> None:
    """Wait for the callbacks. They go on if the waiting caller is cancelled."""
    if isinstance(loop := home(), asyncio.AbstractEventLoop):
        for task in [_Job(each, _run_in_asyncio).start(loop) for each in pending]:
            await asyncio.shield(task)
    elif loop is not None:
        for done in [_Job(each, _run_in_trio).start_in_trio() for each in pending]:
            await done.wait()
    else:  # an event loop of another kind
        for each in pending:
            await _logged(each)


def hand_off(pending: Awaitable[Any], made_in: Any) -> None:
    """Run a callback from sync code. `made_in` is the `home` of the code that made the request."""
    has_stopped = isinstance(made_in, asyncio.AbstractEventLoop) and not made_in.is_running()
    if (loop := home() if made_in is None or has_stopped else made_in) is not None:
        with suppress(RuntimeError):  # the loop has just closed, so the job runs by itself
            if isinstance(loop, asyncio.AbstractEventLoop):
                loop.call_soon_threadsafe(_Job(pending, _run_in_asyncio).start, loop)
            else:
                loop.run_sync_soon(_Job(pending, _run_in_trio).start_in_trio)
    elif made_in is None:  # a sync client's call, which can wait for its callback
        _run_in_asyncio(pending)
    else:  # an async stream that is collected after its loop has stopped
        _run_alone(_run_in_asyncio, pending)


def _run_alone(run: Callable[[Awaitable[Any]], None], pending: Awaitable[Any]) -> None:
    """Run it in a new thread: the garbage collector calls this in any thread, even one that the callback needs."""
    if threading.main_thread().is_alive():
        threading.Thread(target=run, args=(pending,), daemon=False).start()
    else:  # Python is exiting, and starts no more threads
        run(pending)


def _run_in_asyncio(pending: Awaitable[Any]) -> None:
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:  # `asyncio.run` would unset the thread's loop
        runner.run(_logged(pending))


def _run_in_trio(pending: Awaitable[Any]) -> None:
    sys.modules["trio"].run(_logged, pending)


async def _logged(pending: Awaitable[Any]) -> None:
    try:
        await pending
    except Exception:  # noqa: BLE001 - logged; raising would fail or repeat a paid call
        log.exception("the on_attempt callback failed")
