"""Meters one HTTP exchange from its status, headers and bytes. It knows no HTTP library and reports to nobody."""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from truemeter._base.stored import assemble
from truemeter._stream.meter import Options
from truemeter.adapter import Adapter, Layer
from truemeter.attempt import UNBILLED, Outcome, outcome_of
from truemeter.limits import MAX_BODY_BYTES
from truemeter.record import UsageRecord
from truemeter.wrappers.quiet import QuietMeter, read_body
from truemeter.wrappers.request import Headers

_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "x-goog-request-id")
_STALE = timedelta(days=1)


class Ended(NamedTuple):
    outcome: Outcome
    usage: UsageRecord | None
    request_id: str | None
    status_code: int | None


class Exchange:
    """Call `headers`, then `feed` with each decompressed chunk, then `finish`. A response never makes them raise.

    Args:
        adapter: The provider.
        started_at: When the request was sent, in UTC.
        model: The model that was asked for, or a function that finds it. Used where the response names none.
        region: The region that the request names.
        via: The layer in between that rewrites the usage, such as a LiteLLM proxy.
    """

    def __init__(
        self,
        adapter: Adapter,
        *,
        started_at: datetime,
        model: str | Callable[[], str | None] | None = None,
        region: str | None = None,
        via: Layer | None = None,
    ) -> None:
        self._adapter, self._via, self._find_model = adapter, via, model if callable(model) else None
        self._options: Options = {"model": None if callable(model) else model}
        if region or via:  # `normalize` is quickest when it is given only a model
            self._options.update({"region": region, "via": via})
        self._stream: QuietMeter | None = None
        self._body: bytearray | None = None
        """A JSON body is kept whole and parsed once. Anything else is metered as it passes."""
        self._tail = b""  # the last bytes, to see whether `[DONE]` came before the caller closed the stream
        self._lock = threading.RLock()  # another thread can read a tally while this stream is fed
        self._started = started_at
        self._status: int | None = None
        self._request_id: str | None = None

    def headers(self, status: int, headers: Headers, *, via: Layer | None = None) -> None:
        """Take the response's head. Its headers are looked up by lower-case names. `via` is a layer that they show."""
        self._status = status
        for name in _REQUEST_IDS:
            if request_id := headers.get(name):
                self._request_id = request_id
                break
        if status >= 300:
            return
        if via and via.name != self._adapter.name:  # a gateway that is the provider is not also a layer
            self._via = self._options["via"] = self._via or via
        for name in _headers_read(self._via or self._adapter):
            if (value := headers.get(name)) is not None:
                self._options["headers"] = {**(self._options.get("headers") or {}), name: value}
        kind = (headers.get("content-type") or "").lower()
        if kind.startswith("application/json"):
            self._body = bytearray()
        elif not kind.startswith(("audio/", "image/", "video/")):  # these hold no usage, so their cost is unknown
            self._stream = QuietMeter(self._adapter, **self._options)

    def feed(self, chunk: bytes) -> None:
        if self._stream is not None:
            with self._lock:
                self._stream.feed(chunk)
            self._tail = chunk if len(chunk) >= 16 else self._tail[-16:] + chunk
        elif self._body is not None and len(self._body) <= MAX_BODY_BYTES:
            self._body += chunk

    def finish(self, ended: BaseException | Outcome) -> Ended:
        """The result, given how the exchange ended (see `outcome_of`). It can also be asked for midway."""
        outcome = outcome_of(ended, self._status)
        if outcome in UNBILLED:
            return Ended(outcome, None, self._request_id, self._status)
        if (meter := self._stream) is None:
            usage = read_body(bytes(self._body or b""), self._adapter, self._options, whole=outcome == "completed")
            saw_end = usage.status == "complete"
        else:
            with self._lock:
                usage = meter.record()
            saw_end = meter.closed and (usage.status == "complete" or b"[DONE]" in self._tail[-16:])
        if usage.model is None and self._find_model and (model := self._find_model()):
            usage = _with_model(usage, model)
        # Proxies and mocks send a stale `created`, which would pick that day's prices.
        if usage.created_at is None or abs(usage.created_at - self._started) > _STALE:
            usage = assemble(UsageRecord, vars(usage) | {"created_at": self._started})
        outcome = outcome_of(ended, self._status, saw_end=saw_end, saw_error=meter is not None and meter.failed)
        return Ended(outcome, usage, self._request_id or usage.response_id, self._status)


@lru_cache(maxsize=256)
def _headers_read(writer: Adapter | Layer) -> frozenset[str]:
    return frozenset(name for served in writer.serves for name in served.headers)


def _with_model(usage: UsageRecord, model: str) -> UsageRecord:
    parts = tuple(
        part.model_copy(update={"model": model}) if part.model is None and part.kind == "message" else part
        for part in usage.parts
    )
    return usage.model_copy(update={"model": model, "parts": parts})
