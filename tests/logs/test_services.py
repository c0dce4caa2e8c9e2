"""Spans, LiteLLM, Bedrock, attempts and an application's own lines."""

import json
from datetime import UTC, datetime

import pytest

import truemeter as tm
from tests import wire
from tests.logs.lines import CHAT, NOON, has, message, span


def test_only_the_lowest_spans_with_usage_count_in_any_order(run):
    spans = [span("run", None, 2), span("agent", "run", 2), span("tool", "agent"), span("a", "tool", 1)]
    spans += [span("b", "agent", 1), span("remote", None, 1)]
    for files in ([spans], [spans[::-1]], [[each] for each in spans]):
        has(run(*files), requests=3, total="0.006", code=0)


def test_a_parent_counts_what_its_children_do_not_explain(run):
    has(run([span("agent", None, 3), span("a", "agent", 1)]), requests=2, total="0.006", code=0)


def test_the_rest_of_a_sum_that_asks_for_review_has_no_total(run):
    odd = span("agent", None, 2, **{"gen_ai.usage.cache_read.input_tokens": 500})
    odd["attributes"] |= {"gen_ai.usage.reasoning.output_tokens": 700}  # more than the output, so perhaps beside it
    has(run([odd]), total=None, low="0.00355", high="0.01055")
    has(run([odd, span("a", "agent", 1)]), total=None, low="0.00355", high="0.01055")


def test_an_agent_may_hold_the_calls_of_its_trace_whose_parents_are_absent(run):
    agent = span("agent", "root", 2, **{"gen_ai.operation.name": "invoke_agent"})
    calls = [span(id, "gone", 1, **CHAT) for id in "ab"]
    has(run([agent, *calls]), requests=2, total=None, low="0.004", high="0.008")
    has(run([agent, span("beside", "root", 1)]), total="0.006", code=0)
    workflow = span("workflow", None, 1, **{"traceloop.span.kind": "workflow"})
    has(run([workflow, span("a", "gone", 1)]), total=None, low="0.002", high="0.004")


def test_a_span_that_does_not_say_what_it_is_may_be_such_a_sum_too(run):
    for calls in ([span(id, "gone", 1, **CHAT) for id in "ab"], [span(id, "gone", 1) for id in "ab"]):
        has(run([span("sum", None, 2), *calls]), total=None, low="0.004", high="0.008")
    for name in ("gen_ai.operation.name", "llm.request.type", "ai.operationId", "gen_ai.response.id"):
        report = run([span(id, f"above {id}", 1, **{name: id * 20 if name.endswith("id") else "chat"}) for id in "ab"])
        has(report, requests=2, low="0.004")
        assert "unitemized-sums" not in report["no_total_because"]


