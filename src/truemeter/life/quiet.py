"""Metering and pricing that never raise at a response. A fault is logged, and leaves the cost unknown."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Unpack

from truemeter._base.jsontext import parse_json
from truemeter._base.money import ZERO
from truemeter._normalize.build import with_findings
from truemeter._normalize.response import normalize
from truemeter._stream.meter import Options, StreamMeter, normalize_stream
from truemeter.adapter.registry import resolve
from truemeter.errors import AdapterError, UnrecognizedPayload
from truemeter.findings import METER_FAILED
from truemeter.pricing import Bill, RateBook, RateCard, price
from truemeter.record import UsageRecord

log = logging.getLogger("truemeter")


@contextmanager
def safely(doing: str) -> Iterator[None]:
    """Log a failure of our own code, and go on after the block."""
    try:
        yield
    except Exception:
        log.exception("truemeter could not %s", doing)


@lru_cache(maxsize=1024)
def warn_once(warning: str) -> None:
    log.warning("%s", warning)


class QuietMeter(StreamMeter):
    def __init__(self, provider: object, **options: Unpack[Options]) -> None:
        super().__init__(provider=provider, **options)
        self._provider, self._options = provider, options
        self._failure: Exception | None = None

    @property
    def was_overloaded(self) -> bool:
        return self._failure is None and super().was_overloaded

    def feed(self, event: object) -> None:
        if self._failure is None:
            try:
                super().feed(event)
            except Exception as error:
                log.exception("truemeter stopped metering a stream")
                self._failure = error

    def record(self) -> UsageRecord:
        try:
            usage = super().record()
        except Exception as error:
            log.exception("truemeter could not read a stream")
            return _failed(_nothing(self._provider, self._options), error)
        return _failed(usage, self._failure) if self._failure else usage


def read_body(body: bytes, provider: object, options: Options, *, whole: bool) -> UsageRecord:
    """The record of a JSON body. One that may not be `whole` is expected to be unreadable, so that is not logged."""
    try:
        try:
            parsed = parse_json(body)
        except UnrecognizedPayload:
            parsed = None  # it may be JSON Lines
        if isinstance(parsed, dict):
            return normalize(parsed, provider=provider, **options)
        return normalize_stream(body, provider=provider, **options)  # Gemini can stream one JSON array
    except Exception as error:
        if not whole:
            return _nothing(provider, options)
        log.exception("truemeter could not read a response")
        return _failed(_nothing(provider, options), error)


def bill_of(usage: UsageRecord, rates: RateCard | RateBook | None) -> Bill:
    with safely("price a call"):
        return price(usage, rates)
    # The attempt must still be reported, at an unknown cost.
    return Bill(total=None, low=ZERO, high=None, currency="USD", lines=(), cache_savings=None, rates=RateBook())


def _nothing(provider: object, options: Options) -> UsageRecord:
    """The record of a response of which nothing was read. It is `missing`, unless the headers held the usage."""
    try:
        return StreamMeter(provider=provider, **options).record()
    except AdapterError as error:  # a plug-in that fails on any record must still not lose the call
        adapter, _ = resolve(provider)
        conventions = adapter.serves[0]
        bare = UsageRecord(
            provider=adapter.name,
            status="missing",
            cache_convention=conventions.cache,
            reasoning_convention=conventions.reasoning,
        )
        return _failed(bare, error)


def _failed(usage: UsageRecord, error: Exception) -> UsageRecord:
    return with_findings(usage, METER_FAILED(f"the response could not be read: {error}"))
