"""Codex's rollouts, in `~/.codex/sessions`.

A call's counts come in a `token_count` event, beside the thread's running totals, and newer releases write a
`token_usage_record` before it. An event is sent again whenever the rate limits change. An older release's fork
copies its parent's lines with new times. So a call is known by its content, which is its counts and the totals after
it, and by its turn, or its thread where there is no turn id.
"""

import os
import re
from collections.abc import Sequence
from functools import partial

from truemeter.adapter import (
    Json,
    Log,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    Summary,
    UsageRecord,
    flagged,
    text,
    to_count,
    to_time,
    view,
)
from truemeter_adapters.logs._codex_compactions import Compactions
from truemeter_adapters.logs._codex_thread import Thread, Threads, rank

_KINDS = ("session_meta", "turn_context", "event_msg", "response_item", "compacted", "token_usage_record")
_COUNTS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
_CHATTER = re.compile(rb'"(response_item|event_msg)","payload":\{"type":"(?!web_search_call|thread_settings)\w+"')


def _counts(usage: object) -> dict[str, int]:
    """Those that are above zero. After a compaction, an event has only an estimate in `total_tokens`."""
    return {name: count for name in _COUNTS if (count := to_count(view(usage).get(name)))}


class Rollout(LogReader):
    usage_keys = frozenset({"payload"})

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._threads, self._compactions = Threads(), Compactions(log)

    def read(self, line: Json) -> Said:
        payload = line["payload"]
        kind = payload.get("type") if line["type"] in ("event_msg", "response_item") else line["type"]
        if kind == "token_usage_record":
            return self._counted(payload.get("usage"), _counts(payload.get("thread_token_usage")), line)
        if kind == "token_count" and (info := view(payload.get("info"))):
            return self._counted(info.get("last_token_usage"), _counts(info.get("total_token_usage")), line)
        self._threads.note(kind, line)
        if kind == "compacted":
            self._compactions.note(line, self._threads.latest)
        return NoCall.OTHER

    def finish(self) -> Sequence[LoggedCall]:
        return self._compactions.release(self._threads.latest, is_followed=False)

    def _counted(self, usage: object, totals: dict[str, int], line: Json) -> Said:
        last, is_record = _counts(usage), line["type"] == "token_usage_record"
        thread, step = self._threads.at(totals, last, line)
        if step == "repeated":
            return NoCall.REPEAT
        earlier = None if step == "branched" else thread.totals.get(line["type"])
        is_repeat = (totals and totals == earlier) or (thread.recorded == last and not is_record)
        calls = [] if is_repeat or not (last or is_record) else [self._call(thread, usage, totals, line)]
        thread.totals[line["type"]], thread.recorded = totals, last if is_record else thread.recorded
        # What the first totals hold beyond the last call is a parent's usage, or is in the lost start of the file.
        if not is_repeat and (is_record or thread.recorded is None) and (earlier is not None or usage is None):
            missed = {name: count - (earlier or {}).get(name, 0) - last.get(name, 0) for name, count in totals.items()}
            if any(missed.values()) and min(missed.values()) >= 0:
                before = _counts({name: count - last.get(name, 0) for name, count in totals.items()})
                calls.append(gap := self._call(thread, dict.fromkeys(_COUNTS, 0) | missed, before, line, is_sum=True))
                if last:  # another file may have the lines that are missing here
                    gap.summary = Summary(is_sure=False)
        if not calls:
            return NoCall.REPEAT
        return [*self._compactions.release(thread, is_followed=step not in ("first", "joined")), *calls]

    def _call(
        self, thread: Thread, usage: object, totals: dict[str, int], line: Json, *, is_sum: bool = False
    ) -> LoggedCall:
        payload, at, searches, thread.searches = line["payload"], to_time(line.get("timestamp")), thread.searches, 0
        last = _counts(usage)
        content = f"codex {totals or at} {last}"
        is_first_call = totals in ({}, last)
        tiers = thread.tiers(is_first_call=is_first_call)
        if thread.keeps_writes and type(usage) is dict:
            usage = {"cache_write_input_tokens": 0, **usage}
        given = thread.terms(self.log, at) | {"model": text(payload.get("model")) or thread.model}
        read = partial(self._record, usage, given, searches, text(payload.get("response_id")), is_sum=is_sum)
        return LoggedCall(
            lambda: [read(tier) for tier in tiers],
            f"{content} {thread.turn or thread.id or self.log.name} {thread.restarts}",
            rank(2 * thread.is_certain + bool(thread.tier), at),
            scopes=(content, _in_thread(thread, content), f"codex {thread.id}", "codex rollouts"),
            summary=_as_a_copy(thread, content, is_first_call=is_first_call),
            session=thread.id,
            conversation=thread.compacted,
            project=thread.project,
            branch=thread.branch,
        )

    def _record(
        self, usage: object, given: Json, searches: int, id: str | None, tier: str | None, *, is_sum: bool
    ) -> UsageRecord:
        payload = {"total_token_usage" if is_sum else "last_token_usage": usage}
        record = self.log.record(payload, service_tier=tier, **given)
        if searches:
            record = flagged(record, units={"web_search": searches})
        return flagged(record, response_id=id) if id else record


def _in_thread(thread: Thread, content: str) -> str:
    return f"{content} {thread.id} {thread.restarts}"


def _as_a_copy(thread: Thread, content: str, *, is_first_call: bool) -> Summary | None:
    """A copy of a call that may lack the original's key is a summary of the original, which has the same content."""
    if not thread.turn and (thread.ancestors or not thread.id):
        return Summary(content)
    if thread.has_branches or not thread.is_certain:
        return Summary(_in_thread(thread, content), may_hold=[content])
    # A tail may begin with an earlier turn's event, sent again. If that was the first call, the tail looks whole.
    return Summary(_in_thread(thread, content)) if is_first_call and thread.turn else None


def _is_chatter(data: bytes) -> bool:
    # A file with no last line break puts the next file's first line, which names its thread, on the same line.
    return _CHATTER.search(data, 0, 200) is not None and b'}{"' not in data


log = LogFormat(
    "codex",
    claims=lambda line: (
        type(line.get("payload")) is dict and (line.get("type") in _KINDS or {"type", "ordinal"} <= line.keys())
    ),
    reader=Rollout,
    source="rollouts written by Codex 0.177.4; github.com/ccusage/ccusage for the lines of older releases",
    not_usage=frozenset({"content", "result", "output", "arguments", "item", "replacement_history", "goal"})
    | {"latest_token_usage_record", "changes"},
    is_chatter=_is_chatter,
    usual_paths=lambda: [
        f"{os.getenv('CODEX_HOME') or '~/.codex'}/{name}" for name in ("sessions", "archived_sessions")
    ],
)
