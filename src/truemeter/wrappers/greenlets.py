"""Takes the open blocks into gevent's and eventlet's greenlets, which start with an empty context."""

from collections.abc import Callable
from contextvars import Context
from typing import Any

from truemeter.life.quiet import safely
from truemeter.wrappers import inside, threads
from truemeter.wrappers.hooks import Hook, Library, Versions


def _inherit(greenlet: Any) -> None:
    """Give a greenlet that has not started the blocks of the code that starts it, and nothing else of its context."""
    with safely("follow the work into a greenlet"):
        context = greenlet.gr_context
        if (blocks := inside.entries()) and (context is None or inside.current not in context):
            greenlet.gr_context = context = Context() if context is None else context.copy()
            context.run(inside.current.set, blocks)


def _gevent_imported(module: Any) -> None:
    module.Greenlet.add_spawn_callback(_inherit)  # the class is compiled, and takes no wrapper


def _green_thread(init: Callable[..., None], _: object, thread: object, /, *args: Any, **options: Any) -> None:
    init(*args, **options)
    _inherit(thread)


def _spawn_n(spawn: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    """eventlet's `spawn_n` makes a plain greenlet, and returns it with the timer that will start it."""
    spawned = spawn(*args, **options)
    with safely("follow the work into a greenlet"):
        _inherit(spawned[1])
    return spawned


LIBRARIES = (
    Library(
        [Hook("gevent.threadpool", "ThreadPool.spawn", threads.submit)],
        Versions("gevent", "23.9"),
        _gevent_imported,
    ),
    Library(
        [
            Hook("eventlet.greenthread", "GreenThread.__init__", _green_thread),
            Hook("eventlet.greenthread", "_spawn_n", _spawn_n),
            Hook("eventlet.tpool", "execute", threads.submit),
        ],
        Versions("eventlet", "0.35", "1"),
    ),
)
