"""httpx and httpx2. The hook is below auth and redirects, and above the transport, where tracers and mocks work.

It is on a private method, since the public `send` does not see each redirect, and the OpenAI SDK reads responses
differently when `send` is overridden. The decoder for compressed bodies has no public name either.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from truemeter.errors import BudgetExceeded
from truemeter.life.quiet import log
from truemeter.life.request import DEFAULT_PORTS, Request, Target
from truemeter.wrappers import refusals
from truemeter.wrappers.hooks import Hook, Library, Versions, watch_method
from truemeter.wrappers.http import sending
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.watchers import Watcher, with_watcher

VERSIONS = (Versions("httpx", "0.25.2", "1"), Versions("httpx2", "2.0", "3"))
_METHOD = "_send_single_request"


class _Sending(sending.OfRequestObject):
    library = "httpx"

    def where(self) -> tuple[str, Target]:
        url = self.original.url
        path = url.raw_path.partition(b"?")[0].decode()
        return self.original.method, Target(url.raw_host.decode(), url.port or DEFAULT_PORTS.get(url.scheme), path)

    def request(self) -> Request:
        request = self.original
        headers = _lowered(request.headers)
        if isinstance(request.stream, self._httpx.ByteStream):  # `content` is not set after a redirect
            return Request(headers, b"".join(request.stream))
        parts = getattr(request.stream, "fields", ())  # of a multipart upload, whose size is in its headers
        return Request(headers, None, {part.name: part.value for part in parts if hasattr(part, "value")})

    def with_body(self, body: bytes) -> Callable[[], Any]:
        request = self.original
        headers = request.headers.copy()
        for name in ("content-length", "transfer-encoding"):
            headers.pop(name, None)
        changed = type(request)(request.method, request.url, headers=headers, content=body)
        changed.extensions = request.extensions
        return self.sender_of(changed)

    def read(self, response: Any) -> Any:
        return response.read()

    def put_back(self, response: Any, content: bytes) -> None:
        response.stream = self._httpx.ByteStream(content)  # for `iter_raw`
        response.is_stream_consumed = response.is_closed = False
        _forget_encoding(response)

    def follow(self, response: Any, tap: Tap) -> bool:
        response.request = self.original
        if not tap.head(response.status_code, headers := _lowered(response.headers)):
            return False
        if response.is_stream_consumed and hasattr(response, "_content"):  # as a mock's or a cassette's is
            response._content = tap.feed(response.content) + tap.flush()
        else:
            decoder = None
            if encoding := headers.get("content-encoding"):
                decoder = self._httpx.Response(200, headers={"content-encoding": encoding}, stream=response.stream)
                decoder = decoder._get_content_decoder()
            response.stream = _body_class(self._httpx)(response.stream, tap, decoder)
            tap.finish_with(response.stream)
        if tap.flight.hider:  # the caller then gets decompressed bytes, of another length
            _forget_encoding(response)
        return isinstance(response.stream, _Body)

    def refuse(self, refusal: BudgetExceeded) -> Any:
        return refusals.through_sdk(refusal, self.original, self._httpx)

    @property
    def _httpx(self) -> Any:
        """httpx or httpx2, whichever made the request."""
        return sys.modules[self.original.__class__.__mro__[-2].__module__.partition(".")[0]]


class _AsyncSending(_Sending):
    is_async = True

    def read(self, response: Any) -> Any:
        return response.aread()


def _lowered(headers: Any) -> dict[str, str]:
    """Of a repeated header this keeps the last, where httpx would join them."""
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in headers.raw}


def _forget_encoding(response: Any) -> None:
    for name in ("content-encoding", "content-length"):
        response.headers.pop(name, None)


class _Body:
    """A response's raw stream, so that every way to read the response passes here."""

    def __init__(self, stream: Any, tap: Tap, decoder: Any) -> None:
        self._stream, self._tap, self._decoder = stream, tap, decoder
        self._ended: Any = "cancelled"

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def _passed(self, raw: bytes) -> bytes:
        shown = self._tap.feed(self._decoded("decode", raw) if self._decoder else raw)
        return shown if self._tap.flight.hider else raw

    def _rest(self) -> bytes:
        self._ended = "completed"
        shown = self._tap.feed(self._decoded("flush")) if self._decoder else b""
        return shown + self._tap.flush() if self._tap.flight.hider else b""

    def _decoded(self, step: str, *raw: bytes) -> bytes:
        try:
            decoded = getattr(self._decoder, step)(*raw)
            return decoded if isinstance(decoded, bytes) else b"".join(decoded)  # httpx2 gives an iterator
        except Exception as error:
            if self._tap.flight.hider:  # httpx is not decoding this body, and would have raised the same
                raise
            log.exception("truemeter could not decompress a response")
            self._decoder = None
            self._tap.finish(error)
            return b""

    def __iter__(self) -> Iterator[bytes]:
        try:
            for raw in self._stream:
                if shown := self._passed(raw):
                    yield shown
            if shown := self._rest():
                yield shown
        except BaseException as error:
            self._tap.finish(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        try:
            async for raw in chunks:
                if shown := self._passed(raw):
                    yield shown
            if shown := self._rest():
                yield shown
        except BaseException as error:
            await self._tap.afinish(error)
            raise
        finally:
            # A dropped stream's generators are all closed at once, so this one may be closing already.
            if getattr(chunks, "ag_running", None) is False:
                await chunks.aclose()

    # httpx closes a response at the end of its body, so the connection is free again before a callback runs.
    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._tap.finish(self._ended)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._tap.afinish(self._ended)


@cache
def _body_class(httpx: Any) -> type:
    return type("WatchedStream", (_Body, httpx.SyncByteStream, httpx.AsyncByteStream), {})


LIBRARIES = tuple(
    Library(
        [
            Hook(each.package, f"Client.{_METHOD}", _Sending.around),
            Hook(each.package, f"AsyncClient.{_METHOD}", _AsyncSending.around),
        ],
        each,
    )
    for each in VERSIONS
)


def _around(kind: type) -> Callable[..., Any]:
    return _AsyncSending.around if hasattr(kind, "aclose") else _Sending.around


def watch(client: Any, watcher: Watcher) -> None:
    watch_method(client, _METHOD, _around(type(client)), watcher)


def watched_twin(client: Any, watcher: Watcher) -> Any:
    """A second, watched client object that shares this one's attributes, and so its connections.

    Several SDK clients can use one httpx client, each for its own tenant, so that one must not be watched in place.
    """
    original, watchers = getattr(client, "_truemeter", (client, ()))
    return _twin(original, with_watcher(watchers, watcher))


def watchers_of(client: Any) -> Sequence[Watcher]:
    """Those of a `watched_twin`. Any other client has none."""
    return getattr(client, "_truemeter", (client, ()))[1]


def _twin(original: Any, watchers: Sequence[Watcher]) -> Any:
    kind: Any = type(original)
    twin: Any = object.__new__(_twin_class(kind))
    twin.__dict__ = original.__dict__
    twin._truemeter = original, watchers
    return twin


@cache
def _twin_class(base: Any) -> type:
    def send(twin: Any) -> Callable[[Any], Any]:
        original, watchers = twin._truemeter
        return partial(_around(base), getattr(original, _METHOD), watchers, twin)

    members = {
        "__slots__": ("_truemeter",),
        "__del__": lambda _: None,  # an SDK's client closes the pool when it is dropped, and the pool is the original's
        _METHOD: property(send),
    }
    if hasattr(base, "_client_for_running_loop"):  # Google's async client sends through one more for each event loop
        members["_client_for_running_loop"] = lambda twin: _twin(
            base._client_for_running_loop(twin), twin._truemeter[1]
        )
    return type(base.__name__, (base,), members)
