"""Takes the open blocks into threads and thread pools, which inherit no context. `inside.py` has the rule."""

from collections.abc import Callable
from types import MethodType
from typing import Any

from truemeter.life.quiet import safely
from truemeter.wrappers import inside
from truemeter.wrappers.hooks import Hook, Library


def _start(start: Callable[..., None], _: object, thread: Any, /, *args: Any, **options: Any) -> None:
    with safely("follow the work into a thread"):
        if (blocks := inside.borrowed()) and thread.ident is None:
            _run_inside(thread, blocks)
    return start(*args, **options)


def _run_inside(thread: Any, blocks: inside.Entries) -> None:
    run, had_its_own = thread.run, "run" in vars(thread)
    bound = inside.bound(run, blocks)

    def run_inside(_: object) -> Any:
        if vars(thread).get("run") is method:  # left there, it would keep the thread and the blocks alive
            vars(thread).update(run=run) if had_its_own else vars(thread).pop("run")
        return bound()

    # It must be a method, as `run` is: Sentry takes its function out, and calls that with the thread.
    thread.run = method = MethodType(run_inside, thread)


def submit(send: Callable[..., Any], _: object, pool: object, /, *args: Any, **options: Any) -> Any:
    """For a method whose first argument is a job. A pool's threads serve many callers, so the blocks go with the job.

    A job from outside every block is bound too, or it would run in the blocks that its thread has borrowed.
    """
    with safely("follow a job into a pool"):
        blocks = inside.entries()
        if (blocks or inside.still_open) and type(pool).__name__ != "InterpreterPoolExecutor":  # which pickles its jobs
            if args:
                args = (inside.bound(args[0], blocks), *args[1:])
            elif name := next((name for name in ("func", "fn") if name in options), None):
                options[name] = inside.bound(options[name], blocks)
    return send(*args, **options)


HOOKS = (
    Hook("threading", "Thread.start", _start),
    Hook("concurrent.futures.thread", "ThreadPoolExecutor.submit", submit),
    Hook("concurrent.futures", "Future.add_done_callback", submit),
    *(
        Hook("multiprocessing.pool", f"ThreadPool.{method}", submit)
        for method in ("apply_async", "_map_async", "imap", "imap_unordered")
    ),
)
LIBRARIES = (Library(HOOKS),)
