"""aiohttp. The private `_request` sees every call. Public methods are hooked too, since mocks replace `_request`."""

import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from truemeter.life.quiet import safely
from truemeter.life.request import Request, Target
from truemeter.wrappers import hooked
from truemeter.wrappers.hooks import Hook, Library, Proxy, Versions, watch_method
from truemeter.wrappers.http import sending
from truemeter.wrappers.tap import Route, Tap
from truemeter.wrappers.watchers import Watcher

VERSIONS = Versions("aiohttp", "3.9", "4")


def _request(send: Callable[..., Any], own: Sequence[Watcher], session: Any, /, *args: Any, **options: Any) -> Any:
    method = args[0] if args else options.get("method")
    url = args[1] if args[1:] else options.get("url", options.get("str_or_url"))
    return _send(_Sending(partial(send, *args), options, session, method, url), own)


def _verb(
    method: str, send: Callable[..., Any], own: Sequence[Watcher], session: Any, /, *args: Any, **options: Any
) -> Any:
    url = args[0] if args else options.get("url")
    return _send(_Sending(partial(send, *args), options, session, method, url), own)


def _send(call: "_Sending", own: Sequence[Watcher]) -> Any:
    if (found := sending.route(call, own)) is not None:
        with safely("watch a request of aiohttp"):
            # What aiohttp's own methods return: it can be awaited, or entered with `async with`.
            return sys.modules["aiohttp.client"]._RequestContextManager(call.tapped(found))
    return call.send()


class _Sending(sending.Sending):
    library = "aiohttp"

    def __init__(self, send: Callable[..., Any], options: dict[str, Any], session: Any, method: Any, url: Any) -> None:
        self._send, self._options, self._session, self._method, self._url = send, options, session, method, url
        self._put_off: Any = None
        """The caller's `raise_for_status`, while it is kept from aiohttp so that an objection can be read."""

    async def tapped(self, found: Route) -> Any:
        response = await sending.async_send(self, found)
        if callable(self._put_off):
            await self._put_off(response)
        elif self._put_off:
            response.raise_for_status()
        return response

    def where(self) -> tuple[str, Target] | None:
        self.may_change = bool(self._option("auto_decompress"))
        try:
            url = sys.modules["yarl"].URL(self._url)
            url = url if url.is_absolute() else self._session._build_url(url)  # the base URL has no public name
            return str(self._method).upper(), Target(url.raw_host or "", url.port, url.raw_path)
        except (ValueError, TypeError):
            return None

    def request(self) -> Request:
        headers = self._session.headers.copy()
        headers.update(self._options.get("headers") or {})
        if isinstance(fields := self._options.get("json"), dict):
            if fields.get("stream"):  # only a stream's body may have to be changed
                with suppress(TypeError, ValueError):  # aiohttp will raise it
                    return Request.of(headers, self._session.json_serialize(fields))
            return Request(headers, None, fields)
        data: Any = self._options.get("data")
        if isinstance(data, sys.modules["aiohttp"].FormData):  # which shows its fields in no public way
            return _form(headers, [(named["name"], value) for named, _, value in data._fields])
        if isinstance(data, Mapping):
            return _form(headers, list(data.items()))
        return Request.of(headers, data) if isinstance(data, str | bytes) else Request(headers, None, {}, _size(data))

    def send(self) -> Any:
        self._put_off = None
        return self._send(**self._options)

    def with_body(self, body: bytes) -> Callable[[], Any]:
        headers = sys.modules["multidict"].CIMultiDict(self._options.get("headers") or {})
        headers.popall("content-length", None)
        if "content-type" not in self._session.headers:
            headers.setdefault("content-type", "application/json")
        changed = {"json": None, "data": body, "headers": headers, "raise_for_status": False}
        self._put_off = self._option("raise_for_status")
        return partial(self._send, **self._options | changed)

    def status(self, response: Any) -> int:
        return int(response.status)

    def read(self, response: Any) -> Any:
        return response.read()

    def put_back(self, response: Any, content: bytes) -> None:
        response.content = _reader_class()(None, None, content)

    def follow(self, response: Any, tap: Tap) -> bool:
        if not tap.head(response.status, response.headers):
            return False
        if getattr(response, "_body", None) is not None:  # a cassette or a middleware has read it
            response._body = tap.feed(response._body) + tap.flush()
            self.put_back(response, response._body)
            return False
        response.content = _reader_class()(response.content, tap)
        tap.finish_with(response.content)
        return True

    def _option(self, name: str) -> Any:
        given = self._options.get(name)
        return getattr(self._session, name) if given is None else given


