"""Merges the lines that are about one call, in whichever files they are and whichever readers found them.

A call has up to two ids: its log's own key, and the id of the provider's response. Lines that share either are one
call. Where it cannot be told whether two lines are one call, the range covers both readings.
"""

from collections import defaultdict
from dataclasses import replace
from math import inf

from truemeter.adapter.logs import Summary, flagged
from truemeter.jobs import job_id, settled
from truemeter.logs.entries import Cost, Entry, digest, entry_of
from truemeter.logs.options import Options
from truemeter.logs.packed import Entries, Packed, having, known_traits, pack, unpack
from truemeter.logs.reading import Batch, JobLine, formats

GUESSED = "guessed-repeats"
DISAGREEING = "disagreeing-lines"
_COMPLETENESS = {"missing": 0, "partial": 1, "complete": 2}
_MOST_SCOPES = 1000  # of one call, so that its endless copies in other sessions take no longer than other lines


class Calls:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._by_id: dict[bytes | int, Packed] = {}
        self._jobs: dict[str, JobLine] = {}
        self._unkeyed = 0
        self.merged = 0
        """The number of lines that repeated another."""

    def add(self, batch: Batch) -> None:
        known_traits.update(batch.traits)
        for key, packed in zip(batch.keys, batch.entries, strict=True):
            self._put(key, packed)
        for line in batch.jobs:
            id = str(job_id(line.usage))
            self._jobs[id] = self._later_reading(self._jobs[id], line) if id in self._jobs else line

    def each_once(self) -> Entries:
        """An entry for each call or summary, in the order of the files. Call it once, after the last batch."""
        for id, (call, usage, program, file) in self._jobs.items():
            if usage.service_tier == "batch":
                # A file of results names no batch, so any may be this one's.
                call = replace(call, summary=Summary(f"job {usage.response_id}", may_hold=("batch results",)))
            # The job's id is also the key of an attempt that polled it and got no answer.
            self._put(digest(id), pack(entry_of(replace(call, rank=inf), [usage], program, file, self._options)))
        has_second_id = having(lambda traits: traits.id_kind == "unique" and traits.is_sure)
        for key in [key for key, packed in self._by_id.items() if has_second_id(packed)]:
            self._file_by_response(unpack(self._by_id.pop(key)))
        entries = Entries(self._by_id.values())
        self._by_id.clear()
        _mark_lookalikes(entries)
        return entries

    def _put(self, key: bytes | None, packed: Packed) -> None:
        if key is None:
            self._unkeyed += 1
            self._by_id[self._unkeyed] = packed
        elif key not in self._by_id:
            self._by_id[key] = packed
        else:
            self.merged += 1
            earlier, later = unpack(self._by_id[key]), unpack(packed)
            is_earlier = later.rank < earlier.rank or (later.rank == earlier.rank and _is_sharper(earlier, later))
            kept, other = (earlier, later) if is_earlier else (later, earlier)
            self._by_id[key] = pack(_completed(kept, other))
            is_same_moment = kept.at and other.at and int(kept.at) == int(other.at)
            if other.guess and not (is_same_moment and kept.traits.id_kind):
                self._put(None, pack(other.unsure(GUESSED)._replace(scopes=())))

    def _file_by_response(self, entry: Entry) -> None:
        """Another log's view of that response may be there already."""
        response = entry.response
        assert response
        if found := self._by_id.get(response):
            self.merged += 1
            entry = _of_both_views(unpack(found), entry)
        self._by_id[response] = pack(entry)

    def _later_reading(self, earlier: JobLine, later: JobLine) -> JobLine:
        """The job keeps the time and labels of its order, and a stored bill only if it is the merged record's."""
        self.merged += 1
        usage = settled(earlier.usage, later.usage)
        order = min(earlier, later, key=lambda line: (line.call.at is None, str(line.call.at)))
        bill = next((line.call.bill for line in (later, earlier) if line.usage == usage and line.call.bill), None)
        usage = flagged(usage, created_at=order.usage.created_at or usage.created_at)
        return order._replace(call=replace(order.call, bill=bill), usage=usage)


def _mark_lookalikes(entries: Entries) -> None:
    """Two programs' lines with the same model and counts may be one call, unless their response ids differ."""
    writers: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for traits in entries.traits():
        writers[traits.model].add(traits.programs)
    # By model and counts, and then by the programs that logged them: the response ids of the calls so far.
    seen: defaultdict[object, dict[tuple[str, ...], set[object]]] = defaultdict(dict)
    for place, entry in entries.at(entries.places(lambda traits: len(writers[traits.model]) > 1)):
        alike, programs = seen[entry.traits.model, entry.input, entry.output], entry.traits.programs
        # Lines that share a unique id are merged by now, so such an id equals no other, just as a place does not.
        id = place if entry.traits.id_kind in ("key", "unique") else entry.response
        of_other_programs = (ids for each, ids in alike.items() if {*each}.isdisjoint(programs))
        if entry.input and any(id is None or None in ids or id in ids for ids in of_other_programs):
            entries[place] = entry.unsure(GUESSED)
        elif entry.traits.is_sure:
            alike.setdefault(programs, set()).add(id)


def _of_both_views(one: Entry, other: Entry) -> Entry:
    """One entry for two lines that have one response id, such as an attempt and a span."""
    best, rest = sorted((one, other), key=lambda each: (-_COMPLETENESS[each.traits.status], each.traits.is_rewritten))
    entry, cost = _completed(best, rest), Cost.any_of((best.cost, rest.cost))
    if best.traits.status != rest.traits.status:
        return entry
    if (best.input, best.output) != (rest.input, rest.output) or _are_two_requests(best, rest):
        # A server may give all its responses one id, and a gateway may answer from its own cache.
        return entry.with_range(cost._replace(high=best.cost.plus(rest.cost).high), DISAGREEING)
    if _is_sharper(rest, best):
        return _completed(rest, best)
    if (
        best.cost[:2] == rest.cost[:2]
        or _is_sharper(best, rest)
        or best.traits.is_rewritten != rest.traits.is_rewritten
    ):
        return entry
    return entry.with_range(cost, DISAGREEING)


def _are_two_requests(one: Entry, other: Entry) -> bool:
    shared = {*one.traits.programs}.intersection(other.traits.programs)
    return any(each.keys_are_requests and each.name in shared for each in formats().found)


def _is_sharper(one: Entry, other: Entry) -> bool:
    """Whether it has the same counts and a narrower range, as when only one copy of a log shows the next turn."""
    counts = [(each.input, each.cached or 0, each.written or 0, each.output) for each in (one, other)]
    is_settled = other.traits.why != DISAGREEING
    return is_settled and counts[0] == counts[1] and other.cost.holds(one.cost) and not one.cost.holds(other.cost)


def _completed(kept: Entry, other: Entry) -> Entry:
    """The entry that counts, in the other line's scopes too, and with the labels and ids that only the other has."""
    labels = tuple(own or others for own, others in zip(kept.traits.labels, other.traits.labels, strict=True))
    programs = tuple(sorted({*kept.traits.programs, *other.traits.programs}))
    id_kind = kept.traits.id_kind or other.traits.id_kind
    return kept._replace(
        traits=kept.traits._replace(labels=labels, programs=programs, id_kind=id_kind),
        at=kept.at or other.at,
        response=kept.response or other.response,
        scopes=tuple(dict.fromkeys((*kept.scopes, *other.scopes)))[:_MOST_SCOPES],
    )
