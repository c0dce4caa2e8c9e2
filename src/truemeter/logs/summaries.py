"""Reduces each summary, such as a session's totals or an agent's span, to what the calls in the files do not explain.

The innermost summaries come first, and a run comes before its session. What is left of a summary is then a call like
any other to the summaries around it.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial, reduce
from math import inf
from typing import NamedTuple

from truemeter import findings
from truemeter._base.money import ZERO
from truemeter.adapter.logs import Summary
from truemeter.logs.entries import GAPS, LEFT_OPEN, Cost, Entry, Offer, Traits, scope_digest
from truemeter.logs.packed import Entries
from truemeter.pricing import RateBook, price
from truemeter.pricing.findings import REQUEST_SIZES_UNKNOWN, WRITE_LIFETIME_UNKNOWN
from truemeter.record import UsageRecord

UNITEMIZED = "unitemized-sums"
_FILLABLE = (*GAPS.values(), findings.PLACEHOLDER_USAGE.code)
# The reasons for a summary's range that show again when its rest is priced. Any other leaves the rest as uncertain.
_PRICED_AGAIN = (None, LEFT_OPEN, REQUEST_SIZES_UNKNOWN.code, WRITE_LIFETIME_UNKNOWN.code, *GAPS.values())
_DEEPEST = 200  # scopes inside one another, which also ends a cycle
_SUMMED = findings.REQUESTS_SUMMED("these requests show only in a sum")
_NO_LIFETIMES = findings.LIFETIMES_DROPPED("the sum does not say how long the writes live")


class _Source(NamedTuple):
    programs: frozenset[str]
    model: str
    is_batch: bool

    def may_share_calls(self, other: "_Source") -> bool:
        """Another program's log, such as a gateway's, does not say which session or span a call was for."""
        is_alike = self.is_batch == other.is_batch and (self.model == other.model or not (self.model and other.model))
        return is_alike and self.programs.isdisjoint(other.programs)


class _Size(NamedTuple):
    at: float
    place: int
    input: int
    output: int


class Summaries:
    def __init__(self, entries: Entries, parents: dict[bytes, bytes], rates: RateBook | None) -> None:
        self._entries, self._parents, self._rates = entries, parents, rates
        self._wanted: set[bytes] = set()
        """The scopes that some summary names."""
        self._members: defaultdict[bytes | None, array[int]] = defaultdict(partial(array, "I"))
        """The places of the entries in each of those."""
        self._sources = {_source(traits) for traits in entries.traits() if not traits.is_summary}
        """Of the calls, and of what is left of the summaries so far."""
        self._sizes: dict[bytes | None, list[_Size]] = {}
        """Of the members of a scope in which runs are looked for, in the order of their times."""
        self._placed: Counter[tuple[bytes, bytes | None]] = Counter()
        """By scope and tree: how many of the scope's first members were found in that tree, and need no second look."""
        self._subtracted: set[int] = set()
        """The places of the calls that have been taken off a summary."""
        self._and_outer = lru_cache(maxsize=256)(self._with_outer_scopes)

    def reduce(self) -> int:
        """Change the entries in place. Gives the number of summaries that add nothing, which are removed."""
        if not (order := self._innermost_first()):
            return 0
        for place in self._entries.places(lambda traits: not traits.is_summary):
            self._join(place, self._entries.scopes(place))
        explained = 0
        for place, entry in self._entries.at(order):
            rest = self._unexplained(entry)
            if rest is not entry:
                self._entries[place] = rest
            if rest:
                self._join(place, rest.scopes)
                self._sources.add(_source(rest.traits))
            explained += rest is None
        return explained

    def _innermost_first(self) -> list[int]:
        """The places of the summaries. This also notes the scopes that they name."""
        ranked, above = [], {*self._parents.values()}
        for place, entry in self._entries.at(self._entries.places(lambda traits: traits.is_summary)):
            summary = entry.summary
            assert summary
            self._wanted.update(map(scope_digest, filter(None, (summary.scope, summary.run_of, *summary.may_hold))))
            # A span with no calls below it is a plain call, which any other summary may need to know of.
            has_calls = bool(summary.run_of or summary.may_hold or _digest(summary.scope) in above)
            depth = len(self._and_outer(entry.scopes))
            # Of two that may hold each other, the larger goes first, and so counts in full.
            ranked.append((has_calls, -depth, not summary.run_of, -entry.input, -entry.rank, place))
        return [place for *_, place in sorted(ranked)]

    def _upwards(self, scope: bytes) -> list[bytes]:
        found = [scope]
        while found[-1] in self._parents and len(found) < _DEEPEST:
            found.append(self._parents[found[-1]])
        return found

    def _with_outer_scopes(self, scopes: tuple[bytes, ...]) -> set[bytes]:
        return {each for scope in scopes for each in self._upwards(scope)}

    def _join(self, place: int, scopes: tuple[bytes, ...]) -> None:
        for scope in self._and_outer(scopes) & self._wanted:
            self._members[scope].append(place)

    def _unexplained(self, entry: Entry) -> Entry | None:
        """What is left of a summary. If that may be counted elsewhere too, it adds only to the top."""
        summary = entry.summary
        assert summary
        inside = dict(self._entries.at(self._members.get(_digest(summary.scope), ())))
        are_its_alone = bool(inside) and self._subtracted.isdisjoint(inside)
        self._subtracted.update(inside)
        rest = self._less(entry, inside) if inside else entry
        if rest is None or (summary.is_sure and are_its_alone and not rest.input):
            return rest  # at most these calls' own output is left, which no other call can explain
        in_its_session = [size for size in self._in_order(_digest(summary.run_of)) if size.place not in inside]
        if in_its_session and _is_a_run(rest, in_its_session):
            return None
        is_sure = summary.is_sure and not in_its_session and not self._may_hold_others(entry, summary)
        return rest if is_sure or not rest.traits.is_sure else rest.unsure(UNITEMIZED)

    def _in_order(self, scope: bytes | None) -> list[_Size]:
        members, known = self._members[scope], self._sizes.setdefault(scope, [])
        if len(known) != len(members):
            calls = self._entries.at(members)
            known[:] = sorted(_Size(call.at or 0, place, call.input, call.output or 0) for place, call in calls)
            members[:] = array("I", [size.place for size in known])
        return known

    def _may_hold_others(self, entry: Entry, summary: Summary) -> bool:
        """Whether a call that is in the report's least cost, and is not known to be in the summary, could be."""
        if (summary.run_of or summary.may_hold) and any(map(_source(entry.traits).may_share_calls, self._sources)):
            return True
        # If a call and the summary are in one tree of scopes, the tree has already shown that the call is not inside.
        outermost = self._upwards(scope_digest(summary.scope))[-1] if summary.scope else None
        for wider in map(scope_digest, summary.may_hold):
            members = self._members[wider]
            unplaced = range(self._placed[wider, outermost], len(members))
            for _, call in self._entries.at(members[index] for index in unplaced):
                if call.traits.is_sure and outermost not in self._and_outer(call.scopes):
                    return True
                self._placed[wider, outermost] += 1
        return False

    def _less(self, summary: Entry, inside: dict[int, Entry]) -> Entry | None:
        """What is left of a summary after the calls in its scope, whose gaps it then fills."""
        calls = [entry for entry in inside.values() if not _is_mention(entry)]
        sent = summary.input - sum(call.input for call in calls)
        output = (summary.output or 0) - sum(call.output or 0 for call in calls)
        if sent < 0 or output < 0 or not (summary.input or summary.output):
            # It does not hold all of these calls, so nothing says which of them to take off.
            return summary.unsure(UNITEMIZED) if sent > 0 or output > 0 else None
        if summary.traits.is_own_cost and calls and summary.traits.is_sure:
            return self._with_whole_cost(summary, inside, _difference(summary, calls, sent, output))
        gaps = {place: entry for place, entry in inside.items() if entry.traits.why in _FILLABLE}
        if summary.traits.status == "complete":
            self._fill(gaps)
        if not calls:
            return summary
        rest = _difference(summary, calls, sent, output)
        if summary.traits.why == findings.UNKNOWN_COUNT.code:
            return rest
        if not (sent or output or rest.units):
            return None
        if min(rest.new or 0, rest.cached or 0, rest.written or 0) < 0:
            return summary.unsure(UNITEMIZED)  # it divides its input in another way than its calls do
        offers = {offer for entry in (summary, *calls) for offer in entry.traits.offers}
        unfinished = [entry for entry in gaps.values() if entry.input]
        cost = Cost.any_of([each for offer in offers for each in self._costs(rest, offer, unfinished)])
        if summary.cost.high is None or summary.traits.why not in _PRICED_AGAIN:
            cost = Cost.any_of([cost, reduce(Cost.less, (call.cost for call in calls), summary.cost)])
        return rest.with_range(cost, summary.traits.why or LEFT_OPEN)

    def _fill(self, gaps: dict[int, Entry]) -> None:
        """What these entries left open is in the summary's rest, so each now costs just what it shows."""
        for place, entry in gaps.items():
            known = Cost.any_of([self._cost(entry, offer, summed=False) for offer in entry.traits.offers])
            filled = entry._replace(traits=entry.traits._replace(status="complete")).with_range(known, LEFT_OPEN)
            self._entries[place] = None if _is_mention(entry) else filled

    def _with_whole_cost(self, summary: Entry, inside: dict[int, Entry], rest: Entry) -> Entry:
        """With no rates, the log's own cost cannot be shared among the calls. The summary keeps all of it."""
        for place, entry in inside.items():
            free = entry.with_range(Cost(ZERO, ZERO, None), LEFT_OPEN)
            self._entries[place] = None if _is_mention(entry) else free
        return rest

    def _costs(self, rest: Entry, offer: Offer, unfinished: Sequence[Entry]) -> Iterator[Cost]:
        """The output that is left may be an unfinished call's, and then has the rate of that call's context tier."""
        if rest.input or not (unfinished and rest.output):
            yield self._cost(rest, offer, summed=True)
        if unfinished and rest.output:
            others = self._cost(rest._replace(output=0), offer, summed=True)
            for size in {min(call.input for call in unfinished), max(call.input for call in unfinished)}:
                call = rest._replace(new=size, cached=0, written=0, lifetimes={}, units={})
                whole = self._cost(call, offer, summed=False)
                yield others.plus(whole.less(self._cost(call._replace(output=0), offer, summed=False)))

    def _cost(self, entry: Entry, offer: Offer, *, summed: bool) -> Cost:
        has_lifetimes = sum(entry.lifetimes.values()) == (entry.written or 0)
        usage = UsageRecord(
            **offer._asdict(),
            created_at=datetime.fromtimestamp(entry.at, UTC) if entry.at else None,
            cache_convention="additive",
            reasoning_convention="included",
            reported_input_tokens=entry.new or 0,
            cache_read_tokens=entry.cached or 0,
            cache_write_tokens=entry.written or 0,
            cache_write_by_ttl=entry.lifetimes if has_lifetimes else {},
            reported_output_tokens=entry.output or 0,
            units={**entry.units},
            findings=(*([_SUMMED] if summed else []), *([] if has_lifetimes else [_NO_LIFETIMES])),
        )
        return Cost.of(price(usage, self._rates))


