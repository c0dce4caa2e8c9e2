"""Codex, Gemini CLI and opencode, in what their fixtures do not show: older releases and runs that went wrong."""

import json
from itertools import permutations

import pytest

from tests.logs.lines import NOON, has


def usage(calls):
    """Each call costs 0.002."""
    return {
        "input_tokens": 1000 * calls,
        "cached_input_tokens": 0,
        "cache_write_input_tokens": 0,
        "output_tokens": 100 * calls,
    }


def codex(kind, at=NOON, **payload):
    return {"timestamp": at, "type": kind, "payload": payload}


def start(id="a", **more):
    return [codex("session_meta", id=id, **{"model_provider": "openai", **more}), codex("turn_context", model="m")]


def counted(total, last=1, at=NOON):
    info = {"total_token_usage": usage(total), "last_token_usage": last and usage(last), "model_context_window": 20_000}
    return codex("event_msg", at, type="token_count", info=info)


def test_codex_counts_equal_calls_but_not_an_event_that_is_sent_again(run):
    limits = codex("event_msg", type="token_count", info=None)
    has(run([*start(), limits, counted(1), counted(1), counted(2), counted(2, 0)]), requests=2, total="0.004", code=0)
    has(run([*start("a"), counted(1)], [*start("b"), counted(1)]), requests=2)
    has(run([*start("a"), counted(1), *start("b"), counted(1)]), requests=2)


def test_codex_takes_from_the_totals_what_no_event_shows(run):
    has(run([*start(), counted(1, None), counted(3, None), counted(2, None)]), new_tokens=5000, total="0.01")
    has(run([*start(), counted(1), counted(3, 0), counted(4)]), new_tokens=4000, total="0.008")


def test_lines_that_are_missing_from_a_codex_file_may_have_changed_the_model_and_the_tier(run):
    whole = [*start(), counted(1), FAST, counted(2), counted(3), counted(4)]
    holed = [*whole[:3], whole[-1]]
    has(run(holed), total=None, low="0.004", high="0.014", code=1)
    assert {row["model"] for row in run(holed)["groups"]} == {"m", None}
    has(run(holed, whole), requests=4, low="0.014", high="0.022")
    records = [codex("token_usage_record", usage=usage(n), thread_token_usage=usage(n * n)) for n in (1, 2)]
    has(run([*start(), *records]), total=None, low="0.006", high="0.014", code=1)


def test_a_codex_tail_that_starts_at_a_repeated_session_meta_is_no_whole_file(run):
    tail = [start()[0], codex("turn_context", model="m", turn_id="t2"), counted(1), counted(2)]
    for files in permutations([[*start(), FAST, counted(1), *tail], tail]):
        has(run(*files), requests=2, total="0.008", code=0)
    has(run([*start(), counted(2), counted(3)]), total=None, low="0.004", high="0.008")
    has(run([FAST, *tail[:2], counted(2), counted(3)]), total=None, low="0.006", high="0.008")


def test_a_codex_fork_that_copies_its_parent_counts_only_its_own_calls(run):
    later = "2026-12-02T12:00:00Z"
    fork = [start("b", forked_from_id="a")[0], *start("a"), counted(1, at=later), counted(2, at=later)]
    report = run([*start("a"), counted(1)], fork, options=["--by", "session,day"])
    rows = [(row["session"], row["day"], row["requests"]) for row in report["groups"]]
    assert rows == [("a", "2026-12-01", 1), ("b", "2026-12-02", 1)]


def test_only_a_codex_release_that_dropped_cache_writes_leaves_them_open(run):
    event = counted(1)
    del event["payload"]["info"]["last_token_usage"]["cache_write_input_tokens"]
    has(run([*start(cli_version="0.144.3"), event]), total=None, low="0.002", no_total_because={"writes-unknown": 1})
    has(run([*start(cli_version="0.145.0"), event]), total="0.002", code=0)


