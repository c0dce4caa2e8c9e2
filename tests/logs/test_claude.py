from tests.logs.lines import NOON, answer, has, message, printed, result, totals


def test_a_sidechains_copy_is_one_call_whatever_its_request_id_and_file(run):
    copy = answer(1, line={"isSidechain": True, "requestId": "new", "sessionId": "other"})
    report = run([answer(1, line={"requestId": "old"})], [copy, answer(2)], options=["--by", "session"])
    has(report, requests=2, total="0.004", code=0)
    assert [row["session"] for row in report["groups"]] == ["s"]


def test_a_repeat_from_far_away_is_merged_and_the_finished_line_wins(run):
    others = [answer(number) for number in range(2, 102)]
    has(run([answer(1), *others, answer(1, 1, stop=None)]), requests=101, total="0.202", code=0)
    has(run([answer(1, 1, stop=None), *others, answer(1)]), requests=101, total="0.202", code=0)


def test_a_subagents_calls_count_once_from_progress_lines_or_its_own_file(run):
    nested = {"type": "assistant", "message": message(2)}
    progress = {"type": "progress", "sessionId": "s", "data": {"agentId": "a", "message": nested}}
    ended = {"type": "user", "sessionId": "s", "toolUseResult": {"agentId": "a", "usage": message(2)["usage"]}}
    own = answer(2, line={"agentId": "a", "isSidechain": True})
    for files in ([[answer(1), progress, ended]], [[answer(1), progress, ended], [own]], [[answer(1), ended], [own]]):
        has(run(*files), requests=2, total="0.004", code=0)
    has(run([answer(1), ended]), requests=2, low="0.004", high=None, no_high_because={"subagent-model": 1})


def test_a_clouds_id_names_the_cloud_and_leaves_the_region_open(run):
    for prefix, cloud in (("msg_bdrk_", "bedrock"), ("msg_vrtx_", "vertex")):
        report = run([answer(1, prefix=prefix)], options=["--by", "provider", "--provider", "anthropic"])
        has(report, total=None, low="0.002", high="0.0022", code=1)
        assert report["groups"][0]["provider"] == cloud
        has(run([answer(1, prefix=prefix), answer(2)], options=["--region", "regional"]), total="0.0042", code=0)
    has(run([answer(1, prefix="msg_bdrk_", line={"requestedModel": "eu.anthropic.claude-a"})]), total="0.0022")


def test_calls_that_only_the_sessions_totals_show_count_unless_a_fork_may_share_them(run):
    state = {"type": "cost-state", "sessionId": "s", "modelUsage": {"claude-a": totals(1000, 100)}}
    has(run([answer(1), state]), total="0.002", code=0)
    has(run([answer(1), state | {"sessionId": "fork"}]), total="0.002", code=0)
    state["modelUsage"]["claude-b"] = totals(500, 50)
    has(run([answer(1), state]), requests=2, total="0.003", code=0)
    fork = [answer(1, line={"sessionId": "fork"}), state | {"sessionId": "fork"}]
    has(run([answer(1), state], fork), total=None, low="0.003", high="0.004", no_total_because={"unitemized-sums": 1})
    other = [answer(2, line={"sessionId": "other"}), state | {"sessionId": "other"}]
    has(run([answer(1), state], other), total=None, low="0.005", high="0.006")
    has(run([answer(1), state], other, options=["--no-forks"]), total="0.006", code=0)


def test_its_own_error_messages_and_its_tools_output_are_no_calls(run):
    tool = {"type": "user", "sessionId": "s", "toolUseResult": {"input_tokens": 5}, "message": {"content": "tokens: 5"}}
    compacted = {"type": "system", "sessionId": "s", "compactMetadata": {"preTokens": 9000}}
    has(run([answer(1), answer(2, 0, model="<synthetic>"), tool, compacted]), requests=1, skipped_lines=3, code=0)


def test_counts_in_a_new_place_or_a_cut_line_are_reported(run):
    new = {"type": "compaction", "sessionId": "s", "call": {"input_tokens": 5}}
    report = run([answer(1), new, '{"sessionId":"s","type":"assistant","message":{"content":"cut'])
    has(report, total=None, low="0.002", high=None, bad_lines=2, code=1)
    assert "0.jsonl:2: it has token counts at 'call.input_tokens'" in report["err"]


def test_counts_beside_a_call_are_reported_and_the_call_still_counts(run):
    report = run([answer(1, line={"advisor": {"usage": {"input_tokens": 700}}})])
    has(report, requests=1, total=None, low="0.002", bad_lines=1, code=1)
    assert "'advisor.usage.input_tokens'" in report["err"]


def test_a_proxys_short_ids_are_told_apart_by_the_request(run):
    lines = [answer(1, line={"requestId": request}) for request in "aab"]
    for line in lines:
        line["message"]["id"] = "msg_1"
    has(run(lines), requests=2, total="0.004", code=0)


def test_the_result_supplies_the_output_and_repeats_the_rest(run):
    has(run([printed(1), printed(1), printed(2), result(2000, 300)]), requests=2, total="0.005", code=0)
    finished = printed(1) | {"message": message(1)}
    has(run([finished, result(1000, 100, model="claude-a[1m]")]), requests=1, total="0.002", code=0)
    has(run([answer(1), result(1000, 100)]), requests=1, total="0.002", code=0)


