"""Findings: what is worth knowing about a record. Each kind is declared once, with its effect on the bill.

A `note` never changes a total by itself. A `review` withholds the total, and its effect says how wide the range is.
docs/findings.md is generated from these declarations, and from those in `pricing/findings.py`.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from truemeter._base.stored import Stored, assemble
from truemeter.errors import AdapterError

Severity = Literal["note", "review"]


class Finding(Stored):
    """Something worth knowing about a record or a bill. `review` means that a person should look."""

    code: str
    severity: Severity
    message: str


class Effect(Enum):
    """What a finding does to the bill. Each value is a heading in the docs."""

    NONE = "none"
    RANGE = "the range covers every price that the counts and rates allow"
    SHARE_BESIDE = "the range covers reading the oversized share as additive"
    ANY_CONVENTION = "the range covers both conventions"
    ANY_CACHED = "`low` assumes that all of the input was cached"
    MAY_BE_LESS = "`low` is 0"
    MAY_BE_MORE = "no `high`, unless the request bounds the cost"
    UNBOUNDED = "`low` is 0, and there is no `high`"
    ANY_LIFETIME = "a range, if the model's write rate depends on the lifetime"
    ANY_WRITTEN = "a range, if the model charges more for writing to the cache than for new input"
    ANY_CONTEXT_TIER = "a range, if the sum is above one of the model's long-context thresholds"


KINDS: dict[str, "Kind"] = {}
"""Every kind that has been declared, by code."""


@dataclass(frozen=True, slots=True)
class Kind:
    """A kind of finding. Call it with a message to get a `Finding`. A plug-in may declare kinds of its own."""

    code: str
    severity: Severity
    meaning: str
    effect: Effect = Effect.NONE

    def __post_init__(self) -> None:
        if self.severity not in ("note", "review") or (self.severity, self.effect) == ("review", Effect.NONE):
            raise AdapterError(f"the finding {self.code!r} must be a 'note', or a 'review' with an effect")
        if KINDS.setdefault(self.code, self) != self:
            raise AdapterError(f"the finding {self.code!r} is already declared")

    def __call__(self, message: str) -> Finding:
        return assemble(Finding, {"code": self.code, "severity": self.severity, "message": message})


def effect_of(finding: Finding) -> Effect:
    """The effect of a finding, which may have been stored by another release or made by a plug-in."""
    kind = KINDS.get(finding.code)
    if kind and kind.severity == finding.severity:
        return kind.effect
    return Effect.UNBOUNDED if finding.severity == "review" else Effect.NONE


def note(code: str, meaning: str, effect: Effect = Effect.NONE) -> Kind:
    """Declare a kind of note. Where it has an effect, pricing adds a review only if the rates make it matter."""
    return Kind(code, "note", meaning, effect)


def review(code: str, meaning: str, effect: Effect = Effect.MAY_BE_MORE) -> Kind:
    """Declare a kind of finding that withholds the total."""
    return Kind(code, "review", meaning, effect)


# Usage that is absent or incomplete.
USAGE_MISSING = review("usage-missing", "The response or error has no usage")
STREAM_CUT = review("stream-cut", "The stream has no closing event")
INPUT_NOT_FINAL = note(
    "input-not-final", "A cut stream's input count can still fall, as Gemini's does", Effect.ANY_CACHED
)
INCLUDE_USAGE = note("include-usage", 'A chat stream needs `stream_options={"include_usage": True}`')
COUNT_ABSENT = review("count-absent", "There is no input count, or no output count")
UNREADABLE_EVENT = review("unreadable-event", "A stream event that may hold usage is not JSON, or is in another format")
METER_FAILED = review("meter-failed", "`metered` or `watch` could not read the response, and logged why")
PLACEHOLDER_USAGE = review("placeholder-usage", "The response has an answer, and a count that is only a placeholder")
EARLIER_CALLS_MISSING = review(
    "earlier-calls-missing",
    "Several requests led to this result, and some of their usage is not in it",
)
MODALITY_NOT_REPORTED = review("modality-not-reported", "The usage does not say how many tokens are audio or images")
STILL_RUNNING = review("still-running", "The call has not finished")

# Work that is ordered in one request and finished in another.
JOB = note("job", "The record is of a job, which its `response_id` names")
JOB_ORDERED = review("job-ordered", "The units are those ordered, and the job may yet fail", Effect.MAY_BE_LESS)

UNSEEN = review("unseen", "Paid work was started that truemeter could not read", Effect.UNBOUNDED)
UNKNOWN_HOST = review("unknown-host", "A model was called at a host whose provider is not known", Effect.UNBOUNDED)
COST_STATED = note("cost-stated", "The cost of work that could not be read is the one given in `costs`")

# Values that cannot be used, or that no adapter knows.
UNUSABLE_VALUE = review(
    "unusable-value", "A count or cost is a bool, negative, fraction, NaN, word or past the limit", Effect.UNBOUNDED
)
ALIASES_DISAGREE = review("aliases-disagree", "Two fields for one count differ", Effect.UNBOUNDED)
OUTPUTS_DISAGREE = review(
    "outputs-disagree", "Two fields for the output differ, and the larger is kept", Effect.MAY_BE_LESS
)
UNKNOWN_FIELD = note("unknown-field", "A speed that no adapter knows is in `raw`. It cannot change the price")
UNKNOWN_COUNT = review(
    "unknown-count", "A number that no adapter knows is in `raw`, and may change the price", Effect.UNBOUNDED
)
UNEXPECTED_COUNT = review(
    "unexpected-count",
    "The provider sent a count that its adapter says it never sends",
    Effect.ANY_CONVENTION,
)

# Counts that do not agree with each other.
TOTAL_MISMATCH = review("total-mismatch", "The provider's total does not add up")
CONVENTION_CONFLICT = review(
    "convention-conflict", "The counts contradict the declared convention, or leave it open", Effect.ANY_CONVENTION
)
CONVENTION_ASSUMED = review(
    "convention-assumed",
    "The cache was used, the provider's convention is only assumed, and the counts fit both",
    Effect.ANY_CONVENTION,
)
CONVENTION_FROM_TOTAL = note("convention-from-total", "An unknown server's total decided the convention")
CONVENTION_OVERRIDDEN = note("convention-overridden", "The total fits the other convention, and yours was kept")
REASONING_FROM_TOTAL = note("reasoning-from-total", "Output that shows only in the total was counted as reasoning")
CACHE_EXCEEDS_INPUT = review("cache-exceeds-input", "Reads or writes are above an inclusive input", Effect.SHARE_BESIDE)
CACHE_OVERLAP = review(
    "cache-overlap",
    "Reads and writes each fit in the input, but not together. Only a note on a route that is known to count so",
    Effect.SHARE_BESIDE,
)
REASONING_EXCEEDS_OUTPUT = review(
    "reasoning-exceeds-output", "Reasoning is above an inclusive output", Effect.SHARE_BESIDE
)
LIFETIMES_EXCEED_WRITES = review(
    "lifetimes-exceed-writes", "The lifetimes add up to more than was written", Effect.RANGE
)
LIFETIMES_COMPLETED = note(
    "lifetimes-completed", "Writes with no stated lifetime got the provider's documented default"
)
LIFETIMES_INCOMPLETE = note("lifetimes-incomplete", "The lifetimes add up to less than was written")
MODALITIES_MISMATCH = note("modalities-mismatch", "The modalities do not add up to their counter")

# Calls that hold several pieces of work.
BREAKDOWN_MISMATCH = note("breakdown-mismatch", "A breakdown into parts does not add up, and is left in `raw`")
PART_INCOMPLETE = review("part-incomplete", "A part lacks a usable count")
UNKNOWN_PART = review("unknown-part", "A part has a new type, and was counted beside the rest")
CALLS_AMBIGUOUS = review("calls-ambiguous", "A file may hold several calls or one stream, and was read as one")
CALLS_DIFFER = review(
    "calls-differ", "The calls in one record have different providers, tiers, speeds or regions", Effect.UNBOUNDED
)

# What a layer did to the usage on its way here.
LIFETIMES_DROPPED = note("lifetimes-dropped", "The cache writes came without their lifetimes", Effect.ANY_LIFETIME)
WRITES_DROPPED = note("writes-dropped", "Any cache writes are counted as new input", Effect.ANY_WRITTEN)
TIER_NOT_CONFIRMED = review(
    "tier-not-confirmed", "The tier is taken from the request, and a cheaper tier may have served", Effect.MAY_BE_LESS
)
REQUESTS_SUMMED = note("requests-summed", "The counts are a sum over several requests", Effect.ANY_CONTEXT_TIER)
LAYER_DROPS_FEES = note(
    "layer-drops-fees", "The layer is known to drop some fees, and nothing shows that this call had any"
)
OUTPUT_OVERCOUNTED = review(
    "output-overcounted", "The layer is known to count a few output tokens twice", Effect.MAY_BE_LESS
)
USAGE_ESTIMATED = review("usage-estimated", "The layer counted the tokens itself", Effect.UNBOUNDED)
CACHE_DROPPED = review("cache-dropped", "The layer leaves out the cache's counts on this route", Effect.UNBOUNDED)
FEE_DROPPED = review("fee-dropped", "The payload shows a charged tool or unit, but not how much of it was used")

# What the provider charges for.
FREE_REFUSAL = note("free-refusal", "A refusal before any output is not billed")
SERVED_FROM_CACHE = note("served-from-cache", "A gateway answered from its own cache, so the bill is 0")
REFUSAL_BILLING_UNKNOWN = review(
    "refusal-billing-unknown", "A refusal's category is not known to be free or billed", Effect.MAY_BE_LESS
)
SEARCH_WITHOUT_SOURCES = review(
    "search-without-sources", "Before Gemini 3, Vertex charges only for a search that finds a page", Effect.MAY_BE_LESS
)
TOOL_INPUT_MIXED = review(
    "tool-input-mixed", "Free search results cannot be told from other tools' charged input", Effect.MAY_BE_LESS
)
BILLED_UNITS_ABSENT = review(
    "billed-units-absent", "The usage has the processed tokens, but not the billed ones", Effect.MAY_BE_LESS
)
# No adapter gives this now. Records of release 0.1.0 have it, and would lose their `low` if it were not declared.
BILLED_UNITS_UNKNOWN = review("billed-units-unknown", "The provider bills a unit that no adapter knows")
UPSTREAM_COST_ABSENT = review("upstream-cost-absent", "A call on your own key reports a fee, and no upstream cost")
BILLED_SEPARATELY = note("billed-separately", "A container is billed by time, apart from the request")