@lru_cache(maxsize=4096)
def _source(traits: Traits) -> _Source:
    return _Source(frozenset(traits.programs), traits.model, traits.offers[0].service_tier == "batch")


def _digest(scope: str | None) -> bytes | None:
    return scope_digest(scope) if scope else None


def _is_mention(entry: Entry) -> bool:
    """Whether it stands for paid work that the log gives no counts for."""
    return not entry.requests and entry.traits.why in _FILLABLE


def _difference(summary: Entry, calls: Sequence[Entry], sent: int, output: int) -> Entry:
    """The summary's counts less those of the calls. Its cost is still the whole summary's."""

    def left(name: str) -> int | None:
        whole = getattr(summary, name)
        count = (whole or 0) - sum(getattr(call, name) or 0 for call in calls) if sent else 0
        return None if whole is None and not count else count

    lifetimes, units = Counter(summary.lifetimes), Counter(summary.units)
    for call in calls:
        lifetimes -= Counter(call.lifetimes)
        units -= Counter(call.units)
    times = [at for entry in (summary, *calls) for at in (entry.at, entry.last_at) if at]
    # A call that was logged with no input is taken to be the request that the sum has more input for.
    has_more = bool(sent) and all(call.input for call in calls)
    return summary._replace(
        new=left("new"),
        cached=left("cached"),
        written=left("written"),
        output=output,
        requests=max(summary.requests - sum(call.requests for call in calls), has_more),
        lifetimes=dict(lifetimes),
        units=dict(units),
        at=min(times, default=None),
        last_at=max(times, default=None),
        turn=None,
    )


def _is_a_run(summary: Entry, calls: list[_Size]) -> bool:
    """Whether some of these calls, one after another, have exactly the summary's input, and all of its output."""
    sent, output, output_at = 0, 0, {0: 0}
    for call in calls:
        sent, output = sent + call.input, output + call.output
        if output - output_at.get(sent - summary.input, inf) >= (summary.output or 0):
            return True
        output_at[sent] = output
    return False
