"""What `claude -p --output-format stream-json` or `json` prints, and the Agent SDK passes on.

An answer's lines are printed while it streams, so their output counts are placeholders, and some calls have no line
at all. The `result` line has the true totals for each model, and is a summary of the answers before it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from truemeter.adapter import Json, Log, LogFormat, LoggedCall, NoCall, Said, Summary, is_unique, text, to_amount, view
from truemeter_adapters.logs import _claude
from truemeter_adapters.logs._claude import INPUTS, Counts, counts_in_totals, counts_in_usage

_SINCE_LAST = "model_usage_since_last_result"  # only newer releases write it
_TOKENS = (*INPUTS, "outputTokens")


def _claims(line: Json) -> bool:
    kind = line.get("type")
    if "sessionId" in line or "response" in line:
        return False
    if kind == "assistant":
        message = view(line.get("message"))
        return "usage" in message and ("session_id" in line or is_unique(message.get("id")))
    if kind == "result":
        return "modelUsage" in line or "cache_read_input_tokens" in view(line.get("usage")) or "num_turns" in line
    return kind in ("system", "user", "stream_event") and "session_id" in line


class Stream(_claude.ClaudeReader):
    usage_keys = frozenset(
        {"message", "event", "usage", "modelUsage", _SINCE_LAST, "structured_output", "permission_denials"}
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._streaming: dict[str | None, Json] = {}
        """The line of the answer that each agent is streaming."""
        self._subagents: dict[object, Json] = {}
        """The messages of subagents since the last result, by key."""
        self._running: dict[str | None, dict[str, Json]] = {}
        """By session and model: the running totals in the last result."""
        self._model: str | None = None
        self._project: object = None

    def read(self, line: Json) -> Said:
        kind, event = line["type"], view(line.get("event"))
        if kind == "result":
            return self._result(line) or NoCall.REPEAT
        if kind == "system":
            self._model, self._project = text(line.get("model")) or self._model, line.get("cwd") or self._project
            return NoCall.REPEAT if str(line.get("subtype")).startswith("task_") and "usage" in line else NoCall.OTHER
        if event.get("type") == "message_delta" and (
            begun := self._streaming.get(text(line.get("parent_tool_use_id")))
        ):
            # With `--include-partial-messages`, the stream's own last event has an answer's final counts.
            final = {name: count for name, count in view(event.get("usage")).items() if count is not None}
            ended = {
                "usage": begun["message"]["usage"] | final,
                "stop_reason": view(event.get("delta")).get("stop_reason"),
            }
            return self._answer(begun, begun["message"] | ended)
        message = view(event.get("message") or line.get("message"))
        if kind == "user" or "usage" not in message:
            return NoCall.OTHER
        return NoCall.UNBILLED if _claude.is_own_text(message) else self._answer(line, message)

    def finish(self) -> Sequence[LoggedCall]:
        """Answers with no result after them may be in any result of their session, in another copy of the output."""
        for session, scopes in self.waiting.items():
            self.parents |= {f"{scope} if cut": f"claude cut {session} {model}" for model, scope in scopes.items()}
        return ()

    def _answer(self, line: Json, message: Json) -> LoggedCall:
        # An advisor's iterations are in the totals of its own model.
        line = line | {"message": message | {"usage": view(message["usage"]) | {"iterations": None}}}
        session, agent = text(line.get("session_id")), text(line.get("parent_tool_use_id"))
        call, model = _claude.call_of(self.log, line, session), _claude.family(text(message.get("model")))
        scope = self.until_totals(session, model, call.key)
        call.scopes = scope, f"{scope} if cut", self.related(session, model)
        call.conversation, call.project = agent, self._project
        self._streaming[agent] = line
        if agent:
            self._subagents[call.key] = message
            call.scopes += (f"claude printed {_claude.inputs_of(view(message['usage']))}",)  # it has no agent's id
        else:
            self._model = text(message.get("model")) or self._model
        return call

    def _result(self, line: Json) -> list[LoggedCall]:
        session, own = text(line.get("session_id")), counts_in_usage(view(line.get("usage")))
        is_first = session not in self._running and _SINCE_LAST not in line
        by_model = self._since_last_result(line, session, own)
        run = f"claude result {line.get('uuid') or (self.log.name, line, self.waiting[session])}"
        is_sure = self.close(session, run, by_model)
        shown = self._shown_in_this_run(own, by_model)
        fitting = [model for model, totals in by_model.items() if _fits(shown[model], counts_in_totals(totals))]
        # If what this run showed is all of a model's input, the totals began with this run.
        is_fresh = any(
            all(shown[model][name] == counts_in_totals(by_model[model])[name] for name in INPUTS) for model in fitting
        )
        # A resumed session's totals carry its earlier runs over. What `usage` lacks may be those, or subagents.
        may_be_resumed = is_first and not is_fresh and any(own[name] for name in INPUTS)
        calls = []
        for model, totals in by_model.items():
            call = self._summary(line, totals, f"{run} {model}", is_main=model in fitting)
            stored = f"claude {session} {model}" if session else f"file {self.log.name}"
            # A fork's transcript has copies of this run's calls, under another session's id.
            related = self.related(session, model)
            others = f"stored {related}", f"claude unlogged {session}", f"claude cut {session} {model}"
            call.summary = Summary(call.key, stored, others, is_sure and not may_be_resumed)
            call.rank, call.scopes = not is_first, [related]
            calls.append(call)
            if may_be_resumed and fitting == [model]:
                main = self._summary(line, {**shown[model], "model": totals["model"]}, f"{run} main", is_main=True)
                summary = Summary(call.key, f"claude main {session} {model}", others, is_sure)
                calls.append(replace(main, summary=summary, scopes=[f"{run} {model}", *call.scopes]))
        return calls

    def _shown_in_this_run(self, own: Counts, models: Iterable[str]) -> dict[str, Counts]:
        """For each model, if it is the main agent's: that agent's `usage`, with the subagents that were printed."""
        shown = {model: Counter(own) for model in models}
        for message in self._subagents.values():
            if (model := _claude.family(text(message.get("model")))) in shown:
                shown[model].update(counts_in_usage(view(message["usage"])))
        self._subagents.clear()
        return shown

    def _summary(self, line: Json, totals: Json, key: str, *, is_main: bool) -> LoggedCall:
        terms = ("service_tier", "inference_geo", *(["speed"] if is_main else []))
        stated = {name: view(line.get("usage")).get(name) for name in terms}
        dated = {"timestamp": line.get("timestamp") or line.get("written_at")}
        return LoggedCall(
            partial(_claude.summed, self.log, totals, dated, **stated),
            key,
            session=line.get("session_id"),
            tenant=line.get("tenant") or self._streaming.get(None, {}).get("tenant"),
            project=self._project,
            logged_cost=_claude.own_cost(totals, line),
        )

    def _since_last_result(self, line: Json, session: str | None, own: Counts) -> dict[str, Json]:
        """The totals of this turn. `modelUsage` runs on through a session's turns, until a new process begins again."""
        running, earlier = _claude.by_family(line.get("modelUsage")), self._running.get(session, {})
        if session:
            self._running[session] = running
        if _SINCE_LAST in line:
            return _claude.by_family(line[_SINCE_LAST])
        if not running:
            return {_claude.family(self._model): {**own, "model": self._model or ""}}
        since = {model: _less(running.get(model, {}), earlier.get(model, {})) for model in {**earlier, **running}}
        fell = any(totals[name] < 0 for totals in since.values() for name in _TOKENS)
        if fell or sum(totals["outputTokens"] for totals in since.values()) < own["outputTokens"]:
            since = {model: _less(totals, {}) for model, totals in running.items()}
        # Older releases give the lifetimes only in `usage`.
        return {
            model: {**own, **totals} if all(totals[name] == own[name] for name in _TOKENS) else totals
            for model, totals in since.items()
            if any(totals[name] for name in _TOKENS)
        }


def _less(totals: Json, earlier: Json) -> Json:
    now, before = counts_in_totals(totals), counts_in_totals(earlier)
    rest: Json = {name: now[name] - before[name] for name in (*now, *_TOKENS)}
    cost, paid = to_amount(totals.get("costUSD")), to_amount(earlier.get("costUSD", None if earlier else 0))
    return {**earlier, **totals, **rest, "costUSD": None if cost is None or paid is None else cost - paid}


def _fits(part: Counts, whole: Counts) -> bool:
    return all(part[name] <= whole[name] for name in _TOKENS)


log = LogFormat(
    "claude-stream",
    claims=_claims,
    reader=Stream,
    program="claude",
    source="the output of Claude Code 2.1.358; sdk.d.ts in @anthropic-ai/claude-agent-sdk 0.3.358",
    not_usage=_claude.NOT_USAGE,
)