def test_each_request_keeps_its_own_tier_and_output_that_could_be_in_either_is_a_range(run):
    has(run([printed(1, new=60_000), printed(2, new=60_000), result(120_000, 100)]), total="0.121")
    # One placeholder token each, and 98 more at 10 or at 20.
    has(run([printed(1), printed(2, new=200_000), result(201_000, 100)]), total=None, low="0.40201", high="0.40299")


def test_results_run_on_through_the_turns_unless_the_process_began_again(run):
    turns = [printed(1), result(1000, 100), printed(2), result(2000, 200), printed(3), result(1000, 100)]
    has(run(turns), requests=3, total="0.006", code=0)


def test_totals_that_begin_again_are_seen_by_any_count_that_falls_or_by_too_little_output(run):
    # The output has grown, and only the input shows that this is a new process.
    has(run([printed(1, new=3000), result(3000, 100), printed(2), result(1000, 500)]), requests=2, total="0.01", code=0)
    # Every count has grown, but by less output than the run's own `usage` has.
    own = {"input_tokens": 3000, "output_tokens": 500}
    has(run([result(1000, 100), result(3000, 500, usage=own)]), requests=2, total="0.01", code=0)


def test_a_printed_answer_with_zero_counts_and_its_result_are_one_request(run):
    for stop in (None, "end_turn"):
        empty = printed(1) | {"message": message(1, 0, new=0, stop=stop) | {"content": [{"type": "text", "text": "x"}]}}
        has(run([empty, result(1000, 100)]), requests=1, total="0.002", code=0)
        has(run([empty, result(0, 0)]), requests=1, high=None, code=1)


def test_totals_under_another_name_than_the_answers_may_hold_them(run):
    has(run([printed(1), result(1000, 100, model="eu.anthropic.claude-a-20260101-v1:0")]), requests=1, low="0.002")
    finished = printed(1) | {"message": message(1)}
    has(run([finished, result(1000, 100, model="my-deployment")]), total=None, low="0.002", high="0.004")


def test_editing_a_file_with_token_in_its_name_is_no_fault(run):
    files = {name: {"version": 2} for name in ("auth/tokenstore.go", "tokens.py", "input_tokens")}
    edited = {"type": "file-history-snapshot", "messageId": "m", "snapshot": {"trackedFileBackups": files}}
    has(
        run([edited, answer(1), edited, {"type": "new", "files": {"src/token.go": {"size": 2}}}]), total="0.002", code=0
    )


def test_normalized_messages_count_once(run):
    nested = [{"type": "assistant", "message": message(number)} for number in (1, 2, 3)]

    def progress(latest, *earlier):
        return {
            "type": "progress",
            "sessionId": "s",
            "data": {"agentId": "a", "message": latest, "normalizedMessages": earlier},
        }

    lines = [progress(nested[0]), progress({"type": "user"}, nested[0]), progress(nested[2], *nested)]
    has(run(lines), requests=3, total="0.006", code=0)


def test_a_first_result_that_may_carry_earlier_runs_gives_a_range(run):
    own = {"input_tokens": 1000, "output_tokens": 100}
    first, resumed = result(1000, 100, usage=own), result(2000, 200, usage=own)
    has(run([first, resumed]), total="0.004", code=0)
    # Two runs of 0.002, or the second had a subagent that used as much again.
    has(run([first], [resumed]), requests=2, new_tokens=2000, total=None, low="0.004", high="0.006", code=1)
    has(run([printed(1), first], [printed(2), resumed]), requests=2, total=None, low="0.004", high="0.006")
    has(run([first], [resumed | {"model_usage_since_last_result": first["modelUsage"]}]), total="0.004", code=0)


def test_a_run_that_fits_two_models_totals_costs_at_least_nothing(run):
    line = result(2000, 200, usage={"input_tokens": 1000, "output_tokens": 100})
    line["modelUsage"]["claude-b"] = totals(5000, 500)
    has(run([line]), total=None, low="0", high="0.014", code=1)


def test_a_fresh_runs_helpers_and_printed_subagents_are_no_earlier_runs(run):
    line = result(2000, 200, usage={"input_tokens": 1000, "output_tokens": 100})
    line["modelUsage"]["claude-b"] = totals(5000, 500)
    has(run([printed(1), printed(2) | {"parent_tool_use_id": "t"}, line]), total="0.014", code=0)


def test_a_result_of_zeros_or_none_leaves_the_placeholders(run):
    for ending in ([result(0, 0)], []):
        has(run([printed(1), *ending]), requests=1, low="0.00101", high="0.101", code=1)


def test_a_result_alone_may_not_say_how_long_its_writes_live(run):
    has(run([result(0, 0, 1000, timestamp=NOON)]), total=None, low="0.00125", high="0.002")
    usage = {"cache_creation_input_tokens": 1000, "cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    has(run([result(0, 0, 1000, usage=usage)]), total="0.002")


def test_a_count_that_the_totals_gain_asks_for_review(run):
    line = result(1000, 100)
    line["modelUsage"]["claude-a"]["codeRunRequests"] = 2
    has(run([line]), total=None, no_total_because={"unknown-count": 1}, code=1)
