"""The rules for awkward data. They check a call's counts against each other, and say what is odd about them.

1. Counts are kept as sent. Nothing is clamped, and an absent count stays None.
2. The provider's own total is a check on the conventions. It changes them only for an unknown server.
3. A convention that is only assumed gives no total, unless the response bears it out or states its own cost.
4. What could change the bill asks for review. What is merely unusual is a note.
"""

import re
from collections.abc import Iterator
from itertools import product, starmap
from typing import NamedTuple, TypedDict

from truemeter import findings
from truemeter._normalize.measured import Measured
from truemeter._normalize.options import Given
from truemeter._normalize.unknown import judge_unknown
from truemeter.adapter import Serves
from truemeter.adapter.reading import Counters, Stated
from truemeter.findings import Finding
from truemeter.record import Convention, Status

_OTHER: dict[Convention, Convention] = {"included": "additive", "additive": "included"}
_SHARES_OF = {"input": "input", "cached_input": "cache_read", "tool_input": "tool_input", "output": "output"}
_CACHE = ("cache_read", "cache_write")


class CountFields(TypedDict):
    """The fields of `record.Counts`, in order."""

    cache_convention: Convention
    reasoning_convention: Convention
    reported_input_tokens: int | None
    reported_output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    tool_input_tokens: int | None
    cache_write_by_ttl: dict[str, int]
    modalities: dict[str, dict[str, int]]


class _Conventions(NamedTuple):
    cache: Convention
    reasoning: Convention


class _Explained(NamedTuple):
    """How to read counts whose total is not the expected one."""

    finding: Finding
    cache: Convention
    reasoning: Convention
    hidden_reasoning: int | None = None


def settle(fields: CountFields, measured: Measured, served: Serves, stated: Stated) -> tuple[Status, list[Finding]]:
    """Put a call's counts and their conventions in the fields of its record or part. Gives its status and findings."""
    counts, groups, found = measured.counts, measured.groups, [*measured.findings]
    cache, reasoning = stated.cache_convention or served.cache, stated.reasoning_convention or served.reasoning
    sent_in, sent_out, total = counts.get("input"), counts.get("output"), counts.get("total")
    read, write, thought = counts.get("cache_read"), counts.get("cache_write"), counts.get("reasoning")
    tool = counts.get("tool_input")
    if lifetimes := groups.get("ttl"):
        listed = sum(lifetimes.values())
        if "cache_write" not in counts:
            write, counts = listed, {**counts, "cache_write": listed}
        elif write is not None and listed != write:
            kind = findings.LIFETIMES_EXCEED_WRITES if listed > write else findings.LIFETIMES_INCOMPLETE
            found.append(kind(f"the lifetimes add up to {listed}, but {write} tokens were written"))
    if served.never_reports and (read or write or thought):
        found += _unexpected(counts, served, stated)

    status: Status = "complete"
    if sent_in is None or sent_out is None:
        if not (measured.tokenless and groups.get("units")):
            status = "partial" if counts else "missing"
            found += _absent(counts)
    elif total is not None:
        # Where no count stands beside the two main ones, the total is simply their sum.
        beside = tool or (thought and reasoning == "additive") or ((read or write) and cache == "additive")
        adds_up = total == (_sum(counts, cache, reasoning) if beside else sent_in + sent_out)
        if not adds_up and (explained := _explain_total(counts, total, served, stated)):
            found.append(explained.finding)
            cache, reasoning, thought = explained.cache, explained.reasoning, explained.hidden_reasoning or thought

    cached = read + write if read and write else read or write
    if cached and cache == "included" and sent_in is not None and cached > sent_in:
        found.append(_too_much_cache(sent_in, [*filter(None, (read, write))], served, measured.model))
    if thought and reasoning == "included" and sent_out is not None and thought > sent_out:
        message = f"{thought} reasoning tokens do not fit in an output of {sent_out}"
        found.append(findings.REASONING_EXCEEDS_OUTPUT(message))
    modalities = {}
    for group, shares in groups.items():
        if group in _SHARES_OF and shares:
            modalities[group] = shares
            if (shared := sum(shares.values())) and shared != counts.get(_SHARES_OF[group]):
                found += _check_shares(group, shares, counts)
    if measured.unknown:
        found += judge_unknown(measured.unknown, stated)

    fields["cache_convention"], fields["reasoning_convention"] = cache, reasoning
    fields["reported_input_tokens"], fields["reported_output_tokens"] = sent_in, sent_out
    fields["cache_read_tokens"], fields["cache_write_tokens"] = read, write
    fields["reasoning_tokens"], fields["tool_input_tokens"] = thought, tool
    fields["cache_write_by_ttl"], fields["modalities"] = lifetimes or {}, modalities
    return status, found


