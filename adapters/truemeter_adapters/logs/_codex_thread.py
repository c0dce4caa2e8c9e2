"""Follows which thread, turn, model and tier a Codex rollout is at, also where `cat` has joined several files.

Nothing marks a join but the next count, whose time and running totals go back. So the lines before each count wait
until that count shows whose they are.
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
        kinds = [kind for kind, _ in lines]
        named = {text(line["payload"].get("id")) for kind, line in lines if kind == "session_meta"}
        # Totals also fall when a thread is resumed: time goes on, and a turn of the same thread counts from zero.
        is_same_thread = bool(thread and thread.id and named <= {thread.id})
        is_resumed = is_same_thread and self._counted_at > before and "turn_context" in kinds and last in ({}, totals)
        is_joined = (growth < 0 and not is_resumed) or (growth == 0 and self._counted_at < before)
        # After a file with one call, its copy has the same totals and time. An event may also just be sent again.
        is_no_echo = counted["type"] == "token_usage_record" or (thread and not thread.is_whole)
        if named and (is_joined or (not growth and totals == last and is_no_echo)):
            thread, lines = None, lines[kinds.index("session_meta") :]
        for kind, line in lines:
            thread = _after(thread, kind, line)
        thread = self._thread = thread or Thread()
        if earlier and thread.totals is None:  # unless it is a fork, a thread that starts with totals is a tail
            thread.is_whole = thread.is_whole and bool(thread.ancestors or last in ({}, totals))
        elif thread.totals and growth < 0:
            thread.totals = thread.recorded = None
            if is_joined:  # a tail, which may be from before the tier was set
                thread.is_whole, thread.turn, thread.tier = thread.is_whole and not thread.tier, None, None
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
        thread.model, thread.turn = text(payload.get("model")), text(payload.get("turn_id")) or _own_id(thread)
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
    thread.ancestors.update(filter(None, [text(meta.get("forked_from_id"))]))
    if thread.id is None:
        thread.id, thread.provider = id, text(meta.get("model_provider"))
        thread.project, thread.branch = meta.get("cwd"), view(meta.get("git")).get("branch")
        thread.turn = thread.turn or _own_id(thread)
    thread.keeps_writes = release is not None and (int(release[1]), int(release[2])) >= _KEEPS_WRITES_FROM
    return thread


def _own_id(thread: Thread) -> str | None:
    """Early releases have no turn ids. The thread's id does instead, unless its lines may be copies of another's."""
    return thread.id if thread.is_whole and not thread.ancestors else None
