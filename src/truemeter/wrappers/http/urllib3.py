"""The body of a urllib3 response, which both requests and botocore read from."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit

from truemeter.life.request import DEFAULT_PORTS, Target
from truemeter.wrappers.hooks import Proxy
from truemeter.wrappers.tap import Tap


@lru_cache(maxsize=128)
def target_of(url: str) -> Target:
    parts = urlsplit(url)
    return Target(parts.hostname or "", parts.port or DEFAULT_PORTS.get(parts.scheme), parts.path)


class WatchedBody(Proxy):
    """Stands in for the response, and passes what is read from it through a tap, by whichever method."""

    def __init__(self, raw: Any, tap: Tap) -> None:
        super().__init__(raw)
        self._self_tap, self._self_unread = tap, bytearray()
        self._self_data: bytes | None = None
        tap.finish_with(self)

    def stream(self, amt: int | None = 2**16, decode_content: bool | None = None) -> Iterator[bytes]:
        if not hasattr(self.__wrapped__, "stream"):  # a mock's plain file
            return iter(lambda: self.read(amt), b"")
        return self._passed(self.__wrapped__.stream(amt, **self._decoding(decode_content)))

    def read_chunked(self, amt: int | None = None, decode_content: bool | None = None) -> Iterator[bytes]:
        return self._passed(self.__wrapped__.read_chunked(amt, **self._decoding(decode_content)))

    def read(self, amt: int | None = None, decode_content: bool | None = None, cache_content: bool = False) -> bytes:
        content = self._read(self.__wrapped__.read, amt, decode_content, fills=True)
        if cache_content and amt is None:
            self._self_data = content
        return content

    def read1(self, amt: int | None = None, decode_content: bool | None = None) -> bytes:
        return self._read(getattr(self.__wrapped__, "read1", self.__wrapped__.read), amt, decode_content, fills=False)

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readline(self, size: int | None = -1, /) -> bytes:
        line = bytearray()
        while len(line) != size and not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return bytes(line)

    def readlines(self, hint: int | None = -1, /) -> list[bytes]:
        lines, size = [], 0
        for line in iter(self.readline, b""):
            lines.append(line)
            if 0 < (hint or 0) < (size := size + len(line)):
                break
        return lines

    def __iter__(self) -> Iterator[bytes]:
        """Lines, decompressed, as urllib3 gives them."""
        begun = b""
        for chunk in self.stream(decode_content=True):
            *lines, rest = chunk.split(b"\n")
            for line in lines:
                yield begun + line + b"\n"
                begun = b""
            begun += rest
        if begun:
            yield begun

    def __next__(self) -> bytes:
        if line := self.readline():
            return line
        raise StopIteration

    @property
    def data(self) -> bytes:
        return self.read(cache_content=True) if self._self_data is None else self._self_data

    def json(self) -> Any:
        return json.loads(self.data)

    @property
    def closed(self) -> bool:
        return not self._self_unread and bool(self.__wrapped__.closed)

    def close(self) -> None:
        self._self_unread.clear()
        try:
            self.__wrapped__.close()
        finally:
            self._self_tap.finish("cancelled")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _passed(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        tap = self._self_tap
        try:
            if self._self_unread:
                yield self._take(None)
            for chunk in chunks:
                if shown := tap.feed(chunk):
                    yield shown
        except GeneratorExit:
            raise  # the caller can read on, so only `close` or the garbage collector ends the attempt
        except BaseException as error:
            tap.finish(error)
            raise
        rest = tap.flush()
        tap.finish("completed")
        if rest:
            yield rest

    def _read(self, read: Callable[..., bytes], amount: int | None, decode: bool | None, *, fills: bool) -> bytes:
        """`fills` is for a read that waits until it has the whole amount, although the tap holds some bytes back."""
        tap, unread = self._self_tap, self._self_unread
        amount = None if amount is None or amount < 0 else amount
        whole = fills and amount is None
        while amount != 0 and (whole or len(unread) < (amount if amount and fills and tap.flight.hider else 1)):
            try:
                chunk = read(amount, **self._decoding(decode))
            except BaseException as error:
                tap.finish(error)
                raise
            unread += tap.feed(chunk or b"")
            if whole or not chunk or self._is_at_end():
                unread += tap.flush()
                tap.finish("completed")
                break
        return self._take(amount)

    def _is_at_end(self) -> bool:
        raw = self.__wrapped__
        return getattr(raw, "length_remaining", None) == 0 and "content-encoding" not in raw.headers

    def _decoding(self, asked: bool | None) -> dict[str, bool]:
        """To hide an event, the body must be decompressed. A mock's plain file takes no such option."""
        decodes = True if self._self_tap.flight.hider else asked
        return {} if decodes is None or not hasattr(self.__wrapped__, "stream") else {"decode_content": decodes}

    def _take(self, amount: int | None) -> bytes:
        taken = bytes(self._self_unread[:amount])
        del self._self_unread[:amount]
        return taken
