"""The usage record, and the one place where totals are derived from a provider's counters.

A counter means nothing without its convention. With `included`, the cache (or reasoning) count is a
share of the reported input (or output); with `additive`, it stands beside it. Tool input is always
additive. A count that was not sent is None, and is left out of a total rather than guessed.
"""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, AwareDatetime, Field, computed_field, model_validator

from truemeter._base.stored import Stored, refuse_newer
from truemeter.findings import Finding

SCHEMA_VERSION: Final = 1

Convention = Literal["included", "additive"]
Status = Literal["complete", "partial", "missing"]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Amount = Annotated[Decimal, Field(ge=0, max_digits=100)]

_DERIVED = frozenset({"total_input_tokens", "fresh_input_tokens", "total_output_tokens", "needs_review"})


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


class Counts(Stored):
    """A provider's counters, with the conventions that say how to read them."""

    cache_convention: Convention
    reasoning_convention: Convention
    reported_input_tokens: Count | None = None
    reported_output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    tool_input_tokens: Count | None = None
    cache_write_by_ttl: dict[str, Count] = Field(default_factory=dict)
    modalities: dict[str, dict[str, Count]] = Field(default_factory=dict)
    """Shares of a counter by modality. The keys are input, cached_input, tool_input and output."""

    @model_validator(mode="before")
    @classmethod
    def _derive_again(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "input_tokens" in data or "output_tokens" in data:
            raise ValueError("a bare count has no meaning: use reported_input_tokens and reported_output_tokens")
        return {key: value for key, value in data.items() if key not in _DERIVED}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_input_tokens(self) -> int | None:
        """All input: fresh, read from the cache, written to it, and supplied by tools."""
        total = self.reported_input_tokens
        if total is None:
            return None
        if self.cache_convention == "additive":
            if read := self.cache_read_tokens:
                total += read
            if write := self.cache_write_tokens:
                total += write
        return total + self.tool_input_tokens if self.tool_input_tokens else total

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fresh_input_tokens(self) -> int | None:
        """Input that was neither read from the cache nor written to it. None where it would be negative."""
        fresh = self.reported_input_tokens
        if fresh is None:
            return None
        if self.cache_convention == "included":
            read, write = self.cache_read_tokens, self.cache_write_tokens
            if read and write:
                # Reads and writes that cannot both fit are the same tokens counted twice.
                fresh -= read + write if read + write <= fresh else max(read, write)
            elif cached := read or write:
                fresh -= cached
            if fresh < 0:
                return None
        return fresh + self.tool_input_tokens if self.tool_input_tokens else fresh

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_output_tokens(self) -> int | None:
        """All output, reasoning included."""
        total = self.reported_output_tokens
        if total is not None and self.reasoning_tokens and self.reasoning_convention == "additive":
            return total + self.reasoning_tokens
        return total

    @property
    def net_write_tokens(self) -> int | None:
        """Writes less any that were also read, so that fresh, read and written add up to the total input."""
        write = self.cache_write_tokens
        if not write or self.cache_convention == "additive":  # additive counts cannot overlap
            return write
        total, fresh, read = self.total_input_tokens, self.fresh_input_tokens, self.cache_read_tokens
        return write if total is None or fresh is None or read is None else total - fresh - read


class Billable(Counts):
    """The counts that the provider charges for, where they differ from those it processed."""

    reason: str


class Part(Counts):
    """Separately billed work inside one call."""

    kind: str
    model: str | None = None
    """None where the response does not name it. A part never inherits the record's model."""
    billed: bool = True
    units: dict[str, Count | Amount] = Field(default_factory=dict)
    billable: Billable | None = None


class UsageRecord(Counts):
    """One call's usage, in the same form for every provider."""

    schema_version: Literal[1] = SCHEMA_VERSION
    provider: str
    """Who charges for the call."""
    via: str | None = None
    """The layer that rewrote the usage on its way here, such as `litellm`. None for the provider's own usage."""
    api: str | None = None
    model: str | None = None
    other_model: str | None = None
    """A second name for the model, where the caller and the payload differ.

    Without a `via`, `model` is the payload's name and this is the caller's. With one, it is the other way round.
    """
    response_id: str | None = None
    created_at: Annotated[AwareDatetime, AfterValidator(_in_utc)] | None = None
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    status: Status = "complete"
    units: dict[str, Count | Amount] = Field(default_factory=dict)
    """What is billed but is not a token, for the whole call. A part's units are a share of these."""
    parts: tuple[Part, ...] = ()
    billable: Billable | None = None
    reported_cost: Amount | None = None
    raw: dict[str, Any] = Field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _known_version(cls, data: Any) -> Any:
        return refuse_newer(data, "record", SCHEMA_VERSION)

    def __repr__(self) -> str:
        names = (self.provider, self.model, self.via and f"via {self.via}")
        who = " ".join(name if name.isprintable() else repr(name) for name in names if name)
        counts = {
            "new": self.fresh_input_tokens,
            **{name: n for name, n in (("cached", self.cache_read_tokens), ("written", self.cache_write_tokens)) if n},
            "output": self.total_output_tokens,
        }
        tokens = " · ".join(f"? {name}" if count is None else f"{count:,} {name}" for name, count in counts.items())
        codes = dict.fromkeys(finding.code for finding in self.findings if finding.severity == "review")
        review = f", needs review: {', '.join(codes) or self.status}" if self.needs_review else ""
        return f"<UsageRecord {who}: {tokens}{review}>"

    __str__ = __repr__

    @computed_field  # type: ignore[prop-decorator]
    @property
    def needs_review(self) -> bool:
        """The status is not complete, or a finding asks for review."""
        if self.status != "complete":
            return True
        return bool(self.findings) and any(finding.severity == "review" for finding in self.findings)
