"""Reads one response from its status, headers and bytes, and says how its request ended."""

import threading
import time
from functools import lru_cache
from typing import NamedTuple

from truemeter._base.jsontext import parse_json
from truemeter._base.values import view
from truemeter._normalize.build import with_findings
from truemeter._normalize.replayed import free_if_replayed
from truemeter._stream.meter import Options
from truemeter.adapter import Adapter, Layer
from truemeter.adapter.registry import cache_headers, layer_headers
from truemeter.attempt import UNBILLED, Outcome, outcome_of
from truemeter.errors import InvalidInput
from truemeter.findings import SERVED_FROM_CACHE
from truemeter.life.quiet import QuietMeter, read_body
from truemeter.life.recognise import Endpoint
from truemeter.life.request import Headers
from truemeter.limits import MAX_BODY_BYTES
from truemeter.record import UsageRecord

_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "x-goog-request-id")
# These answers are the speech, the picture or the transcript itself. What they cost is read from the request.
_WITHOUT_USAGE = ("audio/", "image/", "video/", "text/vtt", "application/x-subrip")


class Ended(NamedTuple):
    outcome: Outcome
    usage: UsageRecord | None
    """None where nothing was billed, and at an endpoint that no format reads."""
    request_id: str | None = None
    status_code: int | None = None


class Response:
    """Call `head`, then `feed` with each decompressed chunk, then `end`. Odd data never makes them raise."""

    def __init__(self, endpoint: Endpoint, options: Options) -> None:
        self._endpoint, self._options = endpoint, options
        self._stream: QuietMeter | None = None
        self._body: bytearray | None = None
        """A JSON body is kept whole and parsed once. Anything else is metered as it passes."""
        self._tail = b""  # the last bytes, to see whether `[DONE]` came before the caller closed the stream
        self._lock = threading.RLock()  # another thread can read a tally while this stream is fed
        self._status: int | None = None
        self._request_id: str | None = None
        self._billed_error: bytes | None = None
        self._is_replayed = False
        self.unread_since: float | None = None
        """When the head came, by the monotonic clock, until the first chunk is read."""

    def head(self, status: int, headers: Headers) -> None:
        """Take the status, and the headers, which are looked up by lower-case names."""
        self._status, self.unread_since = status, time.monotonic()
        for name in _REQUEST_IDS:
            if request_id := headers.get(name):
                self._request_id = request_id
                break
        reader, served, via = self._endpoint.reader, self._endpoint.served, self._endpoint.via
        if status >= 300 or reader is None or served is None:
            return
        self._is_replayed = any(headers.get(name) == "HIT" for name in cache_headers())
        for name, layer in layer_headers(self._endpoint.target.path).items():
            # A gateway that is the provider is not also a layer.
            if via is None and layer.name != reader.name and headers.get(name):
                via = self._options["via"] = layer
        for name in _headers_read(via or reader):
            if (value := headers.get(name)) is not None:
                self._options["headers"] = {**(self._options.get("headers") or {}), name: value}
        kind = (headers.get("content-type") or "").lower()
        if kind.startswith("application/json"):
            self._body = bytearray()
        elif not kind.startswith(_WITHOUT_USAGE):
            self._stream = QuietMeter(reader, **self._options)

    def may_be_billed(self, status: int) -> bool:
        """Whether the provider charges for some errors with this status, so that `error_body` should be called."""
        return self._endpoint.provider is not None and status in self._endpoint.provider.billed_errors

    def error_body(self, status: int, body: bytes) -> None:
        if self._endpoint.provider and (is_billed := self._endpoint.provider.billed_errors.get(status)):
            try:
                self._billed_error = body if is_billed(view(parse_json(body))) else None
            except InvalidInput:
                return  # it is not the provider's own error, which is JSON

    def feed(self, chunk: bytes) -> None:
        self.unread_since = None
        if self._stream is not None:
            with self._lock:
                self._stream.feed(chunk)
            self._tail = chunk if len(chunk) >= 16 else self._tail[-16:] + chunk
        elif self._body is not None and len(self._body) <= MAX_BODY_BYTES:
            self._body += chunk

    def is_foreign(self) -> bool:
        """Whether the answer is JSON that is not in the endpoint's format."""
        if not self._body or self._endpoint.served is None:
            return False
        try:
            answer = parse_json(self._body)
        except InvalidInput:
            return False
        return not self._endpoint.served.format.is_body(view(answer))

    def end(self, ended: BaseException | Outcome) -> Ended:
        """The result, given how the request ended (see `outcome_of`). It can also be asked for midway."""
        outcome, reader = outcome_of(ended, self._status), self._endpoint.reader
        if reader is None or (outcome in UNBILLED and self._billed_error is None):
            return Ended(outcome, None, self._request_id, self._status)
        if self._billed_error is not None:
            outcome, usage = "interrupted", read_body(self._billed_error, reader, self._options, whole=False)
        elif self._status is None or self._status >= 300:
            # What the request asked for, such as speech, is not what was billed until the provider has accepted it.
            usage = read_body(b"", reader, {**self._options, "request": None}, whole=False)
        elif (meter := self._stream) is None:
            usage = read_body(bytes(self._body or b""), reader, self._options, whole=outcome == "completed")
            outcome = outcome_of(ended, self._status, saw_end=self._body is not None and usage.status == "complete")
        else:
            with self._lock:
                usage = meter.record()
                # An overloaded provider can accept a stream, and refuse the request in place of its first event.
                if usage.status == "missing" and meter.was_overloaded:
                    return Ended("rejected", None, self._request_id, self._status)
            saw_end = meter.closed and (usage.status == "complete" or b"[DONE]" in self._tail[-16:])
            outcome = outcome_of(ended, self._status, saw_end=saw_end, saw_error=meter.failed)
        if self._is_replayed:
            hit = SERVED_FROM_CACHE("the gateway answered from its own cache, and called no provider")
            usage = free_if_replayed(with_findings(usage, hit))
        return Ended(outcome, usage, self._request_id or usage.response_id, self._status)


@lru_cache(maxsize=256)
def _headers_read(writer: Adapter | Layer) -> frozenset[str]:
    return frozenset(name for served in writer.serves for name in served.headers)
