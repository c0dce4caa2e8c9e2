"""Takes the open blocks into the worker processes of `multiprocessing` and `ProcessPoolExecutor`, forked or spawned.

A pool's job takes its blocks along, as it does into a thread. A bare process has its tallies only while they are open.
`remote.py` is how a worker reaches them.
"""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from truemeter.life.flight import Labels
from truemeter.life.quiet import safely
from truemeter.unseen import Unseen
from truemeter.wrappers import hooks, inside
from truemeter.wrappers.hooks import Hook, Library
from truemeter.wrappers.reporting import report_fault
from truemeter.wrappers.tasks import current_labels, tasks
from truemeter.wrappers.watchers import Watcher, everywhere, tallies

if TYPE_CHECKING:
    from truemeter.wrappers.remote import Borrowed, Parent

_is_starting = ContextVar("truemeter.processes.starting", default=False)
_parents: dict[int, "Parent"] = {}
_lenders: set[int] = set()
"""The processes that have started a worker inside a block. Their later jobs must each say whose they are."""


class _Job(NamedTuple):
    """A function, with the blocks to run it in. It is pickled in place of the function."""

    function: Callable[..., Any]
    labels: Labels
    tallies: tuple["Borrowed", ...]

    def __call__(self, *args: Any, **options: Any) -> Any:
        blocks: list[inside.Opened] = []
        with safely("count this worker's calls"):
            hooks.install()
            blocks += [inside.Opened(tasks, self.labels)]
            blocks += [inside.Opened(tallies, each.watcher()) for each in self.tallies]
        inside.still_open.update(blocks)
        try:
            with inside.within(tuple(map(inside.Entry, blocks))):
                return self.function(*args, **options)
        finally:
            inside.still_open.difference_update(blocks)


def _packed(function: Callable[..., Any], blocks: inside.Entries) -> tuple[_Job, list[object]]:
    """The job, and the loans that must be kept until it has ended."""
    wanted: list[tuple[Watcher, inside.Opened | None]] = [
        (entry.block.value, entry.block if entry.borrowed else None) for entry in blocks if entry.block.stack is tallies
    ]
    wanted += [(watcher, None) for watcher in everywhere if watcher.on_end]
    try:
        lent = [_parent().lend(*each) for each in wanted]
    except Exception as error:
        lost = Unseen("worker processes", f"truemeter cannot reach them ({error!r})", "mend the logged error")
        report_fault(lost, [watcher for watcher, _ in wanted])
        raise
    _lenders.add(os.getpid())
    return _Job(function, current_labels(), tuple(borrowed for borrowed, _ in lent)), [loan for _, loan in lent]


def _parent() -> "Parent":
    from truemeter.wrappers.remote import Parent

    return _parents.get(os.getpid()) or _parents.setdefault(os.getpid(), Parent())


def _is_watched() -> bool:
    return bool(inside.entries()) or any(watcher.on_end for watcher in everywhere)


@contextmanager
def _starting() -> Iterator[None]:
    """The parent's thread starts only after a pool has forked all its workers, since forking beside one is unsafe."""
    token = _is_starting.set(True)
    try:
        yield
    finally:
        _is_starting.reset(token)
        if not _is_starting.get() and (parent := _parents.get(os.getpid())):
            with safely("listen to its workers"):
                parent.serve()


def _start(start: Callable[..., None], _: object, process: Any, /, *args: Any, **options: Any) -> None:
    loans, own_run = None, vars(process).get("run")
    with safely("follow the work into a process"):
        if _is_watched():
            job, loans = _packed(own_run or partial(type(process).run, process), inside.borrowed())
            vars(process)["run"] = job
            # A borrowed loan lasts no longer than its block, but the process object can be dropped before then.
            for holder in [entry.block for entry in inside.entries()] or [process]:
                weakref.finalize(holder, _keep, loans)
    try:
        with _starting(), inside.within(()):
            return start(*args, **options)
    finally:
        if loans is not None:
            vars(process).update(run=own_run) if own_run else vars(process).pop("run")


def _submit(submit: Callable[..., Any], _: object, pool: object, /, *args: Any, **options: Any) -> Any:
    loans: list[object] = []
    with safely("follow a job into a process pool"):
        if (_is_watched() or os.getpid() in _lenders) and not _is_a_thread_pool(pool):
            if args:
                job, loans = _packed(args[0], inside.entries())
                args = (job, *args[1:])
            elif name := next((name for name in ("func", "fn") if name in options), None):
                options[name], loans = _packed(options[name], inside.entries())
    with _starting():
        result = submit(*args, **options)
    if loans:
        weakref.finalize(result, _keep, loans)  # the pool holds the result until the job has ended
    return result


def _keep(_: object) -> None:
    """Does nothing. It is a finalizer, whose argument is kept for as long as the finalizer's object lives."""


def _is_a_thread_pool(pool: object) -> bool:
    """`ThreadPool` inherits the methods of `Pool`, and `threads.py` has already bound its jobs."""
    return any(base.__name__ == "ThreadPool" for base in type(pool).__mro__)


def _make_pool(make: Callable[..., None], _: object, __: object, /, *args: Any, **options: Any) -> None:
    with _starting():
        return make(*args, **options)


def _forget_the_parents_run() -> None:
    """A forked worker reaches `truemeter run`'s tally through its job. Its own copy would count each call again."""
    if _is_starting.get():
        everywhere[:] = [watcher for watcher in everywhere if not watcher.on_end]
        _is_starting.set(False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_run)

HOOKS = (
    Hook("multiprocessing.process", "BaseProcess.start", _start),
    *(
        Hook(module, "ProcessPoolExecutor.submit", _submit)
        for module in ("concurrent.futures.process", "joblib.externals.loky.process_executor")
    ),
    Hook("multiprocessing.pool", "Pool.__init__", _make_pool),
    *(
        Hook("multiprocessing.pool", f"Pool.{method}", _submit)
        for method in ("apply_async", "_map_async", "imap", "imap_unordered")
    ),
)
LIBRARIES = (Library(HOOKS),)
