"""What `claude -p --output-format stream-json` or `json` prints, and the Agent SDK passes on.

An answer's lines are printed while it streams, so their output counts are placeholders, and some calls have no line
at all. The `result` line has the true totals for each model. The answers wait for it, and it adds what they lack.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from truemeter.adapter import (
    Json,
    Log,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    is_unique,
    text,
    view,
)
from truemeter_adapters.logs import _claude
from truemeter_adapters.logs._claude import INPUTS, Counts, counts_in_totals, counts_in_usage
from truemeter_adapters.logs._claude_result import TOKENS, counts_of, less, surely_this_runs, together

_MOST_HELD = 5000
_SINCE_LAST = "model_usage_since_last_result"  # only newer releases write it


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


class Stream(LogReader):
    usage_keys = frozenset(
        {
            "message",
            "event",
            "usage",
            "modelUsage",
            "model_usage_since_last_result",
            "structured_output",
            "permission_denials",
        }
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._held: dict[object, Json] = {}
        """The best line of each answer since the last result."""
        self._streaming: dict[object, object] = {}
        """The key of the answer that each agent is streaming."""
        self._overflowed = False
        self._totals: dict[object, dict[str, Counts]] = {}
        self._model: str | None = None

    def read(self, line: Json) -> Said:
        kind, event = line["type"], view(line.get("event"))
        if kind == "result":
            return [*self._of_other_sessions(line), *self._result(line), *self._running_totals(line)] or NoCall.REPEAT
        if kind == "system":
            self._model = text(line.get("model")) or self._model
            return NoCall.REPEAT if str(line.get("subtype")).startswith("task_") and "usage" in line else NoCall.OTHER
        if event.get("type") == "message_delta":
            return self._close(line, event)
        message = view(event.get("message") or line.get("message"))
        if kind == "user" or "usage" not in message:
            return NoCall.OTHER
        return NoCall.UNBILLED if _claude.is_own_text(message) else self._hold({**line, "message": message})

    def _call(self, line: Json) -> LoggedCall:
        call = _claude.call_of(self.log, line, line.get("session_id"))
        call.agent = line.get("parent_tool_use_id")
        call.sum_of = f"claude {call.session}" if call.session else None  # the session's transcript is better
        return call

    def _hold(self, line: Json) -> Said:
        call = self._call(line)
        key = self._streaming[text(line.get("parent_tool_use_id"))] = call.key or object()
        if earlier := self._held.get(key):
            self._held[key] = line if call.rank >= self._call(earlier).rank else earlier
            return NoCall.REPEAT
        released: Sequence[LoggedCall] = ()
        if len(self._held) >= _MOST_HELD:
            released, self._overflowed = self.finish(), True
        self._held[key] = line
        return released

    def _close(self, line: Json, event: Json) -> Said:
        """With `--include-partial-messages`, the stream's own last event has an answer's final counts."""
        held = self._held.get(self._streaming.get(text(line.get("parent_tool_use_id"))))
        if held is None:
            return NoCall.OTHER
        final = {name: count for name, count in view(event.get("usage")).items() if count is not None}
        usage, reason = view(held["message"]["usage"]) | final, view(event.get("delta")).get("stop_reason")
        held["message"] = held["message"] | {"usage": usage, "stop_reason": reason}
        return NoCall.REPEAT

    def finish(self) -> Sequence[LoggedCall]:
        held, self._held = self._held, {}
        return [self._call(line) for line in held.values()]

    def _of_other_sessions(self, result: Json) -> list[LoggedCall]:
        """The answers of a run that was killed before its result. This result's totals do not hold them."""
        if not (session := result.get("session_id")):
            return []
        others = [key for key, line in self._held.items() if line.get("session_id") not in (None, session)]
        return [self._call(self._held.pop(key)) for key in others]

    def _running_totals(self, result: Json) -> list[LoggedCall]:
        """The whole session's totals so far. If its transcript is given too, they show whether that lacks any call."""
        if not (session := text(result.get("session_id"))):
            return []
        key, whole = f"claude running {session}", f"claude {session}"
        calls = _claude.running_totals(self.log, result.get("modelUsage"), result, session, key=key, sum_of=whole)
        return [replace(call, only_checks=True) for call in calls]

    def _result(self, line: Json) -> Sequence[LoggedCall]:
        may_be_resumed = text(line.get("session_id")) not in self._totals and _SINCE_LAST not in line
        held, totals = list(self._held.values()), self._turns_totals(line)
        overflowed, self._overflowed = self._overflowed, False
        by_model: dict[str, list[Json]] = {model: [] for model in totals}
        for each in held:
            # `modelUsage` has the name that was asked for, which can be an alias or a cloud's id.
            name = str(each["message"].get("model"))
            alike = (key for key in totals if name in key or _claude.bare_model(key) in name)
            by_model.setdefault(name if name in totals else next(alike, name), []).append(each)
        rest: dict[str, Counts] = {
            model: less(totals.get(model, {}), map(counts_of, lines)) for model, lines in by_model.items()
        }
        # A result after a crash has zeros, and one with no `modelUsage` leaves out the subagents.
        if overflowed or any(counts[name] < 0 for counts in rest.values() for name in TOKENS):
            return self.finish()
        self._held = {}
        least = surely_this_runs(line, by_model, rest) if may_be_resumed else rest
        return [
            call
            for model, lines in by_model.items()
            for call in self._settled(model, lines, least[model], rest[model], line)
        ]

    def _turns_totals(self, line: Json) -> dict[str, Counts]:
        """For each model, what was used since the result before. `modelUsage` runs on through a session's turns."""
        own = counts_in_usage(view(line.get("usage")))
        running = {model: counts_in_totals(view(each)) for model, each in view(line.get("modelUsage")).items()}
        session = text(line.get("session_id"))
        earlier = self._totals.get(session, {})
        if session:
            self._totals[session] = running
        if _SINCE_LAST in line:
            return {key: counts_in_totals(view(each)) for key, each in view(line[_SINCE_LAST]).items()}
        if not running:
            answered = (text(each["message"].get("model")) for each in self._held.values())
            return {next(filter(None, answered), self._model or ""): own}
        since = {model: less(running.get(model, {}), [earlier.get(model, {})]) for model in {**earlier, **running}}
        fell = any(count < 0 for counts in since.values() for count in counts.values())
        if fell or sum(counts["outputTokens"] for counts in since.values()) < own.get("outputTokens", 0):
            since = {model: Counter(counts) for model, counts in running.items()}  # a new process began again at zero
        # Older releases give the lifetimes only in `usage`, which is about the main agent.
        same = [model for model in since if all(since[model][name] == own.get(name, 0) for name in TOKENS)]
        return {model: own | counts if model in same else counts for model, counts in since.items()}

    def _settled(
        self, model: str, lines: list[Json], least: Counts, rest: Counts, result: Json
    ) -> Iterable[LoggedCall]:
        """The finished answers one by one, and then the open ones as one, with all that only the result has.

        That is `rest`, of which `least` is certainly this run's.
        """
        unfinished = [line for line in lines if _claude.is_open(line["message"])]
        for line in lines:
            if not _claude.is_open(line["message"]):
                # An advisor's iterations are in the totals of its own model.
                usage = view(line["message"]["usage"]) | {"iterations": None}
                yield self._call(line | {"message": line["message"] | {"usage": usage}})
        session, choices = text(result.get("session_id")), [rest] if least == rest else [least, rest]
        # A copy of the result line without its answers would count them again. So this call is given even when nothing
        # is left over, and its rank, the number of answers, lets it replace such a copy.
        yield LoggedCall(
            lambda: [each for counts in choices for each in together(self.log, model, unfinished, counts, result)],
            f"claude result {result['uuid']} {model}" if result.get("uuid") else None,
            len(lines),
            requests=len(unfinished) + any(least[name] for name in INPUTS),
            sum_of=f"claude {session}" if session else f"file {self.log.name}",
            only_checks=not (unfinished or any(rest.values())),
            last_at=unfinished[-1].get("timestamp") if unfinished else None,
            session=session,
            tenant=(lines[0] if lines else result).get("tenant"),
        )


log = LogFormat(
    "claude-stream",
    claims=_claims,
    reader=Stream,
    source="the output of Claude Code 2.1.358; sdk.d.ts in @anthropic-ai/claude-agent-sdk 0.3.358",
    not_usage=_claude.NOT_USAGE,
)
