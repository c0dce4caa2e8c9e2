"""Claude Code's transcripts, in `~/.claude/projects`. Each subagent has a file of its own, or `progress` lines."""

from collections.abc import Sequence

from truemeter.adapter import (
    Json,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    UsageRecord,
    findings,
    flagged,
    is_unique,
    view,
)
from truemeter_adapters.logs import _claude


def _claims(line: Json) -> bool:
    kind = line.get("type")
    # An application's own line, which wraps a response, can have a `sessionId` too.
    if type(kind) is not str or "response" in line or "record" in line or "usage" in line:
        return False
    if kind == "progress":
        return "message" in view(line.get("data")) or "sessionId" in line
    return "sessionId" in line and (kind == "assistant") == ("usage" in view(line.get("message")))


class Transcript(LogReader):
    usage_keys = frozenset({"message", "data", "modelUsage", "toolUseResult"})

    _has_unnamed_agents = False
    _answered: object = None
    """The session of the latest answer."""
    _wholes: tuple[str, ...] = ()
    _said: object = None

    def read(self, line: Json) -> Said:
        kind, session = line["type"], line.get("sessionId")
        if kind == "assistant":
            return self._answer(line, session, line.get("agentId"), is_sidechain=bool(line.get("isSidechain")))
        if kind == "progress":
            data = view(line.get("data"))
            if (nested := view(data.get("message"))).get("type") == "assistant":
                nested = {"timestamp": line.get("timestamp"), **nested}
                return self._answer(nested, session, data.get("agentId"), is_sidechain=True)
        if kind == "cost-state":
            return self._totals(line, session)
        if kind == "user" and "usage" in (result := view(line.get("toolUseResult"))):
            return self._subagents_result(result, line, session)
        return NoCall.OTHER

    def _answer(self, line: Json, session: object, agent: object, *, is_sidechain: bool) -> Said:
        message = line.get("message")
        if type(message) is not dict or "usage" not in message:
            return NoCall.OTHER
        if _claude.is_own_text(message):
            return NoCall.UNBILLED
        # Most lines repeat the line before with another content block, and are quicker to pass over than to merge.
        said = message.get("id"), message["usage"], message.get("stop_reason", ""), is_sidechain
        if said == self._said and is_unique(said[0]):
            return NoCall.REPEAT
        self._said = said
        call = _claude.call_of(self.log, line, session, is_copy=is_sidechain)
        if session != self._answered or not self._wholes:
            self._answered, self._wholes = session, (f"claude {session}", f"claude totals {session}")
        call.part_of = self._wholes
        if agent:
            call.part_of += (f"claude agent {agent}",)
        elif is_sidechain:
            self._has_unnamed_agents = True
        call.agent = agent or ("sidechain" if is_sidechain else None)
        return call

    def _totals(self, line: Json, session: object) -> Said:
        """The session's running totals. They also hold helper calls, such as compaction, that have no line."""
        if self._answered not in (None, session):
            return NoCall.REPEAT  # a fork that has made no call yet, with the totals of the lines that it copied
        whole, by_model = f"claude totals {session}", line.get("modelUsage")
        if self._wholes:
            # These totals hold the answers so far, but not those that follow. So the next answers get a whole of their
            # own, which is tied to the session's totals only when a later line of totals comes.
            of_session, of_answers = self._wholes
            if of_answers != whole:
                self.parents[of_answers] = whole
            self._wholes = of_session, f"claude after {session} {by_model}"
        dated = {"timestamp": line.get("startTime")}
        return _claude.running_totals(self.log, by_model, dated, session, key=whole, sum_of=whole) or NoCall.OTHER

    def _subagents_result(self, result: Json, line: Json, session: object) -> Said:
        """It repeats the usage of the subagent's last call. It counts only if the subagent's own lines are absent."""
        agent = result.get("agentId")
        if not agent or self._has_unnamed_agents:
            return NoCall.REPEAT

        def read() -> Sequence[UsageRecord]:
            message = {"type": "message", "model": result.get("resolvedModel"), "usage": result["usage"]}
            missing = findings.EARLIER_CALLS_MISSING("this is a subagent's last call: give its transcript too")
            return [flagged(each, missing) for each in _claude.records(self.log, message, line)]

        return LoggedCall(read, f"claude agent {agent}", sum_of=f"claude agent {agent}", session=session, agent=agent)


log = LogFormat(
    "claude-code",
    claims=_claims,
    reader=Transcript,
    source="transcripts written by Claude Code 2.1.358; the `progress` lines of older releases are unverified",
    not_usage=_claude.NOT_USAGE,
    # The key is near one end of a line, with the message in between.
    is_chatter=lambda data: data.rfind(b'"sessionId"', -400) >= 0 or b'"sessionId"' in data[:600],
)
