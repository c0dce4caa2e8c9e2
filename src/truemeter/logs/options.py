"""What the user asked of a report, and how that applies to the records of one file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

from truemeter._base.values import Json, text
from truemeter._normalize.response import normalize
from truemeter._stream.meter import normalize_stream
from truemeter.adapter import registry
from truemeter.adapter.logs import flagged
from truemeter.errors import TruemeterError, UnknownProvider, UnrecognizedPayload
from truemeter.pricing import RateBook, rates
from truemeter.record import UsageRecord

CALENDAR = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}
GROUPS = ("model", "provider", *CALENDAR, "project", "branch", "session", "tenant", "task")
_ANY_SERVER = ("openai-compatible", "anthropic-compatible")


@dataclass(frozen=True, kw_only=True)
class Options:
    by: Sequence[str] = ("model",)
    provider: str | None = None
    model: str | None = None
    region: str | None = None
    rates: RateBook | None = None
    timezone: tzinfo = UTC
    since: datetime | None = None
    before: datetime | None = None
    cache: bool = False
    no_forks: bool = False


class OpenLog:
    """The `Log` that a file's readers get. `truemeter.adapter.logs.Log` describes its methods."""

    def __init__(self, name: str, options: Options) -> None:
        self.name, self.provider, self.no_forks, self._options = name, options.provider, options.no_forks, options

    def record(self, payload: object, *, named: object = None, implied: str | None = None, **given: Any) -> UsageRecord:
        names = [*filter(None, map(text, named if type(named) is list else [named]))] if named else []
        record = self._from_its_provider(payload, names, implied, given)
        if self._options.model and record.model is None:
            return self._from_its_provider(payload, names, implied, given | {"model": self._options.model})
        return record

    def _from_its_provider(self, payload: object, names: list[str], implied: str | None, given: Json) -> UsageRecord:
        read: Callable[..., UsageRecord] = normalize_stream if type(payload) is list else normalize
        if "provider" in given:
            return read(payload, **given)
        if names and (known := next(filter(_has_adapter, names), None)):
            return read(payload, provider=known, **given)
        first, second = _ANY_SERVER if names else (self.provider or implied, self.provider and implied)
        try:
            record = read(payload, provider=first, **given)
        except UnknownProvider:
            raise UnrecognizedPayload(
                "no reader knows it, and it names no provider: for a response, pass --provider"
            ) from None
        except UnrecognizedPayload:
            if not second:
                raise
            # One log can hold raw responses of one provider and wrapped ones of another.
            record = read(payload, provider=second, **given)
        # An unknown provider keeps its name, so that a rate card can be written for it. A URL could hold a key.
        return flagged(record, provider=names[-1].lower()) if names and "/" not in names[-1] else record

    def providers_in(self, payload: Json) -> list[object]:
        layer = registry.layer_of_keys(payload)
        return list(layer.provider_of(payload)) if layer else []

    def in_any_region(self, record: UsageRecord) -> Sequence[UsageRecord]:
        if record.region:
            return [record]
        regions = [self._options.region.lower()] if self._options.region else ["global", "regional"]
        return [flagged(record, region=region) for region in regions]

    def output_limit(self, record: UsageRecord) -> int | None:
        return _output_limit(record.provider, record.model, self._options.rates) if record.model else None


@lru_cache(maxsize=256)
def _output_limit(provider: str, model: str, cards: RateBook | None) -> int | None:
    try:
        card = rates(provider, model, cards=cards)
    except TruemeterError:
        return None
    return card.max_output_tokens or card.context_window


@lru_cache(maxsize=256)
def _has_adapter(name: str) -> bool:
    try:
        registry.resolve(name)
    except UnknownProvider:
        return False
    return True
