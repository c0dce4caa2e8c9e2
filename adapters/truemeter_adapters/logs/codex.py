"""Codex's rollouts, in `~/.codex/sessions`.

A call's counts come in a `token_count` event, beside the thread's running totals, and newer releases write a
`token_usage_record` before it. An event is sent again whenever the rate limits change, and an older release's fork
copies its parent's lines with new times. So a call is known by its turn and by the thread's totals after it.

A call whose turn is not known, as in the tail of a file, counts only if no other call has the same totals.
"""

import os
import re
from dataclasses import dataclass, field
from functools import partial
from math import inf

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

_KINDS = ("session_meta", "turn_context", "event_msg", "response_item", "compacted", "token_usage_record")
_ABOUT_THE_THREAD = ("session_meta", "turn_context", "compacted", "thread_settings_applied", "web_search_call")
_COUNTS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
_TIERS = {"fast": "priority", "standard": "default"}
# Earlier releases dropped the count of cache writes, which GPT-5.6 charges for: github.com/openai/codex/issues/32479
_KEEPS_WRITES_FROM = (0, 145)
_AGES = 2**38  # seconds, which is more than any two times differ by


def _counts(usage: object) -> dict[str, int]:
    """Those that are above zero. After a compaction, an event has only an estimate in `total_tokens`."""
    return {name: count for name in _COUNTS if (count := to_count(view(usage).get(name)))}


@dataclass(slots=True)
class _Thread:
    """What the lines so far say about the thread."""

    is_whole: bool = False
    """Its lines start as a file does, with a `session_meta`, and name a model before the first call."""
    id: str | None = None
    provider: str | None = None
    project: object = None
    branch: object = None
    ancestors: set[str] = field(default_factory=set)
    """The threads whose lines it may have copied, with their own `session_meta`."""
    keeps_writes: bool = False
    turn: str | None = None
    """None where lines are missing that may have begun another."""
    model: str | None = None
    tier: str | None = None
    compacted: object = None
    searches: int = 0
    totals: dict[str, int] | None = None
    """Those of the latest event."""
    recorded: dict[str, int] | None = None
    """The counts of the latest `token_usage_record`."""


