"""The top of the range, for what a Claude Code transcript leaves out. The model's limit is 10,000 tokens, or 0.1."""

import json

from tests.logs.conftest import CARD
from tests.logs.lines import answer, has, message, printed, result, totals


def unfinished(number, **counts):
    return answer(number, 1, stop=None, **counts)


def tool(**result):
    return {"type": "user", "sessionId": "s", "toolUseResult": result}


COMPACTED = {
    "type": "system",
    "subtype": "compact_boundary",
    "sessionId": "s",
    "compactMetadata": {"preTokens": 20_000},
}
RECAPPED = {"type": "system", "subtype": "away_summary", "content": "So far", "uuid": "r", "sessionId": "s"}
LAUNCHED = tool(isAsync=True, status="async_launched", agentId="a", resolvedModel="claude-a[1m]")
SEARCHED = tool(query="q", results=[{"content": []}, "text", {"content": []}], durationSeconds=1.5)
FETCHED = tool(bytes=40_000, code=200, codeText="OK", result="é" * 100, durationMs=2000, url="https://example.com")
ENDED = tool(agentId="a", resolvedModel="claude-a[1m]", totalToolUseCount=3, usage=message(9, new=2000)["usage"])


def test_an_unfinished_calls_output_is_at_most_the_growth_of_the_next_input(run):
    # The input grew by 400, and the margin is 100: 0.001 and 0.005 for the first call, and 0.0024 for the second.
    lines = [unfinished(1), unfinished(1), answer(2, new=1400)]
    for files in ([lines], [lines, lines[:1]], [lines[:1], lines]):
        has(run(*files), requests=2, low="0.00341", high="0.0084", no_total_because={"next-turn": 1}, code=1)


def test_otherwise_it_is_at_most_the_models_limit(run):
    interrupted = {"type": "user", "sessionId": "s", "message": {"content": "[Request interrupted by user]"}}
    has(run([unfinished(1)]), low="0.00101", high="0.101", incomplete_requests=1, no_total_because={"output-limit": 1})
    for lines in (
        [unfinished(1), answer(2, new=900)],
        [unfinished(1), answer(2, new=1400, model="claude-b")],
        [unfinished(1), interrupted, answer(2, new=1400)],
        [unfinished(1, read=500), answer(2, new=1900)],  # the prompt's start changed, so some of it may have gone
        [unfinished(1, model="claude-haiku-4-5"), answer(2, new=1400, model="claude-haiku-4-5")],  # drops its thinking
    ):
        has(run(lines), no_total_because={"output-limit": 1})


def test_an_unfinished_calls_saving_is_known_and_an_unknown_one_is_marked(run, cli, tmp_path):
    has(run([unfinished(1, read=10_000), answer(2, read=20_000)]), cache_savings="0.027", unknown_savings_requests=0)
    has(run([answer(1, read=10_000), answer(2, read=10_000, prefix="msg_bdrk_")]), unknown_savings_requests=1)
    table = cli("report", tmp_path / "0.jsonl", "--rates", tmp_path / "card.toml").out
    assert "$0.0090*" in table and "* without 1 call whose saving is unknown" in table


def test_a_compaction_is_at_most_one_call_that_misses_the_cache(run):
    # 25,000 tokens written for an hour, and the limit of output.
    has(run([answer(1), COMPACTED], [answer(1), COMPACTED]), requests=1, low="0.002", high="0.152", code=1)


def test_a_recap_is_at_most_a_short_answer_from_the_cache(run):
    # The answer costs 0.004. The recap reads 20,000 tokens, writes 6,100 for an hour, and gives 5,000.
    lines = [answer(1, read=20_000), RECAPPED]
    for files in ([lines], [lines, lines[1:]], [lines[1:], lines]):
        has(run(*files), requests=1, total=None, low="0.004", high="0.0682", no_total_because={"recap": 1}, code=1)
    # An unfinished answer of up to 0.101 may have put 10,000 tokens into the recap's input.
    has(run([unfinished(1), RECAPPED]), high="0.183")
    has(run([RECAPPED]), high=None)


def test_an_absent_subagent_is_bounded_by_its_tool_uses_and_its_last_call(run):
    # The last call costs 0.003. Before it, three calls wrote 2,000 tokens each, and gave 2,000 between them.
    has(run([answer(1), ENDED]), requests=2, low="0.005", high="0.037", no_total_because={"subagent": 1})
    own = {"agentId": "a", "isSidechain": True}
    has(run([answer(1), ENDED], [answer(2, line=own), answer(3, new=2000, line=own)]), total="0.007", code=0)
    has(run([answer(1), ENDED], [answer(2, line=own)]), total=None, low="0.004", high="0.039")


