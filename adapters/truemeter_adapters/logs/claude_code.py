"""Claude Code's transcripts, in `~/.claude/projects`. Each subagent has a file of its own, or `progress` lines.

A call is in these scopes, each of which serves one kind of summary:

- `claude totals SESSION MODEL`, for the session's totals;
- `claude main SESSION MODEL`, inside `claude SESSION MODEL`, for the result of a printed run of this session;
- `stored RELATED`, inside the `related` scope, for totals that may be a fork's or its parent's;
- `claude unlogged SESSION`, for work with no usage, which a printed run's result may hold;
- `claude agent ID`, with and without the call's input counts, for a subagent's last call;
- those two with `whole`, if the subagent's file has its first line, for its other calls.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from truemeter.adapter import (
    Gap,
    Json,
    Log,
    LogFormat,
    LoggedCall,
    NoCall,
    Said,
    Summary,
    UsageRecord,
    each,
    is_unique,
    text,
    to_count,
    view,
)
from truemeter_adapters.logs import _claude, _claude_unlogged

_INTERRUPTED = "[Request interrupted by user"
# These leave their thinking out of the input once the user has spoken again. Later models keep it.
_DROPS_THINKING = re.compile(r"claude-(3|haiku-4|sonnet-4(-[05])?$|opus-4(-[01])?$)")
# An answer can be a few tokens shorter as input than it was as output. In 6,900 real calls, the most was 59.
_GROWTH_MARGIN = 100


def _claims(line: Json) -> bool:
    kind = line.get("type")
    # An application's own line, which wraps a response, can have a `sessionId` too.
    if type(kind) is not str or "response" in line or "record" in line or "usage" in line:
        return False
    if kind == "progress":
        return "message" in view(line.get("data")) or "sessionId" in line
    if "sessionId" in line:
        return (kind == "assistant") == _has_usage(line)
    return kind.startswith("file-history-") or (kind == "summary" and "leafUuid" in line)


def _has_usage(line: Json) -> bool:
    return "usage" in view(line.get("message"))


def _is_chatter(data: bytes) -> bool:
    # The session's id is near one end of a line, with the message in between.
    if data.rfind(b'"sessionId"', -400) < 0 and b'"sessionId"' not in data[:600]:
        return False
    if b"null" in data[:22]:  # a conversation's first line starts with `{"parentUuid":null`
        return False
    if (start := data.rfind(b'"toolUseResult')) >= 0:
        opening = data[start : start + 100]
        return b"async_launched" not in opening and b'"query"' not in opening and b'"codeText"' not in opening
    return len(data) > 2000 or (_INTERRUPTED.encode() not in data and b"away_summary" not in data)


@dataclass(slots=True)
class _Conversation:
    """The session's own, or a subagent's."""

    latest: Json = field(default_factory=lambda: {"message": {}})
    """The line of its latest answer."""
    unfinished: LoggedCall | None = None
    """The call of that line, if it waits for the next answer to bound its output."""
    compacted: object = None
    tool_uses: set[str] = field(default_factory=set)
    """Of a subagent only."""


class Transcript(_claude.ClaudeReader):
    usage_keys = frozenset({"message", "data", "modelUsage", "toolUseResult"})

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._conversations: defaultdict[str | None, _Conversation] = defaultdict(_Conversation)
        """By the subagent's id."""
        self._has_start: dict[str, bool] = {}
        """By the subagent's id: whether the first line that it wrote has come."""
        self._session: str | None = None
        self._project: object = None
        self._nested: set[str | None] = set()
        self._workflow = f"claude agent {Path(log.name).parent.name} whole"
        """A workflow's agents have their files in a folder that is named after its run."""

    def read(self, line: Json) -> Said:
        kind, agent = line["type"], text(line.get("agentId")) or ("sidechain" if line.get("isSidechain") else None)
        if agent and "parentUuid" in line:
            is_start = not (line["parentUuid"] or line.get("logicalParentUuid"))
            self._has_start[agent] = is_start or self._has_start.get(agent, False)
        if kind == "assistant":
            return self._answer(line, line, agent)
        if kind == "progress":
            return self._progress(view(line.get("data")), line)
        if kind == "cost-state":
            return self._totals(line)
        if kind == "system" and line.get("subtype") == "compact_boundary":
            self._conversations[agent].compacted = line.get("uuid") or line.get("timestamp") or True
            return [*self._release(agent), self._unlogged(line, agent, Gap.COMPACTION, _claude_unlogged.compaction)]
        if kind == "system" and line.get("subtype") == "away_summary":
            return self._unlogged(line, agent, Gap.RECAP, _claude_unlogged.recap)
        if kind == "user" and type(result := line.get("toolUseResult")) is dict:
            return self._tool_result(result, line, agent)
        if kind == "user" and _INTERRUPTED in str(line.get("message")):
            return self._release(agent) or NoCall.OTHER  # what was cut off is in no later input
        return NoCall.OTHER

    def finish(self) -> Sequence[LoggedCall]:
        return [call for agent in self._conversations for call in self._release(agent)]

    def _release(self, agent: str | None) -> list[LoggedCall]:
        conversation = self._conversations[agent]
        call, conversation.unfinished = conversation.unfinished, None
        return [call] if call else []

    def _progress(self, data: Json, line: Json) -> Said:
        """`normalizedMessages` repeats the subagent's conversation so far."""
        earlier = each(data.get("normalizedMessages"))
        calls: list[LoggedCall] = []
        said: Said = NoCall.REPEAT if earlier else NoCall.OTHER
        for nested in (*earlier, latest := view(data.get("message"))):
            id = text(view(nested.get("message")).get("id"))
            is_new = nested is latest or id not in self._nested
            if is_new and nested.get("type") == "assistant" and _has_usage(nested):
                self._nested.add(id)
                dated = {"timestamp": line.get("timestamp"), **nested}
                said = self._answer(dated, line, text(data.get("agentId")) or "sidechain")
                calls += said if isinstance(said, list) else []
        return calls or said

    def _answer(self, line: Json, outer: Json, agent: str | None) -> Said:
        """`outer` is the line of the file, which for a `progress` line holds the answer's `line`."""
        message, conversation = line["message"], self._conversations[agent]
        if _claude.is_own_text(message):
            return NoCall.UNBILLED
        if agent:
            blocks = each(message.get("content"))
            conversation.tool_uses.update(str(block.get("id")) for block in blocks if block.get("type") == "tool_use")
        before, conversation.latest = conversation.latest, line
        if _repeats(message, before["message"]):
            return NoCall.REPEAT
        call = self._answers_call(line, outer, agent)
        released = self._release(agent)
        for held in released:
            if held.session == call.session and (most := _growth(before["message"], message)):
                held.read = partial(_claude.unfinished, self.log, before["message"], before, most)
                held.gap = Gap.NEXT_TURN
        if call.gap:
            conversation.unfinished = call
        return released if call.gap else [*released, call]

    def _answers_call(self, line: Json, outer: Json, agent: str | None) -> LoggedCall:
        self._session = session = text(outer.get("sessionId"))
        usage, model = view(line["message"]["usage"]), _claude.family(text(line["message"].get("model")))
        call = self._labelled(_claude.call_of(self.log, line, session, is_copy=agent is not None), outer, agent)
        # A subagent's own file has no totals, and those in its session's file hold its calls.
        has_own_file = "agentId" in outer and None not in self._conversations
        totals = f"claude totals {session} {model}" if has_own_file else self.until_totals(session, model, call.key)
        call.scopes = [totals, self._stored(session, model, is_main=agent is None)]
        if agent:
            own = [f"claude agent {agent}", f"claude agent {agent} {_claude.inputs_of(usage)}"]
            whole = [f"{scope} whole" for scope in own] + [self._workflow]
            call.scopes += own + whole if self._has_start.get(agent, True) else own
        for step in each(usage.get("iterations")):
            if "model" in step:  # an advisor's, which has totals of its own
                call.scopes += [self._stored(session, _claude.family(text(step["model"])))]
        return call

    def _stored(self, session: str | None, model: str, *, is_main: bool = False) -> str:
        """The scope of a session's stored calls on one model, in which the totals of a printed run are looked for."""
        whole, main = f"claude {session} {model}", f"claude main {session} {model}"
        if main not in self.parents:
            related = self.related(session, model)
            self.parents |= {main: whole, whole: f"stored {related}", f"stored {related}": related}
        return main if is_main else whole

    def _labelled(self, call: LoggedCall, line: Json, agent: str | None) -> LoggedCall:
        self._project = self._project or line.get("cwd")  # later lines follow the shell into other folders
        call.session, call.project, call.branch = line.get("sessionId"), self._project, line.get("gitBranch")
        call.conversation = f"{agent} {self._conversations[agent].compacted}"
        return call

    def _totals(self, line: Json) -> Said:
        """The session's running totals. They hold helper calls that have no line, and a fork's hold its parent's."""
        session, by_model = text(line.get("sessionId")), _claude.by_family(line.get("modelUsage"))
        if self._session not in (None, session):
            return NoCall.REPEAT  # a fork that has made no call yet, with the totals of the lines that it copied
        is_sure = self.close(session, f"claude totals {session}", by_model)
        return [
            LoggedCall(
                partial(_claude.summed, self.log, totals, {"timestamp": line.get("startTime")}),
                f"claude totals {session} {model}",
                to_count(totals.get("outputTokens")) or -1,  # the totals only grow
                scopes=(related := [self.related(session, model)]),
                summary=Summary(f"claude totals {session} {model}", may_hold=related, is_sure=is_sure),
                session=session,
                project=self._project,
                logged_cost=_claude.own_cost(totals, line),
            )
            for model, totals in by_model.items()
        ] or NoCall.OTHER

    def _tool_result(self, result: Json, line: Json, agent: str | None) -> Said:
        subagent, model = text(result.get("agentId")), text(result.get("resolvedModel"))
        if "durationSeconds" in result and "query" in result and "results" in result:
            searches = to_count(result.get("searchCount")) or sum(map(bool, each(result["results"])))
            return self._unlogged(line, agent, Gap.SEARCH, partial(_claude_unlogged.unbounded, searches=searches))
        if "codeText" in result and (page := to_count(result.get("bytes"))) is not None:
            summary = len(str(result.get("result")).encode(errors="replace"))
            if summary == page:  # a redirect, or a page that was passed on as it is
                return NoCall.OTHER
            return self._unlogged(
                line, agent, Gap.WEB_TOOL, partial(_claude_unlogged.fetch, page=page, summary=summary)
            )
        if result.get("status") == "async_launched" and (launched := subagent or text(result.get("runId"))):
            call = self._unlogged(line, agent, Gap.BACKGROUND, _claude_unlogged.unbounded, model)
            call.summary = Summary(f"claude agent {launched} whole")
            return call
        if type(result.get("usage")) is not dict:
            return NoCall.OTHER
        # Early releases do not say which subagent a line is from, so their lines are taken to be all there.
        if not subagent or "sidechain" in self._conversations:
            return NoCall.REPEAT
        return self._subagent(result, line, agent, subagent, model) or NoCall.REPEAT

    def _subagent(self, result: Json, line: Json, agent: str | None, id: str, model: str | None) -> list[LoggedCall]:
        """A subagent's result has the usage of its last call. A whole file with that call has all those before it."""
        seen, answer = self._conversations[id], self._conversations[agent].latest["message"]
        model = text(seen.latest["message"].get("model")) or (model and _claude.bare_model(model))
        sizes, cloud = _claude.inputs_of(result["usage"]), _claude.cloud_of(answer)
        scope = f"claude agent {id} {sizes}" if any(sizes) else f"claude agent {id}"
        calls: list[LoggedCall] = []
        if any(sizes):
            message = _claude_unlogged.stand_in({}, model, result["usage"])
            last = LoggedCall(read := partial(_claude.records, self.log, message, line, cloud), scope)
            if _claude.is_open(answer):  # a release that logs placeholders has one here too
                last.read = partial(_claude.unfinished, self.log, message, line, None, cloud)
                last.gap = Gap.OUTPUT_LIMIT
            last.scopes = self._unlogged_scopes(line, model)
            # `progress` lines lack the last call. The subagent's own file may have it with other counts.
            in_its_file = [] if seen.latest["message"] else [f"claude agent {id}"]
            last.summary = Summary(scope, may_hold=[f"claude printed {sizes}", *in_its_file])
            calls.append(self._labelled(last, line, id))
            if model is None:
                last.read, last.gap = lambda: _claude.at_least(read()), Gap.SUBAGENT_MODEL
                return calls
        uses = to_count(result.get("totalToolUseCount"))  # each call before the last used a tool
        if uses is None or uses > len(seen.tool_uses):
            unseen = uses and uses - len(seen.tool_uses)
            bound = partial(_claude_unlogged.earlier_calls, calls=unseen, size=sum(sizes))
            calls.append(self._unlogged(line, agent, Gap.SUBAGENT, bound, model))
            calls[-1].summary = Summary(f"{scope} whole")
        return calls

    def _unlogged(
        self,
        line: Json,
        agent: str | None,
        gap: Gap,
        bound: Callable[..., Sequence[UsageRecord]],
        model: str | None = None,
    ) -> LoggedCall:
        """Work that the line shows and gives no usage for. Unless it names a model, it goes with the conversation's."""
        answer = self._conversations[agent].latest["message"]
        model = _claude.bare_model(model) if model else text(answer.get("model"))
        key = f"claude {gap.name} {line.get('uuid') or line}"
        call = LoggedCall(partial(bound, self.log, answer, line, model), key, bool(model), gap=gap, requests=0)
        call.scopes = self._unlogged_scopes(line, model)
        return self._labelled(call, line, agent)

    def _unlogged_scopes(self, line: Json, model: str | None) -> list[str]:
        session, name = text(line.get("sessionId")), _claude.family(model)
        totals = self.until_totals(session, name, f"{line.get('uuid')} {name}")
        return [totals, self._stored(session, name), f"claude unlogged {session}"]


