"""Sends an admitted request, passes its response on while metering it, and books the attempt however it ends.

The call opens the upstream response itself, so that it can keep reading after the client has left. It knows httpx,
requests and aiohttp only by the names of their methods.
"""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    aclosing,
    closing,
    suppress,
)
from typing import Any, ParamSpec, TypeVar

from truemeter.attempt import Attempt, Outcome
from truemeter.errors import InvalidInput
from truemeter.integrations._relay import Relay
from truemeter.integrations._ticket import Ticket
from truemeter.life.quiet import log
from truemeter.pricing.ceiling import Ceiling

P = ParamSpec("P")
Response = TypeVar("Response")


class _Call:
    def __init__(self, ticket: Ticket) -> None:
        self._ticket, self._flight = ticket, ticket.flight
        self._body = self._flight.body or self._flight.request.body or b""
        self._is_body_taken = self._is_sent = self._is_left = False
        # This covers a block that is entered by hand and never left, and a process that exits in the middle of one.
        self._if_dropped = weakref.finalize(self, _book_dropped, ticket, os.getpid())

    @property
    def body(self) -> bytes:
        """What to send: the client's body, with `include_usage` set where a stream needs it."""
        self._is_body_taken = True
        return self._body

    @property
    def ceiling(self) -> Ceiling:
        """The most that the request can cost."""
        return self._ticket.ceiling

    @property
    def attempt(self) -> Attempt | None:
        """The outcome, record and bill, once the attempt has ended."""
        return self._ticket.attempt

    def _start_sending(self, request: object) -> None:
        if not callable(request):
            raise InvalidInput('send takes a function and its arguments: call.send(client.stream, "POST", url, ...)')
        if self._is_sent or self._is_left:
            raise InvalidInput("an attempt sends one request, inside its block: call gate.attempt again for a retry")
        self._is_sent = True

    def _check_readable(self) -> None:
        if self._is_left or not self._is_sent:
            raise InvalidInput("read the response after `send`, and before the attempt's block ends")

    def _as_the_client_sent_it(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments of `send`, with the client's own body in place of the one that asks for the usage."""

        def own(value: Any) -> Any:
            return self._flight.request.body if value is self._body else value

        return [own(value) for value in args], {name: own(value) for name, value in kwargs.items()}

    def _may_send_again(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        return any(value is self._body for value in (*args, *kwargs.values()))

    def _book(self, ended: BaseException | Outcome) -> Awaitable[Any] | None:
        if not self._if_dropped.detach():  # only the first ending counts
            return None
        self._flight.head_in(ended)
        return self._ticket.book(self._flight.end(ended))

    def _book_unsent(self, error: BaseException | None) -> Awaitable[Any] | None:
        if error is not None or not self._is_body_taken:
            return self._book("not_sent")
        log.warning("call.body was taken but not sent with call.send, so the attempt is booked at an unknown cost")
        return self._book("cancelled")


def _status(response: Any) -> int:
    return int(response.status_code if hasattr(response, "status_code") else response.status)


def _book_dropped(ticket: Ticket, process: int) -> None:
    if os.getpid() == process:  # a forked child must not book its parent's attempt
        ticket.book(ticket.flight.end("cancelled"))


class Call(_Call):
    """An admitted attempt in sync code: `send` it, then iterate over it for the response's decompressed bytes."""

    def __init__(self, ticket: Ticket) -> None:
        super().__init__(ticket)
        self._response = ExitStack()
        self._chunks: Iterator[bytes] = iter(())
        self._lock = threading.Lock()  # reading on takes a thread, since a blocked read cannot be given a deadline

    def send(
        self, request: Callable[P, AbstractContextManager[Response] | Response], /, *args: P.args, **kwargs: P.kwargs
    ) -> Response:
        """Call `request`, such as httpx's `client.stream`, and return the response for its status and headers."""
        self._start_sending(request)
        try:
            response = self._open(request, args, kwargs)
            self._flight.head(_status(response), response.headers)
        except BaseException as error:
            self._book(error)
            raise
        return response  # type: ignore[no-any-return]

    def _open(self, request: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        opened = request(*args, **kwargs)
        response: Any = self._response.enter_context(opened if hasattr(opened, "__enter__") else closing(opened))
        self._chunks = response.iter_bytes() if hasattr(response, "iter_bytes") else response.iter_content(None)
        if self._flight.may_object(status := _status(response)):
            self._chunks = iter([error := b"".join(self._chunks)])
            if self._flight.objects(status, error) and self._may_send_again(args, kwargs):
                return self._open(request, *self._as_the_client_sent_it(args, kwargs))
        return response

    def __iter__(self) -> Iterator[bytes]:
        self._check_readable()
        while (chunk := self._next()) is not None:
            if chunk:
                yield chunk
                self._check_readable()
        if rest := self._flight.flush():
            yield rest

    def _next(self) -> bytes | None:
        """The part of the next chunk that the client is to get. At the end, books the attempt and returns None."""
        try:
            chunk = next(self._chunks, None)
        except BaseException as error:
            with self._lock:
                self._book(error)
            raise
        with self._lock:
            if chunk is not None and self.attempt is None:
                return self._flight.feed(chunk)
            self._book("completed")
            return None

    def _leave(self, error: BaseException | None) -> None:
        self._is_left, read_on = True, self._ticket.gateway.read_on
        if not self._is_sent:
            self._book_unsent(error)
        elif self.attempt is not None or not read_on or isinstance(error, KeyboardInterrupt | SystemExit):
            with self._response:
                self._book("cancelled")
        else:
            try:
                reader = threading.Thread(target=self._read_to_end, name="truemeter-read-on", daemon=True)
                reader.start()
                reader.join(read_on)
            finally:
                with self._lock:
                    self._book("cancelled")

    def _read_to_end(self) -> None:
        with self._response, suppress(Exception):  # an error is booked as the outcome, and nobody is left to tell
            while self._next() is not None:
                pass


async def _only(chunk: bytes) -> AsyncIterator[bytes]:
    yield chunk


class AsyncCall(_Call):
    """An admitted attempt under asyncio: await `send`, then iterate over it for the response's decompressed bytes."""

    _relay: Relay
    _committed: Awaitable[Any] | None = None

    async def send(
        self,
        request: Callable[P, AbstractAsyncContextManager[Response] | Awaitable[Response]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Response:
        """Call `request`, such as httpx's `client.stream`, and return the response for its status and headers."""
        self._start_sending(request)
        self._relay = Relay(self._read(request, args, kwargs))
        # This does nothing unless the relay's task was cancelled before it started.
        self._relay.task.add_done_callback(lambda _: self._book("not_sent"))
        response: Response = await anext(self._relay)
        return response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self._check_readable()
        async for chunk in self._relay:
            yield chunk
            self._check_readable()

    async def _open(
        self, stack: AsyncExitStack, request: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Any, AsyncIterator[bytes]]:
        opened = request(*args, **kwargs)
        response: Any = await stack.enter_async_context(
            opened if hasattr(opened, "__aenter__") else aclosing(await opened)
        )
        chunks = response.aiter_bytes() if hasattr(response, "aiter_bytes") else response.content.iter_any()
        if self._flight.may_object(status := _status(response)):
            chunks = _only(error := b"".join([chunk async for chunk in chunks]))
            if self._flight.objects(status, error) and self._may_send_again(args, kwargs):
                return await self._open(stack, request, *self._as_the_client_sent_it(args, kwargs))
        return response, chunks

    async def _read(
        self, request: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> AsyncIterator[Any]:
        """Yields the response, and then its chunks."""
        try:
            async with AsyncExitStack() as stack:
                response, chunks = await self._open(stack, request, args, kwargs)
                self._flight.head(_status(response), response.headers)
                yield response
                async for chunk in chunks:
                    if passed := self._flight.feed(chunk):
                        yield passed
        except BaseException as error:
            self._committed = self._book(error)
            raise
        self._committed = self._book("completed")
        if rest := self._flight.flush():
            yield rest

    async def _leave(self, error: BaseException | None) -> None:
        self._is_left = True
        if self._is_sent:
            self._relay.stop_after(self._ticket.gateway.read_on)
        else:
            self._committed = self._book_unsent(error)
        if error is not None and not isinstance(error, Exception):
            return  # a cancelled handler must end promptly, so the reading and the commit go on in the background
        if self._is_sent and not self._relay.task.done():
            await asyncio.wait([self._relay.task])
        if self._committed is not None:
            await self._committed