def test_codex_charges_the_tier_and_the_searches(run):
    fast = codex("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "fast"})
    has(run([*start(), fast, counted(1)]), total="0.004")
    actions = [
        codex("response_item", type="web_search_call", action={"type": kind}) for kind in ("search", "open_page")
    ]
    has(run([*start(), *actions, counted(1), counted(2)]), total="0.014")


def test_a_label_of_the_users_own_is_the_provider_until_one_is_given(run):
    lines = [*start(model_provider="My-Proxy"), counted(1)]
    for options, provider in (([], "my-proxy"), (["--provider", "azure"], "azure")):
        assert run(lines, options=["--by", "provider", *options])["groups"][0]["provider"] == provider


SEARCH = {"type": "item.completed", "item": {"type": "web_search"}}


def turn(total, *items):
    begun = [{"type": "thread.started", "thread_id": "a"}, {"type": "turn.started"}]
    return [*begun, *items, {"type": "turn.completed", "usage": usage(total)}]


def test_codex_exec_is_a_running_total_that_its_rollout_replaces(run):
    has(run([*turn(1), *turn(3)], turn(1)), total="0.006")
    has(run(turn(1), [*start("a"), counted(1)]), requests=1, total="0.002", code=0)
    has(run([*turn(1), {"type": "turn.started"}, {"type": "turn.failed"}]), low="0.002", high=None, code=1)


def test_codex_exec_joined_to_its_copy_counts_once(run):
    has(run([*turn(1), *turn(2)] * 2), total="0.004", code=0)
    has(run([*turn(1, SEARCH), *turn(1, SEARCH), *turn(2)]), total="0.014", code=0)
    has(run([*turn(1), {"type": "turn.started"}, {"type": "turn.failed"}, *turn(1)]), low="0.002", high=None)


def test_codex_exec_totals_that_fall_began_again_or_are_out_of_order(run):
    for files in ([[*turn(3), *turn(1)]], [turn(3), turn(1)], [turn(1), turn(3)]):
        has(run(*files), total=None, low="0.006", high="0.008", no_total_because={"unitemized-sums": 1})
    has(run([*turn(3), *turn(1), *turn(4)]), total=None, low="0.008", high="0.014")
    has(run([*turn(2), *turn(1)], [*start("a"), counted(1), counted(2)]), total="0.004", code=0)


def test_codex_exec_beside_another_threads_rollout_may_be_its_fork_or_its_parent(run):
    fork = [start("b", forked_from_id="a")[0], *start("a"), counted(1), counted(2)]
    has(run(turn(1), fork), requests=2, total=None, low="0.004", high="0.006")
    has(run(turn(2), [*start("parent"), counted(1)]), total=None, low="0.002", high="0.006")


def printed(thread, calls):
    """One turn that ends with the totals of this many calls."""
    return [{"type": "thread.started", "thread_id": thread}, *turn(calls)[1:]]


def test_any_codex_exec_thread_may_be_a_fork_of_another(run):
    # As three new threads they cost 0.024. If b is a fork of a, and a of c, they cost 0.012.
    for files in permutations([printed("a", 5), printed("b", 6), printed("c", 1)]):
        has(run(*files), total=None, low="0.012", high="0.024", code=1)
        has(run(*files, options=["--no-forks"]), total="0.024", code=0)
    has(run(printed("b", 2), [*start("a"), counted(1)], options=["--no-forks"]), total="0.006", code=0)


def test_the_report_names_the_option_that_settles_codex_exec_threads(run, cli, tmp_path):
    run(printed("a", 5), printed("b", 6))
    assert "--no-forks" in cli("report", tmp_path, "--rates", tmp_path / "card.toml").out


def test_with_no_forks_a_resumed_codex_exec_still_counts_once(run):
    options = ["--no-forks"]
    has(run([*printed("a", 5), *printed("a", 6)], printed("b", 9), options=options), total="0.03", code=0)
    has(run(printed("a", 5), printed("a", 6), printed("b", 9), options=options), total=None, low="0.03", high="0.04")
    has(run(printed("a", 1), [*start("a"), counted(1)], options=options), total="0.002", code=0)


def test_a_repeated_session_meta_forgets_neither_the_model_nor_the_tier(run):
    fast = codex("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"})
    has(run([*start(), fast, counted(1), start()[0], counted(2)]), requests=2, total="0.008", code=0)
    parent = [*start("a"), counted(1), start("a")[0], counted(2)]
    report = run([start("b", forked_from_id="a")[0], *parent, counted(3)], options=["--by", "session,model"])
    assert [(row["session"], row["model"], row["total"]) for row in report["groups"]] == [("b", "m", "0.006")]