class Rollout(LogReader):
    usage_keys = frozenset({"payload"})

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._thread: _Thread | None = None
        self._counted_at = ""
        self._since_call: list[tuple[object, Json]] = []
        """The lines about the thread since the latest counts, with their kinds. The next counts show whose they are."""

    def read(self, line: Json) -> Said:
        payload = line["payload"]
        kind = payload.get("type") if line["type"] in ("event_msg", "response_item") else line["type"]
        if kind == "token_usage_record":
            totals, last = _counts(payload.get("thread_token_usage")), _counts(payload.get("usage"))
            thread = self._thread_at(totals, last, line)
            if totals and totals == thread.totals:
                return NoCall.REPEAT
            thread.recorded = last
            return self._call(thread, payload.get("usage"), totals, line)
        if kind == "token_count":
            return self._event(info, line) if (info := view(payload.get("info"))) else NoCall.OTHER
        if kind in _ABOUT_THE_THREAD:
            self._since_call.append((kind, line))
        return NoCall.OTHER

    def _thread_at(self, totals: dict[str, int], last: dict[str, int], counted: Json) -> _Thread:
        """The thread of the counts that come next. Its totals show where another file is joined on."""
        thread, lines, self._since_call = self._thread, self._since_call, []
        sent, earlier = totals.get("input_tokens"), thread and thread.totals and thread.totals.get("input_tokens")
        growth = sent - earlier if sent and earlier else last.get("input_tokens", 0)
        before, self._counted_at = self._counted_at, str(counted.get("timestamp"))
        # Equal totals are mostly an event that is sent again, which is never earlier, and is seldom a tail's first.
        is_a_copy = growth == 0 and (self._counted_at < before or (totals == last and thread and not thread.is_whole))
        metas = [place for place, (kind, _) in enumerate(lines) if kind == "session_meta"]
        if metas and (growth < 0 or is_a_copy):  # a file is joined on, from that line
            thread, lines = None, lines[metas[0] :]
        for kind, line in lines:
            thread = _after(thread, kind, line)
        thread = self._thread = thread or _Thread()
        if thread.totals and growth < 0:  # a tail is joined on, or Codex began its totals again
            thread.is_whole = thread.is_whole and not thread.tier  # a tail may be from before the tier was set
            thread.turn = thread.tier = thread.totals = thread.recorded = None
        elif thread.totals and growth > last.get("input_tokens", inf):  # lines are missing before this one
            thread.turn = None
        thread.is_whole = thread.is_whole and thread.model is not None
        return thread

    def _event(self, info: Json, line: Json) -> Said:
        usage = info.get("last_token_usage")
        totals, last = _counts(info.get("total_token_usage")), _counts(usage)
        thread = self._thread_at(totals, last, line)
        earlier, thread.totals = thread.totals, totals
        if (totals and totals == earlier) or thread.recorded == last:
            return NoCall.REPEAT
        calls = [self._call(thread, usage, totals, line)] if last else []
        if calls and earlier is None and not (thread.is_whole and totals == last):
            calls[0].summary = Summary(calls[0].scopes[0])  # a turn can begin with the last turn's event again
        # What the first totals hold beyond the last call is a parent's usage, or is in the lost start of the file.
        if thread.recorded is None and (earlier is not None or usage is None):
            missed = {name: count - (earlier or {}).get(name, 0) - last.get(name, 0) for name, count in totals.items()}
            if any(missed.values()) and min(missed.values()) >= 0:
                before = _counts({name: count - last.get(name, 0) for name, count in totals.items()})
                calls.append(gap := self._call(thread, dict.fromkeys(_COUNTS, 0) | missed, before, line, is_sum=True))
                if last:  # another file may have the lines that are missing here
                    gap.summary = Summary(may_hold=gap.scopes[:1])
        return calls or (NoCall.REPEAT if "total_token_usage" in info else NoCall.OTHER)

    def _call(
        self, thread: _Thread, usage: object, totals: dict[str, int], line: Json, *, is_sum: bool = False
    ) -> LoggedCall:
        payload, at, searches, thread.searches = line["payload"], to_time(line.get("timestamp")), thread.searches, 0
        position = f"codex {totals or at}"
        may_have_lost_tier = not (thread.tier or thread.is_whole) and totals not in ({}, _counts(usage))
        tiers = [None, "priority"] if may_have_lost_tier else [_TIERS.get(str(thread.tier), thread.tier)]
        if thread.keeps_writes and type(usage) is dict:
            usage = {"cache_write_input_tokens": 0, **usage}
        given = {
            # The id may be only a label in the user's config, such as `my-proxy`.
            "named": [thread.provider, self.log.provider],
            "model": text(payload.get("model")) or thread.model,
            "created_at": at,
        }
        read = partial(self._record, usage, given, searches, text(payload.get("response_id")), is_sum=is_sum)
        return LoggedCall(
            lambda: [read(tier) for tier in tiers],
            f"{position} {_counts(usage)} {thread.turn or thread.id or self.log.name}",
            # A whole file knows more than a tail, and the original is earlier than a fork's copy.
            thread.is_whole * _AGES - (at.timestamp() if at else 0),
            scopes=(position, f"codex {thread.id}", "codex rollouts"),
            summary=None if thread.turn else Summary(position),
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


def _after(thread: _Thread | None, kind: object, line: Json) -> _Thread:
    """The thread after a line that has no counts."""
    payload = line["payload"]
    if kind == "session_meta":
        return _after_meta(thread, payload)
    thread = thread or _Thread()
    if kind == "turn_context":
        own_id = thread.id if thread.is_whole and not thread.ancestors else None  # early releases have no turn ids
        thread.model, thread.turn = text(payload.get("model")), text(payload.get("turn_id")) or own_id
    elif kind == "compacted":
        thread.compacted = line.get("timestamp")
    elif kind == "thread_settings_applied":
        settings = view(payload.get("thread_settings"))
        thread.provider = text(settings.get("model_provider_id")) or thread.provider
        thread.tier = text(settings.get("service_tier")) or thread.tier
    elif view(payload.get("action")).get("type") in ("search", None):
        thread.searches += 1
    return thread


def _after_meta(thread: _Thread | None, meta: Json) -> _Thread:
    """A thread repeats this line when it is resumed, and a fork copies its parent's. Neither begins a thread."""
    id, release = text(meta.get("id")), re.fullmatch(r"(\d{1,9})\.(\d{1,9})\.\d+", str(meta.get("cli_version")))
    if thread is None or (thread.id not in (None, id) and id not in thread.ancestors):
        thread = _Thread(is_whole=True)
    if thread.id is None:
        thread.id, thread.provider = id, text(meta.get("model_provider"))
        thread.project, thread.branch = meta.get("cwd"), view(meta.get("git")).get("branch")
    thread.keeps_writes = release is not None and (int(release[1]), int(release[2])) >= _KEEPS_WRITES_FROM
    thread.ancestors.update(filter(None, [text(meta.get("forked_from_id"))]))
    return thread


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
