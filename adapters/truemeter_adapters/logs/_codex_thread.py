"""Follows which thread, turn, model and tier a Codex rollout is at, also where it was cut or joined to another.

A call's running totals are those of an earlier call, plus its own counts. Only a break in that chain, or in the times,
shows a cut or a join. So the lines before each count wait until that count shows whose they are.
"""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from truemeter.adapter import Json, Log, text, to_count, view

_ABOUT_THE_THREAD = ("session_meta", "turn_context", "compacted", "thread_settings_applied", "web_search_call")
# Earlier releases dropped the count of cache writes, which GPT-5.6 charges for: github.com/openai/codex/issues/32479
_KEEPS_WRITES_FROM = (0, 145)
_TIERS = {"fast": "priority", "standard": "default"}
_AGES = 2**38  # seconds, which is more than any two times differ by

Step = Literal[
    "first",
    "next",
    "repeated",  # an earlier event, sent again
    "branched",  # they go on from zero or from earlier totals, as when two processes have resumed the thread
    "restarted",  # a new turn begins, with totals that fall short in any other way
    "skipped",  # lines are missing before them
    "joined",  # they are from another file
]
"""How counts follow the latest before them."""


@dataclass(slots=True)
class Thread:
    """What the lines so far say about the thread."""

    is_whole: bool = False
    """Its lines start as a file does, and nothing shows that any are missing."""
    id: str | None = None
    provider: str | None = None
    project: object = None
    branch: object = None
    ancestors: set[str] = field(default_factory=set)
    """The threads whose lines it may have copied, with their own `session_meta`."""
    keeps_writes: bool = False
    turn: str | None = None
    model: str | None = None
    tier: str | None = None
    window: int | None = None
    """The most input that Codex sends to that model."""
    compacted: object = None
    searches: int = 0
    totals: dict[str, dict[str, int]] = field(default_factory=dict)
    """The latest in each type of line, since events and records keep separate totals."""
    seen: set[tuple[str, int | None]] = field(default_factory=set)
    """The input in all its totals since they last restarted, with the type of the line."""
    restarts: int = 0
    has_branches: bool = False
    """Another thread's tail that starts at its first call looks like a branch too."""
    recorded: dict[str, int] | None = None
    """The counts of the latest `token_usage_record`."""

    @property
    def is_certain(self) -> bool:
        """A file with no `turn_context` is a very early release's, or a tail that starts at a `session_meta`."""
        return self.is_whole and self.model is not None

    def tiers(self, *, is_first_call: bool = False) -> list[str | None]:
        """Those that a call may have had. Lines that are missing may have set the tier."""
        # A tail's first event may be that of an earlier call, sent again after the tier was set.
        is_set = self.tier is not None and bool(self.totals)
        if self.is_whole or is_set or (is_first_call and self.tier is None):
            return [_TIERS.get(str(self.tier), self.tier)]
        return [None, "priority"]

    def terms(self, log: Log, at: datetime | None) -> Json:
        """The options of `Log.record` for a call. The provider's id may be only a label, such as `my-proxy`."""
        named = [self.provider, log.provider]
        return {"named": named, "implied": "openai", "via": "codex", "model": self.model, "created_at": at}


def rank(knowledge: int, at: datetime | None) -> float:
    """Of a call's copies, the one whose file knows most counts, and then the original, since a fork's is later."""
    return knowledge * _AGES - (at.timestamp() if at else 0)


