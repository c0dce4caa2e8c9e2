"""DSPy, which since 3.4 sends with a socket client of its own, lm15. Before that it sent through LiteLLM and httpx.

The async hook is on a private method, since the public `stream` only makes a context manager. A response has no public
way to replace its chunks either. The client decompresses them itself, and follows no redirects.
"""

from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from typing import Any

from truemeter.errors import BudgetExceeded
from truemeter.life.request import Request, Target
from truemeter.wrappers.hooks import Hook, Library, Versions
from truemeter.wrappers.http import sending
from truemeter.wrappers.http.urllib3 import target_of
from truemeter.wrappers.tap import Tap

# The range starts before the client did, since the older releases are counted too and need no warning.
VERSIONS = Versions("dspy", "2", "4")
_TRANSPORTS = "dspy._vendor.lm15.transports"


class _Sending(sending.OfRequestObject):
    library = "dspy"

    def where(self) -> tuple[str, Target]:
        return self.original.method, target_of(self.original.url)

    def request(self) -> Request:
        return Request.of(_lowered(self.original.headers), self.original.body)

    def with_body(self, body: bytes) -> Callable[[], Any]:
        return self.sender_of(replace(self.original, body=body))  # the client works out the length as it sends

    def status(self, response: Any) -> int:
        return int(response.status)

    def read(self, response: Any) -> Any:
        return response.read()

    def put_back(self, response: Any, content: bytes) -> None:
        response._chunks = iter([content])

    def follow(self, response: Any, tap: Tap) -> bool:
        if not tap.head(response.status, _lowered(response.headers)):
            return False
        self.put_on_body(response, tap)
        tap.finish_with(response)
        return True

    def put_on_body(self, response: Any, tap: Tap) -> None:
        chunks, release = response._chunks, response._release

        def passed() -> Iterator[bytes]:
            try:
                yield from map(tap.feed, chunks)
            except BaseException as error:
                tap.finish(error)
                raise
            yield tap.flush()

        def end(is_whole: bool) -> None:
            try:
                release(is_whole)
            finally:
                tap.finish("completed" if is_whole else "cancelled")

        response._chunks, response._release = passed(), end


class _AsyncSending(_Sending):
    is_async = True

    def put_back(self, response: Any, content: bytes) -> None:
        async def again() -> AsyncIterator[bytes]:
            yield content

        response._chunks = again()

    def put_on_body(self, response: Any, tap: Tap) -> None:
        chunks, release = response._chunks, response._release

        async def passed() -> AsyncIterator[bytes]:
            try:
                async for chunk in chunks:
                    yield tap.feed(chunk)
            except BaseException as error:
                await tap.afinish(error)
                raise
            yield tap.flush()

        async def end(is_whole: bool) -> None:
            try:
                await release(is_whole)
            finally:
                await tap.afinish("completed" if is_whole else "cancelled")

        response._chunks, response._release = passed(), end


def _lowered(headers: list[tuple[str, str]]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers}


def _wrap_error(wrap: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    """Leave a refusal as it is. DSPy would raise an error of its own from it, and `streamify` then drops the cause."""
    error = args[0] if args else None
    for each in (error, getattr(error, "__cause__", None)):  # its engine for LiteLLM has translated the error once
        if isinstance(each, BudgetExceeded):
            return each
    return wrap(*args, **options)


_HOOKS = (
    Hook(_TRANSPORTS, "StdlibTransport.stream", _Sending.around),
    Hook(_TRANSPORTS, "StdlibAsyncTransport._do_stream", _AsyncSending.around),
    Hook("dspy.clients.errors", "wrap_error", _wrap_error),
)
LIBRARIES = (Library(_HOOKS, VERSIONS),)
