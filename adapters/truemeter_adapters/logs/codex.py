"""Codex's rollouts, in `~/.codex/sessions`.

A call's counts come in a `token_count` event, beside the thread's running totals, and newer releases write a
`token_usage_record` before it. An event is sent again whenever the rate limits change, and an older release's fork
copies its parent's lines with new times. So a call is known by its turn and by the thread's totals after it.

A call whose turn is not known, as in the tail of a file, counts only if no other call has the same counts and totals.
"""

import os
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
from truemeter_adapters.logs._codex_thread import Thread, Threads

_KINDS = ("session_meta", "turn_context", "event_msg", "response_item", "compacted", "token_usage_record")
_COUNTS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
_TIERS = {"fast": "priority", "standard": "default"}
_AGES = 2**38  # seconds, which is more than any two times differ by


def _counts(usage: object) -> dict[str, int]:
    """Those that are above zero. After a compaction, an event has only an estimate in `total_tokens`."""
    return {name: count for name in _COUNTS if (count := to_count(view(usage).get(name)))}


class Rollout(LogReader):
    usage_keys = frozenset({"payload"})

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._threads = Threads()

    def read(self, line: Json) -> Said:
        payload = line["payload"]
        kind = payload.get("type") if line["type"] in ("event_msg", "response_item") else line["type"]
        if kind == "token_usage_record":
            totals, last = _counts(payload.get("thread_token_usage")), _counts(payload.get("usage"))
            thread = self._threads.at(totals, last, line)
            thread.recorded = last
            return self._call(thread, payload.get("usage"), totals, line)
        if kind == "token_count":
            return self._event(info, line) if (info := view(payload.get("info"))) else NoCall.OTHER
        self._threads.note(kind, line)
        return NoCall.OTHER

    def _event(self, info: Json, line: Json) -> Said:
        usage = info.get("last_token_usage")
        totals, last = _counts(info.get("total_token_usage")), _counts(usage)
        thread = self._threads.at(totals, last, line)
        earlier, thread.totals = thread.totals, totals
        if (totals and totals == earlier) or thread.recorded == last:
            return NoCall.REPEAT
        calls = [self._call(thread, usage, totals, line)] if last else []
        if calls and earlier is None and not (thread.is_whole or calls[0].summary):
            calls[0].summary = Summary(calls[0].scopes[0])  # a tail can begin with the last turn's event, sent again
        # What the first totals hold beyond the last call is a parent's usage, or is in the lost start of the file.
        if thread.recorded is None and (earlier is not None or usage is None):
            missed = {name: count - (earlier or {}).get(name, 0) - last.get(name, 0) for name, count in totals.items()}
            if any(missed.values()) and min(missed.values()) >= 0:
                before = _counts({name: count - last.get(name, 0) for name, count in totals.items()})
                calls.append(gap := self._call(thread, dict.fromkeys(_COUNTS, 0) | missed, before, line, is_sum=True))
                if last:  # another file may have the lines that are missing here
                    gap.summary = Summary(may_hold=[f"codex {before}"])
        return calls or (NoCall.REPEAT if "total_token_usage" in info else NoCall.OTHER)

    def _call(
        self, thread: Thread, usage: object, totals: dict[str, int], line: Json, *, is_sum: bool = False
    ) -> LoggedCall:
        payload, at, searches, thread.searches = line["payload"], to_time(line.get("timestamp")), thread.searches, 0
        content = f"codex {totals or at} {_counts(usage)}"
        is_tail = not thread.is_whole and (thread.model or not thread.id)
        may_have_lost_tier = is_tail and not thread.tier and totals not in ({}, _counts(usage))
        tiers = [None, "priority"] if may_have_lost_tier else [_TIERS.get(str(thread.tier), thread.tier)]
        if thread.keeps_writes and type(usage) is dict:
            usage = {"cache_write_input_tokens": 0, **usage}
        given = {
            # The id may be only a label in the user's config, such as `my-proxy`.
            "named": [thread.provider, self.log.provider],
            "model": text(payload.get("model")) or thread.model,
            "created_at": at,
        }
        summary = None if thread.turn else Summary(content)
        if thread.turn and not thread.model:  # a very early release, or a tail that starts at a repeated `session_meta`
            summary = Summary(may_hold=[content])
        read = partial(self._record, usage, given, searches, text(payload.get("response_id")), is_sum=is_sum)
        return LoggedCall(
            lambda: [read(tier) for tier in tiers],
            f"{content} {thread.turn or thread.id or self.log.name}",
            # A whole file knows more than a tail, and the original is earlier than a fork's copy.
            thread.is_whole * _AGES - (at.timestamp() if at else 0),
            scopes=(content, f"codex {totals}", f"codex {thread.id}", "codex rollouts"),
            summary=summary,
            session=thread.id,
            conversation=thread.compacted,
            project=thread.project,
            branch=thread.branch,
        )

    def _record(
        self, usage: object, given: Json, searches: int, id: str | None, tier: str | None, *, is_sum: bool
    ) -> UsageRecord:
        payload = {"total_token_usage" if is_sum else "last_token_usage": usage}
        record = self.log.record(payload, implied="openai", via="codex", service_tier=tier, **given)
        if searches:
            record = flagged(record, units={"web_search": searches})
        return flagged(record, response_id=id) if id else record


def _is_chatter(data: bytes) -> bool:
    # A file with no last line break puts the next file's first line, which names its thread, on the same line.
    return b'"type":"response_item"' in data[:120] and b"web_search_call" not in data[:200] and b'}{"' not in data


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