def _repeats(message: Json, before: Json) -> bool:
    """Most lines repeat the line before with another content block, and are quicker to pass over than to merge."""
    is_same = (id := message.get("id")) == before.get("id") and is_unique(id)
    return is_same and message["usage"] == before["usage"] and _claude.is_open(message) == _claude.is_open(before)


def _growth(answer: Json, following: Json) -> int | None:
    """The most output that an answer had, if the following call has all of it in its input."""
    new, cached, written = _claude.inputs_of(view(answer.get("usage")))
    later = _claude.inputs_of(view(following["usage"]))
    # A call that read all that the last one had cached goes on from it: nothing before was cleared or rewound.
    goes_on = later[1] >= cached + written and following.get("model") == answer.get("model")
    used_a_tool = any(block.get("type") == "tool_use" for block in each(answer.get("content")))
    keeps_all = used_a_tool or not _DROPS_THINKING.match(_claude.family(text(answer.get("model"))))
    growth = sum(later) - (new + cached + written)
    return growth + _GROWTH_MARGIN if growth > 0 and goes_on and keeps_all else None


def _usual_paths() -> list[str]:
    homes = os.getenv("CLAUDE_CONFIG_DIR") or "~/.claude,~/.config/claude"
    return [f"{home}/projects" for home in homes.split(",")]


log = LogFormat(
    "claude-code",
    claims=_claims,
    reader=Transcript,
    program="claude",
    source="transcripts written by Claude Code 2.0.76 to 2.1.358",
    not_usage=_claude.NOT_USAGE,
    is_chatter=_is_chatter,
    usual_paths=_usual_paths,
)
