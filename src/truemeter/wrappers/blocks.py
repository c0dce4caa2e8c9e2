"""What `task` and `tally` share: the ways to open one, with `with`, `async with`, a decorator, `start` or `over`."""

import inspect
import sys
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from types import FrameType
from typing import Any, Generic, Self, TypeVar, cast, overload

from truemeter.errors import InvalidInput
from truemeter.life.quiet import safely
from truemeter.wrappers import hooks, inside, yields
from truemeter.wrappers.inside import Entry, Function, Opened, Stack, Value

Shown = TypeVar("Shown")
Item = TypeVar("Item")

_started: dict[int, object] = {}
"""A started block lasts until `stop`, although its caller may keep no reference to it."""


class Block(Generic[Value, Shown]):
    """A subclass names its `_kind` and its `_stack`, and says in `_opened` what it puts there."""

    _kind: str
    _stack: Stack[Value]

    def __init__(self) -> None:
        self._entered: list[AbstractContextManager[Shown]] = []

    def _opened(self) -> AbstractContextManager[tuple[Value, Shown]]:
        """A context manager for the block's life. It gives the value for the stack, and what `as` binds."""
        raise NotImplementedError

    def _for_each_call(self) -> "Block[Value, Shown]":
        """The block to open for one call of a decorated function."""
        return self

    def _for_later(self) -> "Block[Value, Shown]":
        """The block to open when a generator's first item is asked for, which can be somewhere else."""
        return self

    def __enter__(self) -> Shown:
        self._refuse_a_yield(sys._getframe())
        return self._enter(self._applied())

    def __exit__(self, *error: Any) -> None:
        _started.pop(id(self), None)
        self._entered.pop().__exit__(*error)

    async def __aenter__(self) -> Shown:
        self._refuse_a_yield(sys._getframe())
        return self._enter(self._applied())

    async def __aexit__(self, *error: Any) -> None:
        self.__exit__(*error)

    def start(self) -> Self:
        """Open the block until `stop`, where a `with` does not fit. In IPython or Jupyter, it covers later cells."""
        self._refuse_a_yield(sys._getframe())
        ipython = sys.modules.get("IPython")
        in_notebook = ipython is not None and ipython.get_ipython() is not None
        self._enter(self._in_every_cell() if in_notebook else self._applied(borrowed=True))
        _started[id(self)] = self
        return self

    def stop(self) -> None:
        """End what `start` began, from any cell or thread. Stopping again does nothing."""
        if self._entered:
            self.__exit__(None, None, None)

    def __call__(self, function: Function) -> Function:
        """As a decorator, it opens the block around each call of a function, sync or async."""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            name = f"tm.{self._kind}"
            raise InvalidInput(f"{name} cannot decorate a generator function: use {name}(...).over(generator())")

        def call(*args: Any, **options: Any) -> Any:
            with self._for_each_call()._applied():
                return function(*args, **options)

        async def async_call(*args: Any, **options: Any) -> Any:
            with self._for_each_call()._applied():
                return await function(*args, **options)

        return cast(Function, wraps(function)(async_call if inspect.iscoroutinefunction(function) else call))

    @overload
    def over(self, items: AsyncIterable[Item]) -> AsyncIterator[Item]: ...
    @overload
    def over(self, items: Iterable[Item]) -> Iterator[Item]: ...
    def over(self, items: Any) -> Any:
        """The same items, with this block in force while each is made, whichever thread or task asks for it."""
        block = self._for_later()
        return block._async_steps(aiter(items)) if isinstance(items, AsyncIterable) else block._steps(iter(items))

    def _refuse_a_yield(self, entering: FrameType) -> None:
        leaks = False
        with safely("check that a block spans no yield"):
            leaks = yields.can_leak(entering)
        if leaks:
            name = f"tm.{self._kind}(...)"
            raise InvalidInput(
                f"`with {name}` cannot span a yield, since it would take in other callers' requests. "
                f"Move the yield out of the block, or wrap the whole generator: {name}.over(generator()). "
                "In FastAPI, a dependency that opens it must be `async def`"
            )

    def _enter(self, applied: AbstractContextManager[Shown]) -> Shown:
        if self._entered:
            raise InvalidInput(f"this {self._kind} is open already: call tm.{self._kind}(...) for each use")
        shown = applied.__enter__()
        self._entered.append(applied)
        return shown

    @contextmanager
    def _life(self) -> Iterator[tuple[Opened, Shown]]:
        hooks.install()
        with self._opened() as (value, shown):
            inside.still_open.add(block := Opened(self._stack, value))
            try:
                yield block, shown
            finally:
                inside.still_open.discard(block)

    @contextmanager
    def _applied(self, *, borrowed: bool = False) -> Iterator[Shown]:
        with self._life() as (block, shown), _entering(Entry(block, borrowed)):
            yield shown

    @contextmanager
    def _in_every_cell(self) -> Iterator[Shown]:
        with self._life() as (block, shown):
            inside.notebook.insert(0, Entry(block, borrowed=True))
            try:
                yield shown
            finally:
                inside.notebook[:] = [entry for entry in inside.notebook if entry.block is not block]

    def _steps(self, items: Iterator[Item]) -> Iterator[Item]:
        with self._life() as (block, _):
            try:
                while True:
                    with _entering(Entry(block)):
                        try:
                            item = next(items)
                        except StopIteration:
                            return
                    yield item
            finally:
                if hasattr(items, "close"):
                    with _entering(Entry(block)):
                        items.close()

    async def _async_steps(self, items: AsyncIterator[Item]) -> AsyncIterator[Item]:
        with self._life() as (block, _):
            try:
                while True:
                    with _entering(Entry(block)):
                        try:
                            item = await anext(items)
                        except StopAsyncIteration:
                            return
                    yield item
            finally:
                if hasattr(items, "aclose"):
                    with _entering(Entry(block)):
                        await items.aclose()


@contextmanager
def _entering(entry: Entry) -> Iterator[None]:
    """It takes out its own entry and resets no token, so blocks can end in any order, and in another context."""
    inside.current.set((entry, *inside.entries()))
    try:
        yield
    finally:
        inside.current.set(tuple(other for other in inside.current.get() if other is not entry))
