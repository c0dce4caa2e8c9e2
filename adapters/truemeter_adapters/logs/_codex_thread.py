"""Follows which thread, turn, model and tier a Codex rollout is at, also where `cat` has joined several files.

Nothing marks a join but the thread's running totals, which go back there. So the lines before each count wait until
that count shows whose they are.
"""

import re
from dataclasses import dataclass, field
from math import inf

from truemeter.adapter import Json, text, view

_ABOUT_THE_THREAD = ("session_meta", "turn_context", "compacted", "thread_settings_applied", "web_search_call")
# Earlier releases dropped the count of cache writes, which GPT-5.6 charges for: github.com/openai/codex/issues/32479
_KEEPS_WRITES_FROM = (0, 145)


@dataclass(slots=True)
class Thread:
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


class Threads:
    def __init__(self) -> None:
        self._thread: Thread | None = None
        self._counted_at = ""
        self._since_call: list[tuple[object, Json]] = []
        """The lines about the thread since the latest counts, with their kinds."""

    def note(self, kind: object, line: Json) -> None:
        if kind in _ABOUT_THE_THREAD:
            self._since_call.append((kind, line))

    def at(self, totals: dict[str, int], last: dict[str, int], counted: Json) -> Thread:
        """The thread of the counts that come next."""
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
        thread = self._thread = thread or Thread()
        if thread.totals and growth < 0:  # a tail is joined on, or Codex began its totals again
            thread.is_whole = thread.is_whole and not thread.tier  # a tail may be from before the tier was set
            thread.turn = thread.tier = thread.totals = thread.recorded = None
        elif thread.totals and growth > last.get("input_tokens", inf):  # lines are missing before this one
            thread.turn = None
        thread.is_whole = thread.is_whole and thread.model is not None
        return thread


def _after(thread: Thread | None, kind: object, line: Json) -> Thread:
    """The thread after a line that has no counts."""
    payload = line["payload"]
    if kind == "session_meta":
        return _after_meta(thread, payload)
    thread = thread or Thread()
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


def _after_meta(thread: Thread | None, meta: Json) -> Thread:
    """A thread repeats this line when it is resumed, and a fork copies its parent's. Neither begins a thread."""
    id, release = text(meta.get("id")), re.fullmatch(r"(\d{1,9})\.(\d{1,9})\.\d+", str(meta.get("cli_version")))
    if thread is None or (thread.id not in (None, id) and id not in thread.ancestors):
        thread = Thread(is_whole=True)
    if thread.id is None:
        thread.id, thread.provider = id, text(meta.get("model_provider"))
        thread.project, thread.branch = meta.get("cwd"), view(meta.get("git")).get("branch")
    thread.keeps_writes = release is not None and (int(release[1]), int(release[2])) >= _KEEPS_WRITES_FROM
    thread.ancestors.update(filter(None, [text(meta.get("forked_from_id"))]))
    return thread
