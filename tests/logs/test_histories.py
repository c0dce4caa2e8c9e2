"""Cut, copy, fork and export again a made-up history whose cost is known. The range must always hold that cost.

Each session is given whole in at least one kind of log, and then in any number of other kinds, whole or cut.
"""

import json
import os
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import count

import pytest

import truemeter as tm

SEEDS = range(int(os.getenv("TRUEMETER_FUZZ", "1500")) // 25)
MODELS = ("claude-a", "claude-b")
WINDOW = 2000


@dataclass(frozen=True)
class Made:
    number: int
    model: str
    new: int
    read: int
    written: int
    output: int
    agent: str | None = None
    is_helper: bool = False
    """Only the totals show it."""
    is_fast: bool = False
    starts_a_turn: bool = True
    is_compacted: bool = False
    """A compaction with no counts comes before it."""

    @property
    def cost(self):
        """By the tests' rate card, with writes that last an hour."""
        return (self.new + Decimal(self.read) / 10 + 2 * self.written + 10 * self.output) * (1 + self.is_fast) / 10**6

    @property
    def time(self):
        return datetime.fromtimestamp(1796126400 + self.number, UTC).isoformat()

    def message(self, *, is_open=False):
        usage = usage_of([replace(self, output=1) if is_open else self])
        head = {"id": f"msg_{self.number:024}", "type": "message", "role": "assistant", "model": self.model}
        return {**head, "content": [], "stop_reason": None if is_open else "end_turn", "usage": usage}


def usage_of(calls):
    new, read, written, output = (
        sum(getattr(call, name) for call in calls) for name in ("new", "read", "written", "output")
    )
    usage = {"input_tokens": new, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return usage | {"output_tokens": output, "cache_creation": {"ephemeral_1h_input_tokens": written}}


def model_usage(calls):
    usages = {call.model: usage_of([each for each in calls if each.model == call.model]) for call in calls}
    return {
        model: {
            "inputTokens": usage["input_tokens"],
            "outputTokens": usage["output_tokens"],
            "cacheReadInputTokens": usage["cache_read_input_tokens"],
            "cacheCreationInputTokens": usage["cache_creation_input_tokens"],
            "cacheCreationEphemeral1hInputTokens": usage["cache_creation_input_tokens"],
        }
        for model, usage in usages.items()
    }


def conversation(rng, numbers, model, length, agent=None, after=None):
    """Each call reads what the one before it held, and writes that call's answer and a little more."""
    for _ in range(length):
        read, carried = (after.read + after.written, after.new + after.output) if after else (0, 0)
        after = Made(
            next(numbers),
            model,
            rng.randrange(1, 9),
            read,
            carried + rng.randrange(1, 200),
            rng.randrange(2, 200),
            agent,
        )
        yield after


def run_of(rng, numbers, earlier, *, has_helpers):
    """The calls of one run: the main agent's, with perhaps a subagent's and a helper's in between."""
    last = next((call for call in reversed(earlier) if not call.agent and not call.is_helper), None)
    calls = [*conversation(rng, numbers, MODELS[0], rng.randint(1, 2), after=last)]
    last = calls[-1]
    if rng.random() < 0.4:
        calls += conversation(rng, numbers, rng.choice(MODELS), rng.randint(1, 3), f"agent-{last.number}")
    if has_helpers and rng.random() < 0.5:
        calls += [replace(call, is_helper=True) for call in conversation(rng, numbers, rng.choice(MODELS), 1)]
    return [*calls, *conversation(rng, numbers, MODELS[0], 1, after=last)]


@dataclass
class Session:
    id: str
    inherited: list
    runs: list
    has_totals: bool
    has_placeholders: bool

    @property
    def calls(self):
        return [call for run in self.runs for call in run]


def transcript(rng, session):
    """The session's file, which starts with a fork's copy of its parent, and its subagents' files."""
    own, agents, so_far = [], {}, []
    for run in (session.inherited, *session.runs):
        so_far += run
        for call in (call for call in run if not call.is_helper):
            head = {"sessionId": session.id, "timestamp": call.time}
            line = {"type": "assistant", "message": call.message(is_open=session.has_placeholders), **head}
            if not call.agent:
                own += [line] * rng.randint(1, 2)
                continue
            if run is not session.inherited:
                of_its = {"agentId": call.agent, "isSidechain": True, **head}
                prompt = {"parentUuid": None, "type": "user", "message": {"content": "go"}, **of_its}
                agents.setdefault(call.agent, [prompt]).append(line | of_its | {"parentUuid": "u"})
            if call is (of_agent := [each for each in run if each.agent == call.agent])[-1]:
                ended = {"agentId": call.agent, "resolvedModel": call.model, "totalToolUseCount": len(of_agent) - 1}
                own.append(
                    {"type": "user", "uuid": call.agent, "toolUseResult": ended | {"usage": usage_of([call])}, **head}
                )
        if session.has_totals and run is not session.inherited:
            own.append({"type": "cost-state", "sessionId": session.id, "modelUsage": model_usage(so_far)})
    # The session's file says enough to bound a subagent whose file is cut or absent.
    return [own, *(cut(rng, agents.values()) if rng.random() < 0.3 else agents.values())]


def printed(rng, session):
    """The output of each run, in one file or in several."""
    shows, is_recent, files, so_far = rng.choice(("none", "main", "all")), rng.random() < 0.5, [], [*session.inherited]
    for run in session.runs:
        so_far += run
        main = [call for call in run if not call.agent and not call.is_helper]
        shown = {"none": [], "main": main, "all": [call for call in run if not call.is_helper]}[shows]
        head = {"type": "assistant", "session_id": session.id}
        lines = [head | {"message": call.message(is_open=True), "parent_tool_use_id": call.agent} for call in shown]
        ended = {
            "type": "result",
            "uuid": f"r{run[0].number}",
            "usage": usage_of(main),
            "modelUsage": model_usage(so_far),
        }
        files.append(
            [*lines, head | ended | ({"model_usage_since_last_result": model_usage(run)} if is_recent else {})]
        )
    return files if rng.random() < 0.5 else [[line for file in files for line in file]]


def exported(rng, session):
    """Each call that has a line, as an attempt, a raw response or a span."""

    def attempt(call):
        fields = {"task_id": "t", "provider": "anthropic", "outcome": "completed", "started_at": call.time}
        usage = tm.normalize(call.message(), provider="anthropic")
        return tm.Attempt(attempt_id=f"a{call.number}", usage=usage, **fields).model_dump_json()

    def response(call):
        return {"provider": "anthropic", "response": call.message()}

    def span(call):
        counts = {"input_tokens": call.new + call.read + call.written, "output_tokens": call.output}
        counts |= {"cache_read.input_tokens": call.read, "cache_creation.input_tokens": call.written}
        names = {
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": call.model,
            "gen_ai.response.id": call.message()["id"],
        }
        attributes = names | {f"gen_ai.usage.{name}": value for name, value in counts.items()}
        return {"context": {"trace_id": session.id, "span_id": str(call.number)}, "attributes": attributes}

    write = rng.choice((attempt, response, span))
    return [[write(call) for call in session.calls if not call.is_helper and not call.agent]]


def cut(rng, files):
    """Some of the files, each whole, or as an older copy, or as what `tail` gives."""
    pieces = [rng.choice((file, file[: (at := rng.randint(0, len(file)))], file[at:])) for file in files]
    return [piece for piece in pieces if piece and rng.random() < 0.8]


def holds(report, truth):
    assert report["high"] is not None and report["bad_lines"] == 0, report
    assert Decimal(report["low"]) <= truth <= Decimal(report["high"]), (truth, report)
    assert report["total"] is None or Decimal(report["total"]) == truth


def claude_history(seed, *, has_forks=True):
    rng, numbers, sessions, files = random.Random(seed), count(1), [], []
    has_totals = rng.random() < 0.5
    for number in range(rng.randint(1, 3)):
        parent = rng.choice([None, *sessions]) if has_forks else None
        inherited = [*parent.inherited, *parent.runs[0]] if parent else []
        session = Session(f"s{number}", inherited, [], has_totals, rng.random() < 0.25)
        for _ in range(rng.randint(1, 3)):
            session.runs.append(run_of(rng, numbers, [*inherited, *session.calls], has_helpers=has_totals))
        sessions.append(session)
        files += rng.choice((transcript, transcript, printed))(rng, session)
        for _ in range(rng.randint(0, 2)):
            files += cut(rng, rng.choice((transcript, printed, exported))(rng, session))
    rng.shuffle(files)
    return files, sum(call.cost for session in sessions for call in session.calls)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_range_holds_the_cost_of_a_claude_history(run, seed):
    files, truth = claude_history(seed)
    holds(run(*files), truth)
    files, truth = claude_history(seed, has_forks=False)
    holds(run(*files, options=["--no-forks"]), truth)


def test_many_of_those_histories_have_a_total(run):
    assert sum(run(*claude_history(seed)[0])["total"] is not None for seed in range(120)) >= 30


def trace(rng, numbers, parent, depth):
    """The spans of a model call or of a step, and the calls in it. A step may have their sum, and may not say so."""
    id = f"{next(numbers):016x}"
    if depth and (not parent or rng.random() < 0.6):
        below = [trace(rng, numbers, id, depth - 1) for _ in range(rng.randint(1, 3))]
        spans, calls = [span for spans, _ in below for span in spans], [call for _, calls in below for call in calls]
        kind, summed = "invoke_agent", calls if not parent or rng.random() < 0.5 else []
    else:
        spans, calls = [], [Made(0, "m", rng.randrange(1, 999), 0, 0, rng.randrange(1, 99))]
        kind, summed = "chat", calls
    attributes = {"gen_ai.provider.name": "openai", "gen_ai.request.model": "m"} if summed else {}
    attributes |= {
        f"gen_ai.usage.{name}": usage_of(summed)[name] for name in ("input_tokens", "output_tokens") if summed
    }
    attributes |= {"gen_ai.operation.name": kind} if rng.random() < 0.6 else {}
    return [*spans, {"context": {"trace_id": "1", "span_id": id}, "parent_id": parent, "attributes": attributes}], calls


@pytest.mark.parametrize("seed", SEEDS)
def test_the_range_holds_the_cost_of_a_trace_with_any_spans_missing_but_its_root(run, seed):
    rng = random.Random(seed)
    (*spans, root), calls = trace(rng, count(1), None, 3)
    truth = sum(call.cost for call in calls)
    assert Decimal(run([*spans, root])["total"]) == truth
    kept = [root, *(span for span in spans if rng.random() < 0.7)]
    rng.shuffle(kept)
    holds(run(kept, *cut(rng, [kept])), truth)


def codex_usage(calls):
    sent, read = sum(call.new + call.read for call in calls), sum(call.read for call in calls)
    usage = {"input_tokens": sent, "cached_input_tokens": read, "cache_write_input_tokens": 0}
    return usage | {"output_tokens": sum(call.output for call in calls)}


def rollout(thread, parent, calls, copied, *, has_turn_ids, has_records):
    """The first `copied` calls are the parent's."""

    def line(kind, at, **payload):
        return {"timestamp": at.time, "type": kind, "payload": payload}

    lines = [line("session_meta", calls[copied], id=thread, model_provider="openai", forked_from_id=parent)]
    lines += [line("session_meta", calls[copied], id=parent, model_provider="openai")] if parent else []
    for index, call in enumerate(calls):
        at, usage, totals = calls[max(index, copied)], codex_usage([call]), codex_usage(calls[: index + 1])
        if call.is_fast and not (index and calls[index - 1].is_fast):
            lines.append(
                line("event_msg", at, type="thread_settings_applied", thread_settings={"service_tier": "fast"})
            )
        if call.is_compacted:
            lines.append(line("compacted", at, message="", replacement_history=[f"summary {call.number}"]))
        if call.starts_a_turn:
            turn = {"turn_id": f"t{call.number}"} if has_turn_ids else {}
            again = line("session_meta", at, id=parent if index < copied else thread, model_provider="openai")
            # A tail that began at a repeated `session_meta` after only one call would pass for a whole file.
            begun = [line("turn_context", at, model="m", **turn), *[again] * (index > 1 and call.number % 2)]
            lines += begun[::-1] if call.number % 3 == 0 and not parent else begun
            lines += [each for each in lines if each["payload"].get("type") == "token_count"][-1:]
        if has_records:
            lines.append(line("token_usage_record", at, usage=usage, thread_token_usage=totals))
        info = {"total_token_usage": totals, "last_token_usage": usage, "model_context_window": WINDOW}
        event = line("event_msg", at, type="token_count", info=info)
        lines += [event, event, line("response_item", at, type="message")]
    return lines


def joined(rng, files):
    """As `cat` gives them, where a file may lack its last line break."""
    texts = ("\n".join(json.dumps(line, separators=(",", ":")) for line in file) for file in files)
    return ["".join(text + rng.choice(("", "\n")) for text in texts)]


def executed(thread, calls, copied):
    begun = [{"type": "thread.started", "thread_id": thread}, {"type": "turn.started"}]
    return [
        [*begun, {"type": "turn.completed", "usage": codex_usage(calls[:end])}]
        for end in range(copied + 1, len(calls) + 1)
    ]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("has_forks", [True, False])
def test_the_range_holds_the_cost_of_a_codex_history(run, seed, has_forks):
    rng, numbers, threads, files, truth = random.Random(seed), count(1), {}, [], 0
    release = {"has_turn_ids": rng.random() < 0.7, "has_records": rng.random() < 0.3}
    heads = []
    has_fast = rng.random() < 0.5  # `codex exec` prints no tier or compaction, so such a history has only rollouts
    for thread in "abc"[: rng.randint(1, 3)]:
        parent = rng.choice([None, *threads]) if has_forks else None
        calls = threads[thread] = threads[parent][: rng.randint(1, len(threads[parent]))] if parent else []
        copied = len(calls)
        for call in conversation(rng, numbers, "m", rng.randint(1, 5)):
            is_fast = bool(calls and calls[-1].is_fast) or (has_fast and rng.random() < 0.3)
            starts = len(calls) == copied or rng.random() < 0.5
            calls.append(replace(call, written=0, new=call.written, is_fast=is_fast, starts_a_turn=starts))
            truth += calls[-1].cost
            if has_fast and len(calls) > 1 and rng.random() < 0.1:
                calls[-1] = replace(calls[-1], is_compacted=True)
                truth += Made(0, "m", 0, 0, WINDOW, 10_000, is_fast=is_fast).cost
        stored = rollout(thread, parent, calls, copied, **release)
        runs = [] if has_fast else executed(thread, calls, copied)
        head, tail = stored[: rng.randint(1, len(stored))], stored[rng.randrange(len(stored)) :]
        lost = rng.choice(calls[copied + 1 : -1] or [None])  # the totals after it show that its lines are missing
        if runs and rng.random() < 0.3:
            files += runs
        elif lost and not lost.is_compacted and rng.random() < 0.3:
            files.append([line for line in stored if line["timestamp"] != lost.time])
        else:
            files.append(rng.choice((stored, stored + stored, head + stored, stored + tail, tail + stored)))
        files += [head, tail, *cut(rng, runs)]
        heads.append(head)
        if rng.random() < 0.3:
            files.append(joined(rng, rng.choices(heads, k=3)))
    rng.shuffle(files)
    report = run(*files, options=["--model", "m", *([] if has_forks else ["--no-forks"])])
    # The tail of `codex exec`'s output can have a turn that never ends, which has no top.
    assert Decimal(report["low"]) <= truth <= Decimal(report["high"] or report["counted_high"]), (truth, report)
    assert report["total"] is None or Decimal(report["total"]) == truth
