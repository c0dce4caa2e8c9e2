"""One call in several kinds of log, and jobs that were read several times. By default a call costs 0.002."""

from datetime import UTC, datetime
from itertools import permutations

import truemeter as tm
from tests import wire
from tests.logs.lines import CHAT, answer, has, message, result, span
from truemeter import findings, jobs
from truemeter.adapter import flagged

LONG = "chatcmpl-" + "a" * 20


def body(id=LONG, output=100):
    return wire.chat({"prompt_tokens": 1000, "completion_tokens": output}, "m", id=id)


def attempt(id, usage, day=1, **more):
    started = datetime(2026, 12, day, tzinfo=UTC)
    fields = {"task_id": "t", "provider": usage.provider, "outcome": "completed", "usage": usage, **more}
    return tm.Attempt(attempt_id=id, started_at=started, **fields).model_dump_json()


def raw(response):
    return {"provider": "openai", "response": response}


def test_a_response_id_makes_one_call_whichever_reader_found_it(run):
    row = {"request_id": LONG, "call_type": "acompletion", "model": "openai/m", "spend": 0.002}
    row |= {"prompt_tokens": 1000, "completion_tokens": 100}
    tried = attempt("a", tm.normalize(body(), provider="openai"), tenant="acme")
    views = [tried], [raw(body())], [span("s", None, 1, **{"gen_ai.response.id": LONG})], [row]
    for files in permutations(views):
        report = run(*files, options=["--by", "tenant"])
        has(report, requests=1, total="0.002", merged_lines=3, code=0)
        assert report["groups"][0]["tenant"] == "acme"


def test_a_finished_view_settles_a_transcripts_placeholder(run):
    tried = attempt("a", tm.normalize(message(1), provider="anthropic"))
    for files in permutations([[answer(1, 1, stop=None)], [tried]]):
        has(run(*files), requests=1, total="0.002", code=0)


def test_the_providers_own_usage_wins_over_a_span_that_dropped_the_cache(run):
    cached = body()
    cached["usage"]["prompt_tokens_details"] = {"cached_tokens": 1000}
    for files in permutations([[raw(cached)], [span("s", None, 1, **{"gen_ai.response.id": LONG})]]):
        has(run(*files), requests=1, total="0.0011", code=0)


def test_a_total_outside_the_range_of_another_span_gives_both(run):
    poor = span("a", None, 1, **{"gen_ai.response.id": LONG, "gen_ai.provider.name": "anthropic"})
    rich = span("b", None, 1, **poor["attributes"], **{"gen_ai.usage.cache_creation.input_tokens": 1000})
    for files in permutations([[poor], [rich]]):
        has(run(*files), requests=1, total=None, low="0.002", high="0.003")


def test_one_id_on_two_requests_or_on_different_counts_is_one_call_or_two(run):
    usage = tm.normalize(body(), provider="openai")
    has(run([attempt("a", usage), attempt("b", usage)]), total=None, low="0.002", high="0.004")
    has(run([raw(body()), raw(body(output=300) | {"created": 5})]), total=None, low="0.002", high="0.006")


def test_a_short_id_in_two_kinds_of_log_is_one_call_or_two(run):
    usage = tm.normalize(body("chatcmpl-1"), provider="openai")
    has(run([attempt("a", usage), attempt("b", usage)]), requests=2, total="0.004", code=0)
    has(run([attempt("a", usage)], [raw(body("chatcmpl-1"))]), total=None, low="0.002", high="0.004")


def test_a_response_with_no_id_may_be_a_copy_if_another_file_has_it_at_the_same_time(run):
    line = raw(body(None)) | {"timestamp": "2026-12-01T12:00:00Z"}
    has(run([line, line]), requests=2, total="0.004", code=0)
    has(run([line, line], [line]), requests=2, total=None, low="0.004", high="0.006")
    has(run([line], [line | {"worker": 2}]), total="0.004", code=0)


def test_a_span_with_no_id_may_be_any_response_with_its_counts(run):
    for files in permutations([[span("s", None, 1, **CHAT)], [raw(body()), raw(body(LONG + "b", 300))]]):
        has(run(*files), requests=2, total=None, low="0.006", high="0.008")


def test_a_runs_totals_may_hold_the_calls_in_a_gateways_log(run):
    tried = attempt("a", tm.normalize(message(1), provider="anthropic"))
    has(run([result(2000, 200)], [tried]), total=None, low="0.002", high="0.006")
    has(run([result(2000, 200)], [raw(body())]), total="0.006")  # it is for another model


def batch(status, sent):
    usage = {"input_tokens": sent, "output_tokens": sent // 10, "total_tokens": sent + sent // 10}
    head = {"id": "batch_1", "object": "batch", "endpoint": "/v1/chat/completions", "model": "m"}
    return raw({**head, "status": status, "created_at": 1796126400, "usage": usage})


def test_a_batch_counts_once_however_often_it_was_polled_and_may_hold_the_results_beside_it(run):
    polls = [batch("in_progress", 0), batch("completed", 2000), batch("completed", 2000)]
    for lines in permutations(polls):
        has(run(lines), requests=1, low="0.002", high="0.003")  # a batch's sum does not say what it wrote to the cache
    has(run(polls[:1]), high=None, code=1)
    results = [{"custom_id": id, "response": {"status_code": 200, "body": body(LONG + id)}} for id in "ab"]
    has(run(polls, results), total=None, low="0.002", high="0.005")


def test_googles_jobs_count_once_whether_they_are_bare_or_hold_their_results(run):
    answered = {"response": wire.gemini({"promptTokenCount": 1000, "candidatesTokenCount": 100}, "m")}
    answered["response"].pop("responseId", None)
    running = {"name": "batches/b1", "model": "models/m", "state": "JOB_STATE_RUNNING"}
    done = running | {"state": "JOB_STATE_SUCCEEDED", "dest": {"inlinedResponses": [answered, answered]}}
    has(run([running, done, done], options=["--provider", "google"]), requests=2, total="0.002", code=0)
    video = {"generateVideoResponse": {"generatedSamples": [{"video": {"uri": "x"}}]}}
    operation = {"name": "models/veo-3.0-generate-001/operations/o1", "done": True, "response": video}
    has(run([operation] * 3, options=["--provider", "google"]), requests=1, bad_lines=0)


def test_a_job_counts_once_with_the_orders_model_day_and_tenant(run):
    done = jobs.named(tm.normalize(body(), provider="openai"), "job_1")
    nothing = {"reported_input_tokens": None, "reported_output_tokens": None, "status": "missing"}
    order, id = flagged(done, findings.STILL_RUNNING("queued"), **nothing), "job:openai:job_1"
    lines = [attempt(id, order, tenant="acme"), attempt(id, flagged(done, model=None), 2), attempt(id, order, 3)]
    for files in permutations([[line] for line in lines]):
        report = run(*files, options=["--by", "model,day,tenant"])
        has(report["groups"][0] | {"err": ""}, model="m", day="2026-12-01", tenant="acme")
        has(report, requests=1, total="0.002", code=0)
    has(run(lines[:1]), requests=1, total=None, code=1)
