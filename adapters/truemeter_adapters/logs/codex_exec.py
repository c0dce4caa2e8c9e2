"""What `codex exec --json` prints. It names no model and no time, and a turn's usage is the thread's running total.

A fork's totals start from its parent's, and no line says whether a thread is a fork. So any thread may hold another's
calls, unless the user says that there are no forks.
"""

from collections import defaultdict
from collections.abc import Sequence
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
    view,
)
from truemeter_adapters.logs._codex_thread import is_search

_KINDS = ("thread.started", "turn.started", "turn.completed", "turn.failed", "item.started", "item.completed")
# The scopes of totals and calls that name no thread, as in the tail of a file. They may be any thread's.
_OF_NO_THREAD = (f"codex exec {None}", f"codex {None}")


@dataclass(slots=True)
class _Thread:
    first: Json = field(default_factory=dict)
    """The first totals since they last fell."""
    sent: float = inf
    """The input in the latest totals."""
    seen: set[str] = field(default_factory=set)
    """Totals that come a second time are from a copy of the log."""
    searches: int = 0
    turn_searches: int = 0
    unfinished: int = 0
    """The turns that have begun since the latest totals."""


class Exec(LogReader):
    usage_keys = frozenset({"usage"})

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._id: str | None = None
        self._threads: defaultdict[str | None, _Thread] = defaultdict(_Thread)

    def read(self, line: Json) -> Said:
        kind, item = line["type"], view(line.get("item"))
        if kind == "thread.started":
            self._id = text(line.get("thread_id"))
        thread = self._threads[self._id]
        if kind == "turn.started":
            thread.unfinished += 1
            thread.turn_searches = 0
        elif kind == "item.completed" and item.get("type") == "web_search" and is_search(item):
            thread.searches += 1
            thread.turn_searches += 1
        elif kind == "turn.completed" and (sent := to_count(view(line.get("usage")).get("input_tokens"))) is not None:
            return self._totals(thread, line["usage"], sent)
        return NoCall.OTHER

    def finish(self) -> Sequence[LoggedCall]:
        """A turn that failed or was cut off may have made calls, and has no usage."""
        read = partial(self._record, None, 0)
        return [
            LoggedCall(read, f"codex unfinished {id or self.log.name}", summary=Summary(f"codex {id}"), session=id)
            for id, thread in self._threads.items()
            if thread.unfinished > 0
        ]

    def _totals(self, thread: _Thread, usage: Json, sent: int) -> Said:
        if str(usage) in thread.seen:
            thread.searches -= thread.turn_searches
            thread.unfinished -= 1
            return NoCall.REPEAT
        id, scope = self._id, f"codex exec {self._id}"
        if sent < thread.sent:
            thread.first = usage
        thread.seen.add(str(usage))
        thread.sent, thread.unfinished = sent, 0
        # A thread's totals that are apart have begun again, or else the largest holds the others.
        may_hold = [scope, *_OF_NO_THREAD] if id and self.log.no_forks else ["codex rollouts", "codex exec"]
        read, summary = partial(self._record, usage, thread.searches), Summary(None, id and f"codex {id}", may_hold)
        return LoggedCall(
            read,
            f"codex exec {id or self.log.name} {thread.first}",
            sent,
            scopes=[scope, "codex exec"],
            summary=summary,
            session=id,
        )

    def _record(self, usage: Json | None, searches: int) -> UsageRecord:
        payload = {"total_token_usage": usage} if usage else {"error": {"type": "turn-unfinished"}}
        record = self.log.record(payload, implied="openai", via="codex")
        return flagged(record, units={"web_search": searches}) if searches else record


log = LogFormat(
    "codex-exec",
    claims=lambda line: line.get("type") in (*_KINDS, "item.updated"),
    reader=Exec,
    program="codex",
    source="the output of Codex 0.177.4; codex-rs/exec in github.com/openai/codex",
    not_usage=frozenset({"item"}),
)