def test_tempos_and_jaegers_exports_are_read_and_are_the_same_spans(run):
    attributes = span("", None, 1)["attributes"]
    typed = [
        {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
        for key, value in attributes.items()
    ]
    ids = {"traceId": "qqqqqqqqqqqqqqqqqqqqqg==", "spanId": "u7u7u7u7u7s=", "parentSpanId": "zMzMzMzMzMw="}
    resources = [{"scopeSpans": [{"spans": [{**ids, "attributes": typed}]}]}]
    tags = [{"key": key, "value": value} for key, value in attributes.items()]
    parent = {"traceID": "a" * 32, "spanID": "c" * 16, "startTime": 1796126400_000000, "duration": 5, "tags": tags}
    child = parent | {"spanID": "b" * 16, "references": [{"refType": "CHILD_OF", "spanID": "c" * 16}]}
    jaeger = {"data": [{"traceID": "a" * 32, "spans": [parent, child]}]}
    exports = [{"batches": resources}, {"trace": {"resourceSpans": resources}}, jaeger, jaeger["data"][0]]
    for lines in (*([each] for each in exports), exports):
        has(run(lines), requests=1, total="0.002", code=0)
    assert run([jaeger], options=["--by", "day"])["groups"][0]["day"] == "2026-12-01"


def test_a_model_call_with_no_usage_is_unknown_unless_it_failed(run):
    chat = span("a", **{"gen_ai.operation.name": "chat"})
    has(run([chat]), requests=1, high=None, code=1)
    has(run([chat | {"status": {"status_code": "ERROR"}}]), skipped_lines=1, code=0)


def test_two_spans_of_one_response_count_once(run):
    same = {"gen_ai.response.id": "chatcmpl-" + "a" * 20}
    for parent in (None, "a"):
        has(run([span("a", None, 1, **same), span("b", parent, 1, **same)]), requests=1, total="0.002", code=0)


def test_a_cycle_of_spans_ends_and_an_unknown_scheme_is_reported(run):
    lines = [span("x", "y"), span("y", "x"), span("a", "x", 1)]
    has(run([*lines, span("b") | {"attributes": {"acme.input_tokens": 5}}]), low="0.002", bad_lines=1, code=1)


def row(**more):
    names = {"request_id": "chatcmpl-" + "a" * 20, "call_type": "acompletion", "custom_llm_provider": "openai"}
    return {**names, "model": "openai/m", "startTime": NOON, "prompt_tokens": 1000, "completion_tokens": 100, **more}


def test_a_litellm_row_with_only_columns_has_a_total_if_its_spend_shows_that_nothing_was_cached(run):
    has(run([row(spend=0.0020000000000000005, response="{}")]), total="0.002", code=0)
    has(run([row(spend=0.0015)]), total=None, low="0.0011", high="0.003", code=1)


def test_a_litellm_rows_details_may_be_text(run):
    metadata = {"additional_usage_values": {"prompt_tokens_details": {"cached_tokens": 500}}}
    report = run([row(spend=9, team_id="acme", metadata=json.dumps(metadata))], options=["--by", "tenant,model"])
    has(report["groups"][0] | {"err": ""}, tenant="acme", model="m", cached_tokens=500, total="0.00155")


def test_a_litellm_row_with_no_tokens_is_free_only_if_it_failed(run):
    empty = row(spend=0, prompt_tokens=0, completion_tokens=0)
    has(run([empty | {"status": "failure"}, row(spend=0, cache_hit=True)]), skipped_lines=2, code=0)
    has(run([empty | {"call_type": "call_mcp_tool"}]), skipped_lines=1, code=0)
    timeout = {"status": "failure", "metadata": {"error_information": {"error_class": "Timeout"}}}
    has(run([empty | timeout]), requests=1, high=None, code=1)
    has(run([empty | {"status": "success", "spend": 0.04}]), requests=1, high=None, code=1)


def test_two_equal_manifests_with_no_results_are_one_job_or_two(run):
    manifest = {"processedRecordCount": 1, "inputTokenCount": 1000, "outputTokenCount": 100}
    options = ["--region", "global", "--model", "m"]
    has(run([manifest], options=options), total="0.001", code=0)
    has(run([manifest], [manifest], options=options), total=None, low="0.001", high="0.002", code=1)
    has(run([manifest], [manifest | {"outputTokenCount": 300}], options=options), total="0.003", code=0)


def test_a_bedrock_entry_with_no_usage_in_its_body_has_its_own_counts(run):
    entry = {"schemaType": "ModelInvocationLog", "modelId": "m", "input": {"inputTokenCount": 1000}}
    entry["output"] = {"outputTokenCount": 100, "outputBodyJson": {"text": "Paris."}}
    has(run([entry]), total="0.002", code=0)
    entry["input"]["cacheWriteInputTokenCount"] = 1000
    has(run([entry]), total=None, low="0.00225", high="0.004")


def test_an_attempt_is_grouped_by_its_task_and_start_and_its_best_line_counts(run):
    def line(id, body):
        usage = tm.normalize(body, provider="openai")
        fields = {"task_id": "t", "provider": "openai", "outcome": "completed", "usage": usage}
        return tm.Attempt(attempt_id=id, started_at=datetime(2026, 6, 1, tzinfo=UTC), **fields).model_dump_json()

    whole = wire.chat({"prompt_tokens": 1000, "completion_tokens": 100})
    report = run([line("a", whole), line("a", wire.chat(None)), line("b", whole)], options=["--by", "task,month"])
    has(report["groups"][0] | {"err": ""}, task="t", month="2026-06", requests=2, total="0.004")
    has(run([{"attempt_id": "a", "outcome": "timeout", "provider": "openai", "usage": None}]), requests=1, high=None)


def test_merging_on_a_short_id_is_a_guess_with_a_range(run):
    line = {"provider": "anthropic", "response": message(1) | {"id": "msg_1"}}
    has(
        run([line] * 100),
        requests=1,
        total=None,
        low="0.002",
        high="0.2",
        no_total_because={"guessed-repeats": 99},
        code=1,
    )
    has(run([line | {"timestamp": NOON}] * 2), total="0.002", code=0)
    has(run([line | {"request_id": number} for number in "ab"]), requests=2, total="0.004", code=0)


@pytest.mark.parametrize("name", ["sessionId", "sessionID", "session_id"])
def test_an_applications_line_with_a_session_is_no_agents(run, name):
    stored = tm.normalize(message(1), provider="anthropic").model_dump(mode="json")
    bodies = [{"usage": stored}, {"message": message(2)}, {"provider": "anthropic", "response": message(3)}]
    has(run([{"type": "call", name: "s", **body} for body in bodies]), requests=3, total="0.006", code=0)


@pytest.mark.parametrize(
    "hidden",
    [
        {"stats": {"tokens": {"in": 5}}},
        {"data": [{"meta": {"promptTokenCount": "5"}}]},
        {"payload": json.dumps({"usage": {"prompt_tokens": 5}})},
        {"text": "done, output_tokens=5"},
        {"attributes": [{"key": "llm.tokens", "value": {"intValue": "5"}}]},
        {"result": {"prompt_eval_count": 5}},
    ],
)
@pytest.mark.parametrize("options", [[], ["--provider", "openai"]])
def test_counts_in_an_unknown_place_are_reported(run, hidden, options):
    has(run([{"type": "event", **hidden}], options=options), bad_lines=1, code=1)


def test_counts_beside_a_response_are_reported_unless_they_repeat_its_own(run):
    line = {"provider": "anthropic", "response": message(1, read=2000), "request": {"max_tokens": 64}}
    copies = {"input_tokens": 3000, "total_tokens": "3100", "usage": message(1, read=2000)["usage"]}
    has(run([line | copies]), total="0.0022", code=0)
    for other in ({"fallback": message(2, 7)}, {"usage": message(2, 7)["usage"]}, {"embedding_input_tokens": "7"}):
        has(run([line | other]), requests=1, total=None, low="0.0022", high=None, bad_lines=1, code=1)


def test_a_bad_line_makes_the_headline_a_floor(cli, tmp_path):
    line = {"provider": "anthropic", "response": message(1, model="claude-haiku-4-5")}
    (tmp_path / "a.jsonl").write_text(json.dumps(line) + '\n{"provider": "anthropic", "resp')
    assert cli("report", tmp_path).out.startswith("At least $0.0015; ")


def test_limits_and_zeros_are_no_counts(run):
    line = {"type": "request", "max_tokens": 5, "access_token": "123", "stats": {"input_tokens": 0}}
    has(run([line]), skipped_lines=1, code=0)