def test_a_codex_parent_that_is_joined_after_its_fork_is_no_copy(run):
    parent = [*start("a"), counted(1)]
    joined = [*start("b", forked_from_id="a"), counted(2), *parent]
    has(run(joined, turn(1)), requests=2, total="0.004", code=0)
    has(run(joined, parent), requests=2, total="0.004", code=0)


def test_a_codex_parent_that_is_joined_after_its_copy_keeps_its_calls(run):
    later = "2026-12-02T12:00:00Z"
    parent = [*start("a"), counted(1)]
    fork = [line | {"timestamp": later} for line in (start("b", forked_from_id="a")[0], *parent, counted(2))]
    report = run([*fork, *parent], options=["--by", "session"])
    assert {row["session"]: row["requests"] for row in report["groups"]} == {"a": 1, "b": 1}


LATER = "2026-12-01T12:05:00Z"
FAST = codex("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "priority"})


def test_a_codex_file_that_is_joined_on_keeps_its_own_tier(run):
    whole = [*start(), counted(1), FAST, counted(2, at=LATER), codex("response_item", type="message")]
    has(run(whole * 2), requests=2, total="0.006", code=0)
    # `cat` puts the next file's first line on the last line of a file that has no line break at its end.
    texts = ["\n".join(json.dumps(line, separators=(",", ":")) for line in file) for file in (whole, start("b"))]
    has(run(["".join(texts), counted(5, 5, at=LATER)]), requests=3, total="0.016", code=0)


def test_the_tail_of_a_codex_file_has_either_tier_and_adds_nothing_to_the_whole(run):
    whole = [*start(), FAST, counted(1), counted(2), start()[1], counted(3, at=LATER)]
    has(run(whole[4:]), requests=2, total=None, low="0.004", high="0.008")
    for files in (*permutations([whole, whole[4:]]), [whole + whole[4:]]):
        has(run(*files), requests=3, total="0.012", code=0)


def test_a_codex_tail_that_is_joined_to_another_thread_adds_nothing_to_its_whole(run):
    meta, turn = start()[0], codex("turn_context", model="m", turn_id="t2")
    tail = [meta, turn, counted(2), counted(3)]  # the turn begins with the event before it, sent again
    has(run([*start("b"), counted(1), *tail], [*start(), FAST, counted(1), counted(2), *tail]), total="0.014", code=0)


def test_codex_totals_that_fall_to_earlier_ones_at_a_new_turn_are_no_doubt(run):
    resumed = [start()[1], counted(2, at=LATER), counted(3, at=LATER)]
    has(run([*start(), counted(7, 7), *resumed]), requests=3, total="0.018", code=0)


def test_a_resumed_codex_thread_whose_totals_begin_again_keeps_its_tier(run):
    first = [*start(), FAST, counted(1), counted(2), counted(3)]
    for meta in ([], start()[:1]):
        resumed = [*meta, codex("turn_context", model="m", turn_id="t2"), counted(1, at=LATER), counted(2, at=LATER)]
        has(run([*first, *resumed]), requests=5, total="0.02", code=0)


def at(second):
    return f"2026-12-01T12:01:{second:02}Z"


def test_two_processes_may_write_to_one_codex_thread_and_send_each_others_events_again(run):
    # One goes from 1 to 3 to 7, the other from 1 to 2 to 5, and a third from 0 to 4.
    steps = [(1, 1), (3, 2), (2, 1), (7, 4), (5, 3), (3, 2), (7, 4), (4, 4)]
    lines = [*start(), FAST, *(counted(*step, at=at(n)) for n, step in enumerate(steps))]
    has(run(lines), requests=6, total="0.06", code=0)


def test_such_a_process_may_be_another_thread_that_was_joined_on_without_its_start(run):
    other = [*start("a"), counted(2, 2, at(1)), counted(3, 1, at(2))]
    has(run([*start("b"), counted(4, 4), *other[2:]], other), total=None, low="0.014", high="0.02")


def test_a_copy_of_the_resumed_part_of_a_codex_thread_adds_nothing(run):
    resumed = [*start(), counted(5, 5, at=at(1)), counted(6, at=at(2))]
    has(run([*start(), counted(1), counted(2), *resumed], resumed), requests=4, total="0.016", code=0)


def test_a_codex_child_may_copy_its_parents_turns_without_its_session_meta(run):
    spawned = {"source": {"subagent": {"thread_spawn": {"parent_thread_id": "a"}}}}
    for meta, turn in ((spawned, {}), ({}, {"turn_id": "t1"})):
        copied = [codex("turn_context", model="m", **turn), counted(1), counted(3, 2)]
        child = [start("b", **meta)[0], *copied, counted(4)]
        has(run([start("a")[0], *copied], child), requests=3, total="0.008", code=0)


@pytest.mark.parametrize("time", [at(0), at(9)])
def test_a_codex_tail_whose_totals_grow_too_little_is_no_part_of_the_thread_before_it(run, time):
    other = [*start("a"), counted(2, 2, time), counted(5, 3, time), counted(6, 1, time)]
    has(run([*start("b"), counted(4, 4, at(5)), *other[3:]], other), requests=4, total="0.02", code=0)


def test_codex_calls_of_other_threads_count_although_their_totals_are_equal(run):
    forks = [
        [start(id, forked_from_id="a")[0], codex("turn_context", model="m", turn_id=id), counted(2)] for id in "bc"
    ]
    has(run([*start(), counted(1)], *forks), requests=3, total="0.006", code=0)
    # With no `turn_context`, either file may be a tail of the other's fork.
    has(run([start()[0], counted(1), counted(2)]), requests=2, total="0.004", code=0)
    has(run(*([start(id)[0], counted(1)] for id in "ab")), total=None, low="0.002", high="0.004")


def test_codex_exec_totals_with_no_thread_may_be_any_threads(run):
    for tail in (turn(1)[1:], turn(3)[1:]):
        assert run(turn(2), tail, options=["--no-forks"])["total"] is None


def test_a_codex_event_repeats_the_record_before_it_whatever_their_totals(run):
    record = codex("token_usage_record", usage=usage(1), thread_token_usage=usage(1))
    has(run([*start(), record, counted(5)]), requests=1, total="0.002", code=0)


def compacted(summary="secret", at=NOON, **more):
    """It costs at most 0.14: a window of 20,000 tokens written to the cache for an hour, and 10,000 of output."""
    history = [{"type": "compaction", "encrypted_content": summary}] if summary else []
    return codex("compacted", at, **{"message": "", "replacement_history": history, **more})


def test_a_codex_compaction_with_no_counts_is_at_most_one_full_call(run):
    whole = [*start(), counted(1), compacted(), counted(1, 0), counted(2)]
    has(run(whole), requests=2, total=None, low="0.004", high="0.144", no_total_because={"compaction": 1}, code=1)
    has(run(whole[:4]), low="0.002", high="0.142")
    has(run([*whole[:5], compacted("another"), *whole[4:]]), high="0.284")
    has(run([*start(), counted(1), compacted(compaction_response_id=None)]), high="0.142")
    has(run([*start(), compacted()]), high=None, no_high_because={"compaction": 1})  # no line gives the window


def test_a_codex_compaction_counts_once_beside_its_copies_and_may_have_the_next_calls_tier(run):
    whole = [*start(), counted(1), compacted(), counted(1, 0), FAST, counted(2)]
    fork = [codex("session_meta", LATER, id="b", forked_from_id="a"), *(line | {"timestamp": LATER} for line in whole)]
    for files in permutations([whole, whole[:4], whole[3:5], fork[:6]]):
        has(run(*files), requests=2, low="0.006", high="0.286", no_total_because={"compaction": 1})


@pytest.mark.parametrize(
    "line",
    [
        compacted(None, message="A summary, from a call with its own event"),
        compacted(compaction_response_id="resp_1"),
        compacted(None, compaction_response_id=None),  # the history was only dropped
    ],
)
def test_any_other_codex_compaction_leaves_a_total(run, line):
    has(run([*start(), counted(1), line, counted(1, 0), counted(2)]), total="0.004", code=0)


def gemini(id, **more):
    tokens = {"input": 1000, "output": 60, "thoughts": 40, "cached": 0, "tool": 0, "total": 1100, **more}
    return {"id": id, "timestamp": NOON, "type": "gemini", "content": "", "model": "m", "tokens": tokens}


def test_gemini_counts_a_rewound_message_and_not_a_checkpoints_copy(run):
    header = {"sessionId": "s", "projectHash": "p"}
    lines = [header, gemini("1") | {"tokens": None}, gemini("1"), gemini("2"), {"$rewindTo": "2"}]
    has(run([*lines, {"$set": {"messages": [gemini("1")]}}]), requests=2, total="0.004", code=0)
    has(run([header | {"messages": [gemini("1"), gemini("2")]}], lines), requests=2, total="0.004", code=0)


@pytest.mark.parametrize("name", ["google_web_search", "web_fetch"])
def test_a_gemini_web_tool_makes_a_call_that_the_session_lacks(run, name):
    def session(*statuses, name=name):
        return [gemini("1") | {"toolCalls": [{"id": "t", "name": name, "status": each}]} for each in statuses]

    used = [{"sessionId": "s", "projectHash": "p"}, *session("scheduled", "success")]
    has(run(used, used), requests=1, low="0.002", high=None, no_high_because={"web-tool": 1}, code=1)
    has(run(session("scheduled", "cancelled")), total="0.002", code=0)
    has(run(session("success", name="glob")), total="0.002", code=0)


def test_a_gemini_runs_totals_lack_the_fee_of_its_search(run):
    models = {"m": {"input_tokens": 1000, "output_tokens": 100, "cached": 0, "total_tokens": 1100}}
    used = {"type": "tool_use", "timestamp": NOON, "tool_name": "google_web_search", "tool_id": "t"}
    streamed = [used, {"type": "result", "timestamp": NOON, "stats": {"models": models}}]
    tools = {"byName": {"google_web_search": {"count": 1, "success": 1}}}
    for lines in (streamed, [{"session_id": "s", "stats": {"models": models, "tools": tools}}]):
        has(run(lines), low="0.002", high=None, no_high_because={"web-tool": 1}, code=1)


def test_a_count_that_gemini_cli_adds_asks_for_review(run):
    has(run([gemini("1", cacheWritten=5)]), total=None, code=1)


def test_a_gemini_run_is_explained_only_by_calls_that_add_up_to_it(run):
    def printed(prompt, output):
        tokens = {"prompt": prompt, "candidates": output, "thoughts": 0, "cached": 0, "total": prompt + output}
        return [{"session_id": "s", "stats": {"models": {"m": {"tokens": tokens}}}}]

    session = [{"sessionId": "s", "projectHash": "p"}, gemini("1"), gemini("2"), gemini("3")]
    has(run(session, printed(2000, 200)), total="0.006", code=0)
    has(run(session, printed(1500, 100)), total=None, low="0.006", high="0.0085")


def opencode(id="m1", **tokens):
    tokens = {"input": 1000, "output": 100, "reasoning": 0, "cache": {"read": 0, "write": 0}, **tokens}
    names = {"id": id, "sessionID": "s", "role": "assistant", "providerID": "openai", "modelID": "m"}
    return {**names, "time": {"created": 1796126400000, "completed": 1796126401000}, "tokens": tokens}


def test_opencodes_reasoning_is_inside_or_beside_the_output_as_its_total_shows(run):
    has(run([opencode(reasoning=50, total=1150)]), total="0.0025", code=0)
    has(run([opencode(reasoning=50, total=1100)]), total="0.002", code=0)
    has(run([opencode(reasoning=50)]), total=None, low="0.002", high="0.0025")


def test_each_step_of_an_opencode_message_is_a_request(run):
    steps = [{"id": id, "sessionID": "s", "messageID": "m1", "type": "step-finish"} for id in "ab"]
    steps = [step | {"tokens": opencode()["tokens"]} for step in steps]
    has(run([{"info": opencode(), "parts": steps}], [opencode()], steps), requests=2, total="0.004", code=0)
    has(run([opencode()], steps, options=["--model", "m"]), requests=2, total="0.004", code=0)


def exported(*outputs, session="s", created=1796126400000, id_after=0):
    """A message with a step for each output count. Its id is made `id_after` milliseconds after the message."""
    id = f"msg_{(created + id_after) % 2**36:09x}001{session}"
    names = {"sessionID": session, "messageID": id, "type": "step-finish"}
    steps = [
        {"id": f"{id} {index}", **names, "tokens": opencode(output=output)["tokens"]}
        for index, output in enumerate(outputs)
    ]
    info = opencode(id, output=outputs[-1]) | {"sessionID": session, "time": {"created": created}}
    return {"info": info, "parts": steps}


def test_an_opencode_forks_copy_counts_once_and_under_the_originals_session(run):
    copy = exported(100, 100, session="f", id_after=60_000)
    fork = [copy, exported(300, session="f", created=1796126470000)]
    other_fork = [exported(100, 100, session="g", id_after=90_000)]
    for files in permutations([[exported(100, 100)], fork, other_fork, copy["parts"]]):
        report = run(*files, options=["--by", "session"])
        rows = {row["session"]: (row["requests"], row["total"]) for row in report["groups"]}
        assert rows == {"s": (2, "0.004"), "f": (1, "0.004")}
    has(run(fork, other_fork), requests=3, total="0.008", code=0)


def test_equal_opencode_calls_in_parallel_sessions_are_no_copies(run):
    has(run([exported(100), exported(100, session="t")]), requests=2, total="0.004", code=0)


def test_an_older_opencode_export_loses_no_step(run):
    for files in permutations([[exported(100, 300)], [exported(100)], [exported(100)["info"]]]):
        has(run(*files), requests=2, total="0.006", code=0)


def test_a_step_that_only_opencode_run_shows_counts(run):
    steps = exported(100, 100, 100)["parts"]
    for files in permutations([[exported(100, 100)], steps]):
        has(run(*files), requests=3, total="0.006")


def test_an_opencode_message_with_no_counts_is_unknown_if_it_was_cut_off(run):
    empty = opencode(input=0, output=0)
    has(run([empty | {"time": {"created": 1796126400000}}, opencode()]), requests=1, total="0.002", code=0)
    has(run([empty | {"error": {"name": "MessageAbortedError"}}]), requests=1, high=None, code=1)
    has(run([empty | {"error": {"name": "APIError"}}]), requests=None, code=0)