def test_a_subagents_file_that_lost_its_start_does_not_explain_the_calls_before(run):
    own = {"agentId": "a", "isSidechain": True, "sessionId": "s"}
    prompt = {"parentUuid": None, "type": "user", "message": {"content": "go"}, **own}
    first, last = ({"parentUuid": "u", **line, **own} for line in (answer(2), answer(3, new=2000)))
    has(run([answer(1), ENDED], [last]), total=None, low="0.005", high="0.037")
    for files in ([[prompt, first, last]], [[last], [prompt, first, last]], [[last, prompt, first, last]]):
        for said in (ENDED, LAUNCHED):
            has(run([answer(1), said], *files), total="0.007", code=0)
    has(run([answer(1), LAUNCHED], [last]), low="0.005", high=None, no_high_because={"background": 1})


def test_a_page_fetch_is_bounded_by_the_sizes_of_the_page_and_of_its_summary(run, tmp_path):
    # 45,000 tokens at 2 millionths, and 200 at 10.
    has(run([answer(1), FETCHED]), requests=1, low="0.002", high="0.094", no_total_because={"web-tool": 1}, code=1)
    has(run([answer(1), tool(**FETCHED["toolUseResult"] | {"bytes": 200})]), total="0.002", code=0)
    (tmp_path / "card.toml").write_text(CARD.partition("\ntiers")[0])
    has(run([answer(1), tool(**FETCHED["toolUseResult"] | {"bytes": 10**7})]), high="0.214")


def test_work_that_is_only_mentioned_has_unknown_tokens_and_not_zero(run):
    for line in (LAUNCHED, COMPACTED, SEARCHED):
        has(run([line]), requests=0, new_tokens=None, output_tokens=None, total=None)


def test_what_has_no_bound_is_named_apart_from_the_top_of_the_rest(run, cli, tmp_path):
    report = run([unfinished(1), LAUNCHED, SEARCHED])
    has(report, low="0.02101", high=None, counted_high="0.121", no_high_because={"background": 1, "search": 1})
    table = cli("report", tmp_path / "0.jsonl", "--rates", tmp_path / "card.toml").out
    assert table.startswith(
        "$0.0210 to $0.1210; 0 of 1 call is exact, and 2 other lines may add to the cost\nThat top leaves"
    )
    assert "With no upper bound, and so not in the top:\n      1  Background subagents" in table


def test_background_work_is_explained_by_its_own_files(run, cli, tmp_path):
    own = answer(2, line={"agentId": "a", "isSidechain": True})
    has(run([answer(1), LAUNCHED], [own]), total="0.004", code=0)
    has(run([answer(1), tool(status="async_launched", runId="wf_1")]), high=None)
    (folder := tmp_path / "subagents/workflows/wf_1").mkdir(parents=True)
    (folder / "agent-a.jsonl").write_text(json.dumps(own))
    (tmp_path / "card.toml").write_text(CARD)
    assert cli("report", tmp_path / "0.jsonl", folder, "--rates", tmp_path / "card.toml").code == 0


def test_the_sessions_totals_fill_every_gap_before_them(run):
    state = {"type": "cost-state", "sessionId": "s", "modelUsage": {"claude-a": totals(9000, 900)}}
    state["modelUsage"]["claude-a"]["webSearchRequests"] = 2
    lines = [answer(1), ENDED, unfinished(2), COMPACTED, LAUNCHED, SEARCHED, FETCHED, RECAPPED, state]
    has(run(lines), total="0.038", code=0)
    has(run([*lines, COMPACTED | {"uuid": "later"}]), total=None, high="0.188")


def test_a_logs_own_cost_stands_in_only_where_there_are_no_rates(cli, tmp_path):
    def total(*lines):
        (tmp_path / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
        found = json.loads(cli("report", tmp_path / "log.jsonl", "--json").out)
        return found["totals"][0]["total"], found["logged_costs"]

    def ended(model, **more):
        return result(0, 0, modelUsage={model: totals(1000, 100) | {"costUSD": 0.25, **more}})

    assert total(printed(1), ended("claude-a")) == ("0.25", 1)
    assert total(ended("claude-haiku-4-5")) == ("0.0015", 0)
    assert total(ended("claude-a", costBasis="unknown")) == (None, 0)
    step = {"id": "m", "sessionID": "s", "role": "assistant", "providerID": "openai", "modelID": "unheard-of"}
    step["tokens"] = {"input": 1000, "output": 100}
    assert total(step | {"cost": 0.5}) == ("0.5", 1)
    assert total(step | {"cost": 0}) == (None, 0)
