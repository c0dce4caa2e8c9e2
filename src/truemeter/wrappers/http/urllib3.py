"""The body of a urllib3 response, which both requests and botocore read from."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from truemeter.wrappers.hooks import Proxy
from truemeter.wrappers.request import Target
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.watchers import DEFAULT_PORTS


@lru_cache(maxsize=128)
def target_of(url: str) -> Target:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or DEFAULT_PORTS.get(parts.scheme), parts.path


class WatchedBody(Proxy):
    """Stands in for the response, and passes what is read from it through a tap."""

    def __init__(self, raw: Any, tap: Tap) -> None:
        super().__init__(raw, _tap=tap, _unread=bytearray())
        tap.finish_with(self)

    def stream(self, amt: int | None = 2**16, decode_content: bool | None = None) -> Iterator[bytes]:
        try:
            if self._unread:
                yield self._take(None)
            for chunk in self._target.stream(amt, decode_content=self._decodes(decode_content)):
                if shown := self._tap.feed(chunk):
                    yield shown
        except GeneratorExit:
            raise  # the caller can read on, so only `close` or the garbage collector ends the attempt
        except BaseException as error:
            self._tap.finish(error)
            raise
        rest = self._tap.flush()
        self._tap.finish("completed")
        if rest:
            yield rest

    def read(self, amt: int | None = None, decode_content: bool | None = None, **options: Any) -> bytes:
        amt = None if amt is None or amt < 0 else amt
        while amt != 0 and (amt is None or not self._unread):
            try:
                chunk = self._target.read(amt, decode_content=self._decodes(decode_content), **options)
            except BaseException as error:
                self._tap.finish(error)
                raise
            self._unread.extend(self._tap.feed(chunk or b""))
            if amt is None or not chunk or self._is_at_end():
                self._unread.extend(self._tap.flush())
                self._tap.finish("completed")
                break
        return self._take(amt)

    read1 = read

    def _is_at_end(self) -> bool:
        return bool(
            getattr(self._target, "length_remaining", None) == 0 and "content-encoding" not in self._target.headers
        )

    def _decodes(self, asked: bool | None) -> bool | None:
        return True if self._tap.hider else asked

    def _take(self, amount: int | None) -> bytes:
        taken = bytes(self._unread[:amount])
        del self._unread[:amount]
        return taken

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def readline(self) -> bytes:
        line = bytearray()
        while not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return bytes(line)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readline, b"")

    def readlines(self) -> list[bytes]:
        return list(self)

    def close(self) -> None:
        try:
            self._target.close()
        finally:
            self._tap.finish("cancelled")

    def __enter__(self) -> "WatchedBody":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