class Threads:
    def __init__(self) -> None:
        self.latest = Thread()
        """As it was at the latest counts."""
        self._counted_at = ""
        self._since_call: list[tuple[object, Json]] = []
        """The lines about the thread since the latest counts, with their kinds."""

    def note(self, kind: object, line: Json) -> None:
        if kind in _ABOUT_THE_THREAD:
            self._since_call.append((kind, line))

    def at(self, totals: dict[str, int], last: dict[str, int], counted: Json) -> tuple[Thread, Step]:
        """The thread of the counts that come next, and how they follow its earlier ones."""
        step, thread = self._step(totals, last, counted), self.latest
        lines, self._since_call, self._counted_at = self._since_call, [], str(counted.get("timestamp"))
        kinds = [kind for kind, _ in lines]
        # A first call after a tail is the start of a whole file, even if the tail was of the same thread.
        follows_a_tail = thread.totals and totals == last and not thread.is_certain
        if "session_meta" in kinds and (step == "joined" or follows_a_tail):
            thread, lines = Thread(), lines[kinds.index("session_meta") :]
        for kind, line in lines:
            thread = _after(thread, kind, line)
        step = step if thread.totals else "first"
        thread = self.latest = _after_step(thread, step, starts_late=last not in ({}, totals))
        thread.seen.add((counted["type"], totals.get("input_tokens")))
        thread.window = to_count(view(counted["payload"].get("info")).get("model_context_window")) or thread.window
        return thread, step

    def _step(self, totals: dict[str, int], last: dict[str, int], counted: Json) -> Step:
        thread, kind, at = self.latest, counted["type"], str(counted.get("timestamp"))
        sent, own = totals.get("input_tokens"), last.get("input_tokens")
        earlier = thread.totals.get(kind, {}).get("input_tokens")
        growth = sent - earlier if sent and earlier else 0
        if at < self._counted_at and growth != own:
            return "joined"
        if not (sent and growth):
            return "next"
        ids = {text(line["payload"].get("id")) for each, line in self._since_call if each == "session_meta"}
        goes_on = ids <= {thread.id} and (at > self._counted_at or not self._since_call)
        is_resumed = goes_on and any(each == "turn_context" for each, _ in self._since_call)
        if goes_on and (kind, sent) in thread.seen:
            return "restarted" if is_resumed and own in (sent, None) else "repeated"
        if growth == own or (growth > 0 and last in ({}, thread.recorded)):
            return "next"
        if goes_on and own and (own == sent or (kind, sent - own) in thread.seen):
            return "branched"
        if growth > (own or 0):
            return "skipped"
        return "restarted" if is_resumed else "joined"


def _after_step(thread: Thread, step: Step, *, starts_late: bool) -> Thread:
    """What is still known of the thread. `starts_late` says that the totals hold more than the last call."""
    if step == "first":  # unless it is a fork, a thread that starts late is a tail
        thread.is_whole &= bool(thread.ancestors and thread.model) or not starts_late
    elif step == "joined":  # a tail of any thread
        return Thread()
    elif step == "skipped":  # the missing lines may have set these
        thread.is_whole, thread.turn, thread.model, thread.tier = False, None, None, None
    elif step == "branched":
        thread.has_branches = True
    elif step == "restarted":
        thread.totals, thread.seen, thread.recorded, thread.restarts = {}, set(), None, thread.restarts + 1
        if starts_late and thread.tier:  # it may be a later thread's tail after all
            thread.is_whole, thread.tier = False, None
    return thread


def is_search(item: Json) -> bool:
    """Of the things that the search tool does, only this has a fee."""
    return view(item.get("action")).get("type") in ("search", None)


def _after(thread: Thread, kind: object, line: Json) -> Thread:
    """The thread after a line that has no counts."""
    payload = line["payload"]
    if kind == "session_meta":
        return _after_meta(thread, payload)
    if kind == "turn_context":
        thread.is_whole &= bool(thread.model or not thread.totals)  # a release that writes this writes it first
        thread.model, thread.turn = text(payload.get("model")), text(payload.get("turn_id"))
    elif kind == "compacted":
        thread.compacted = line.get("timestamp")
    elif kind == "thread_settings_applied":
        settings = view(payload.get("thread_settings"))
        thread.provider = text(settings.get("model_provider_id")) or thread.provider
        thread.tier = text(settings.get("service_tier")) or thread.tier or "default"
    elif is_search(payload):
        thread.searches += 1
    return thread


def _after_meta(thread: Thread, meta: Json) -> Thread:
    """A thread repeats this line when it is resumed, and a fork copies its parent's. Neither begins a thread."""
    id, release = text(meta.get("id")), re.fullmatch(r"(\d{1,9})\.(\d{1,9})\.\d+", str(meta.get("cli_version")))
    is_first_line = thread == Thread()
    if is_first_line or (thread.id not in (None, id) and id not in thread.ancestors):
        thread = Thread(is_whole=True)
    spawn = view(view(view(meta.get("source")).get("subagent")).get("thread_spawn"))
    thread.ancestors.update(filter(None, map(text, (meta.get("forked_from_id"), spawn.get("parent_thread_id")))))
    if thread.id is None:
        thread.id, thread.provider = id, text(meta.get("model_provider"))
        thread.project, thread.branch = meta.get("cwd"), view(meta.get("git")).get("branch")
    thread.keeps_writes = release is not None and (int(release[1]), int(release[2])) >= _KEEPS_WRITES_FROM
    return thread