def assumed_cache(measured: Measured, counts: CountFields, served: Serves, given: Given) -> Iterator[Finding]:
    """For a provider whose cache convention is only assumed: a review, unless this response settles it."""
    sent_in, total = counts["reported_input_tokens"], measured.counts.get("total")
    cached = (counts["cache_read_tokens"] or 0) + (counts["cache_write_tokens"] or 0)
    if not cached or sent_in is None or given.stated.cache_convention or measured.cost is not None:
        return
    if cached > sent_in:
        return  # the cache must be additive; if the adapter says otherwise, another finding reports that
    settled = {**measured.counts, "cache_write": counts["cache_write_tokens"]}
    if any(total == _sum(settled, cache, counts["reasoning_convention"], served.total_omits) for cache in _OTHER):
        return
    yield findings.CONVENTION_ASSUMED(
        f"the input of {sent_in} may or may not include the {cached} cached tokens, and {given.writer.name} is only "
        f"assumed to be {served.cache!r}: pass cache_convention, or run `truemeter probe BASE_URL --model MODEL`"
    )


def _sum(counts: Counters, cache: Convention, reasoning: Convention, omitted: tuple[str, ...] = ()) -> int:
    """What the provider's total should be under these conventions."""
    total = (counts.get("input") or 0) + (counts.get("output") or 0)
    if "tool_input" in counts and "tool_input" not in omitted:
        total += counts["tool_input"] or 0
    if reasoning == "additive" and "reasoning" not in omitted:
        total += counts.get("reasoning") or 0
    if cache == "additive":
        total += (counts.get("cache_read") or 0) + (counts.get("cache_write") or 0)
    return total


def _explain_total(counts: Counters, total: int, served: Serves, stated: Stated) -> _Explained | None:
    """How to read counts whose total is unexpected. None if the provider's known omissions explain the total."""
    cache, reasoning = stated.cache_convention or served.cache, stated.reasoning_convention or served.reasoning
    expected = _sum(counts, cache, reasoning, served.total_omits)
    if total == expected:
        return None
    if served.reasoning_only_in_total and reasoning == "additive" and total > expected and not counts.get("reasoning"):
        message = f"{total - expected} tokens show only in the total of {total}"
        return _Explained(findings.REASONING_FROM_TOTAL(message), cache, reasoning, total - expected)

    pairs = starmap(_Conventions, product((cache, _OTHER[cache]), (reasoning, _OTHER[reasoning])))
    fitting = [pair for pair in pairs if total == _sum(counts, *pair, served.total_omits)]
    if not fitting:
        message = f"the provider's total is {total}, but its counts add up to {expected}"
        return _Explained(findings.TOTAL_MISMATCH(message), cache, reasoning)

    # A convention makes no difference to a count of zero, so prefer the answer that changes least.
    fit = min(fitting, key=lambda each: (each.cache != cache) + (each.reasoning != reasoning))
    changed = [kind for kind, sent in (("cache", cache), ("reasoning", reasoning)) if getattr(fit, kind) != sent]
    said = " and ".join(f"{kind} is {getattr(fit, kind)}" for kind in changed)
    message = f"the total of {total} adds up only if {said}"
    if all(getattr(stated, f"{kind}_convention") for kind in changed):
        return _Explained(findings.CONVENTION_OVERRIDDEN(f"{message}; the caller's is kept"), cache, reasoning)
    either_one = (_OTHER[cache], reasoning) in fitting and (cache, _OTHER[reasoning]) in fitting
    if served.follows_total and (not either_one or stated.cache_convention or stated.reasoning_convention):
        found = findings.CONVENTION_FROM_TOTAL(message)
        return _Explained(found, stated.cache_convention or fit.cache, stated.reasoning_convention or fit.reasoning)
    message += "; pass cache_convention or reasoning_convention to say so"
    return _Explained(findings.CONVENTION_CONFLICT(message), cache, reasoning)


def _absent(counts: Counters) -> Iterator[Finding]:
    for name in ("input", "output"):
        if counts and name not in counts:
            yield findings.COUNT_ABSENT(f"the usage has no {name} count")


def _unexpected(counts: Counters, served: Serves, stated: Stated) -> Iterator[Finding]:
    """No fixture can test the convention of a count that is said never to come."""
    overrides = stated.cache_convention, stated.reasoning_convention
    for kind, override, counters in zip(("cache", "reasoning"), overrides, (_CACHE, ("reasoning",)), strict=True):
        if kind in served.never_reports and override is None and any(map(counts.get, counters)):
            yield findings.UNEXPECTED_COUNT(f"the adapter expects no {kind} count: pass {kind}_convention to read it")


def _check_shares(group: str, shares: dict[str, int], counts: Counters) -> Iterator[Finding]:
    whole, thought, shared = counts.get(_SHARES_OF[group]), counts.get("reasoning"), sum(shares.values())
    if whole is None or (group == "output" and thought and shared + thought == whole):
        return
    # Many providers list only audio or images. A list that has text in it should add up to the whole.
    if shared > whole or shares.get("text"):
        yield findings.MODALITIES_MISMATCH(f"{group} by modality adds up to {shared}, not {whole}")


def _too_much_cache(sent_in: int, cached: list[int], served: Serves, model: str | None) -> Finding:
    if max(cached) > sent_in:
        return findings.CACHE_EXCEEDS_INPUT(f"{max(cached)} cached tokens do not fit in an input of {sent_in}")
    overlap = findings.CACHE_OVERLAP(f"{cached[0]} read and {cached[1]} written overlap in an input of {sent_in}")
    is_habit = served.overlap_models and re.search(served.overlap_models, model or "")
    return overlap.model_copy(update={"severity": "note"}) if is_habit else overlap