def _form(headers: Any, parts: list[tuple[str, Any]]) -> Request:
    sizes = [_size(value) for _, value in parts]
    size = None if None in sizes else sum(filter(None, sizes))
    if size is None:
        headers["content-type"] = "multipart/form-data"  # a copy: it says that the fields are not the whole body
    return Request(headers, None, {name: value for name, value in parts if isinstance(value, str | int | float)}, size)


def _size(value: Any) -> int | None:
    """The bytes of a body or of a form's part, where they can be known without reading it."""
    if isinstance(value, str | int | float):
        return len(str(value).encode(errors="replace"))
    if isinstance(value, bytes | bytearray | memoryview):
        return memoryview(value).nbytes
    if isinstance(value, io.BytesIO):
        return len(value.getvalue())
    if isinstance(value, io.IOBase):
        with suppress(OSError, ValueError):
            return os.fstat(value.fileno()).st_size or None  # a pipe has no size
    return value.size if isinstance(value, sys.modules["aiohttp"].Payload) else None


class _NoFlowControl:
    """The reader below asks for each chunk when it is wanted, so it has no connection to pause or resume."""

    def __getattr__(self, _: str) -> Callable[..., None]:
        return lambda *_, **__: None


@cache
def _reader_class() -> Any:
    base: Any = sys.modules["aiohttp"].StreamReader
    if not hasattr(base, "_wait"):
        raise TypeError("aiohttp's reader has changed, and the one below would wait for ever")

    class WatchedReader(base):  # type: ignore[misc]
        """A response's content. Every way to read it calls `_wait` for more, which takes it through the tap."""

        def __init__(self, source: Any, tap: Any, whole: bytes = b"") -> None:
            limit = max(len(whole), 2**16)  # it bounds a line's length
            with suppress(AttributeError):  # an empty body has no limits
                limit = source.get_read_buffer_limits()[0]
            super().__init__(_NoFlowControl(), limit)
            self._source, self._tap = source, tap
            self.begin_http_chunk_receiving()
            if source is None:
                self.feed_data(whole)
                self.feed_eof()

        async def _wait(self, _: str) -> None:
            try:
                chunk = await self._source.readany()
            except BaseException as error:
                # A caller can put a timeout around one read, and read on. Otherwise it releases the response.
                if isinstance(error, Exception):
                    await self._tap.afinish(error)
                raise
            self.feed_data(self._tap.feed(chunk))
            self.end_http_chunk_receiving()
            if not chunk or self._source.at_eof():
                self.feed_data(self._tap.flush())
                self.feed_eof()
                await self._tap.afinish("completed")

        async def wait_eof(self) -> None:
            while not self.is_eof():
                await self._wait("wait_eof")

        def set_exception(self, *error: Any, **options: Any) -> None:
            """aiohttp calls this when the response is closed or released."""
            super().set_exception(*error, **options)
            if self._source is not None:
                self._source.set_exception(*error, **options)
                self._tap.finish("cancelled")

    return WatchedReader


HOOKS = (
    Hook("aiohttp", "ClientSession._request", _request),
    Hook("aiohttp", "ClientSession.request", _request),
    Hook("aiohttp", "ClientSession.post", partial(_verb, "POST")),
    Hook("aiohttp", "ClientSession.get", partial(_verb, "GET")),
    Hook("aiohttp", "BaseConnector.connect", hooked.around_async),
)
LIBRARIES = (Library(HOOKS, VERSIONS),)


def watch(session: Any, watcher: Watcher) -> None:
    watch_method(session, "_request", _request, watcher)


class WatchedSession(Proxy):
    """A session whose `request` is watched, while other users of the same session are not."""

    def __init__(self, session: Any, watchers: Sequence[Watcher]) -> None:
        super().__init__(session.__wrapped__ if type(session) is WatchedSession else session)
        self._self_watchers = watchers

    def request(self, *args: Any, **options: Any) -> Any:
        return _request(self.__wrapped__.request, self._self_watchers, self.__wrapped__, *args, **options)
