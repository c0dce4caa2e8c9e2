"""Marks the connections that a hooked library opens, so that `unread/` does not take them for unseen work.

The mark is a context variable, and so reaches the tasks in which a library resolves names and connects.
"""

import traceback
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from truemeter.wrappers.watchers import listening

_marked: ContextVar["Connecting | None"] = ContextVar("truemeter.hooked", default=None)


class Connecting:
    """A block whose connections are accounted for. A task that outlives the block loses the mark."""

    __slots__ = ("_outer", "is_open")

    def __enter__(self) -> None:
        self._outer, self.is_open = _marked.get(), True
        _marked.set(self)

    def __exit__(self, *_: object) -> None:
        self.is_open = False
        if _marked.get() is self:  # a coroutine that is collected leaves its blocks in another context
            _marked.set(self._outer)


def is_connecting() -> bool:
    return (mark := _marked.get()) is not None and mark.is_open


def is_in_a_hooked_function() -> bool:
    """Whether websockets' sync `connect` is running. Programs import that function by name, so no hook can mark it."""
    return any(frame.f_globals.get("__name__") == "websockets.sync.client" for frame, _ in traceback.walk_stack(None))


async def awaited(connect: Awaitable[Any]) -> Any:
    with Connecting():
        return await connect


def acall(connect: Callable[[], Any]) -> Any:
    """Call a coroutine function that connects. While nobody listens, the library's own coroutine is returned."""

    async def marked() -> Any:
        return await awaited(connect())

    return marked() if listening() else connect()


def around(method: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    """A hook for a method that connects."""
    with Connecting():
        return method(*args, **options)


def around_async(method: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    return acall(partial(method, *args, **options))
