"""Paid work is counted, or else the total is taken away and one warning says how to mend that."""

import json
import pickle
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import anthropic
import httpx2
import pytest

import truemeter as tm
from tests import wire
from tests.integrations.answers import CHAT, COSTS, GEMINI, MESSAGE, RESPONSE, entries
from tests.life.provider import COST, HELLO, URL, answering
from truemeter.integrations import Gate
from truemeter.life import flight, response

ODD = "https://api.openai.com/v1/holograms"
CORP = "https://llm.corp.example"
CLAUDE = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": []}
FORMATS = {
    "chat": ("/v1/chat/completions", HELLO, CHAT, COSTS["openai"]),
    "an Azure deployment": ("/openai/deployments/d/chat/completions", HELLO, CHAT, COSTS["openai"]),
    "responses": ("/v1/responses", {"model": "gpt-4o", "input": "x"}, RESPONSE, COSTS["openai"]),
    "messages": ("/v1/messages", CLAUDE, MESSAGE, COSTS["anthropic"]),
    "gemini": ("/v1beta/models/gemini-2.5-flash:generateContent", {"contents": []}, GEMINI, COSTS["google"]),
}


def test_a_post_to_a_path_that_no_adapter_knows_is_unseen(caplog):
    http, told = answering({}), []
    with tm.watch_all(told.append), tm.tally() as outer, tm.tally() as run:
        http.post(ODD, json={}), http.post(ODD, json={}), http.get(ODD)
    (unseen,) = run.unseen
    assert (run.calls, run.total, run.high, run.needs_review, outer.unseen) == (0, None, None, True, [unseen])
    assert unseen.where == "api.openai.com/v1/holograms" and unseen.mend in str(run)
    assert [unseen.mend in each.message for each in caplog.records] == [True]
    assert [tm.Attempt.model_validate_json(each.model_dump_json()).bill.high for each in told] == [None, None]


def test_unseen_work_that_is_refused_by_the_provider_costs_nothing():
    with tm.tally() as run:
        answering(httpx2.Response(404)).post(ODD, json={})
    assert (run.total, run.unseen) == (0, [])


def test_a_spent_budget_stops_unseen_work_and_unseen_work_stops_a_run():
    http = answering({})
    with tm.tally(budget=0), pytest.raises(tm.BudgetExceeded):
        http.post(ODD, json={})
    with tm.tally(budget=100, cap="hard"), pytest.raises(tm.BudgetExceeded, match="costs="):
        http.post(ODD, json={})
    with tm.tally(budget=100) as run, pytest.raises(tm.BudgetExceeded, match="costs="):
        http.post(ODD, json={})
        http.post(URL, json=HELLO)
    assert (len(http.sent), run.remaining) == (1, None)


@pytest.mark.parametrize(("cost", "total"), [("0.10", D("0.2")), (0, 0)])
def test_the_line_that_the_warning_gives_mends_it(cost, total, caplog):
    http = answering({})
    with tm.tally(budget=1, costs={"api.openai.com/v1/holograms": cost}, rates=tm.RateCard(input=1)) as run:
        http.post(ODD, json={}), http.post(ODD + "/more", json={})
    assert (run.total, run.remaining, run.unseen, caplog.text) == (total, 1 - total, [], "")


@pytest.mark.parametrize("name", FORMATS)
def test_a_model_call_to_an_unknown_host_has_tokens_and_no_total_until_the_host_is_named(name, caplog):
    path, request, answer, cost = FORMATS[name]
    with tm.tally(budget=1) as run:
        answering(answer).post(CORP + path, json=request)
    assert (run.calls, run.output_tokens, run.total, run.high) == (1, 50, None, None)
    assert 1 - run.remaining == cost
    assert 'hosts={"llm.corp.example": "by-model"}' in caplog.text and "llm.corp.example" in str(run)
    caplog.clear()
    with tm.tally(hosts={"llm.corp.example": "by-model"}) as run:
        answering(answer).post(CORP + path, json=request)
    assert (run.total, caplog.text) == (cost, "")


@pytest.mark.parametrize(
    ("model", "cost"),
    [("anthropic/claude-haiku-4-5", COSTS["anthropic"]), ("gemini-2.5-flash", COSTS["google"]), ("llama", None)],
)
@pytest.mark.parametrize("asked", [None, "an-alias"])
def test_by_model_prices_any_makers_model_in_any_format(model, cost, asked):
    with tm.tally(hosts={CORP: "by-model"}) as run:
        answering(CHAT | {"model": model}).post(CORP + "/v1/chat/completions", json=HELLO | {"model": asked or model})
        answering({}).post(CORP + "/v1/messages/count_tokens", json=CLAUDE)
    assert (run.calls, run.total, run.unseen) == (1, cost, [])


def test_a_format_that_a_named_provider_lacks_is_read_with_no_traceback(caplog):
    with tm.tally(hosts={CORP: "openai"}) as run:
        answering(MESSAGE).post(CORP + "/v1/messages", json=CLAUDE)
    assert (run.output_tokens, run.records[0].provider, run.total, caplog.text) == (50, "openai", None, "")


def test_a_request_to_an_unknown_host_is_never_changed():
    http, body = answering(CHAT), json.dumps(HELLO | {"stream": True}).encode()
    with tm.tally():
        http.post(CORP + "/v1/chat/completions", content=body)
    assert http.sent[0].content == body


@pytest.mark.parametrize(
    ("url", "body"),
    [
        ("https://chat.example/v1/messages", {"to": "+1555", "text": "Hello"}),
        ("https://chat.example/v1/messages", {"messages": [{"to": "+1555", "text": "Hello"}]}),
        ("https://survey.example/forms/1/responses", {"answers": [1]}),
        ("https://vectors.example/v1/embeddings", {"ids": ["a"], "embeddings": [[0.1]]}),
        ("https://serving.example/v1/models/resnet:predict", {"instances": [[0.1]]}),
        ("https://telemetry.example/v1/traces", HELLO),
        ("https://oauth2.googleapis.com/token", {}),
        ("https://api.openai.com/v1/files", {}),
        ("https://api.anthropic.com/v1/messages/count_tokens", CLAUDE),
    ],
)
def test_ordinary_traffic_leaves_the_total_alone(url, body, caplog):
    with tm.tally(budget=0) as run:
        answering({"ok": True}).post(url, json=body)
    assert (run.attempts, run.total, caplog.text) == ((), 0, "")


@pytest.mark.parametrize(
    "broken",
    [
        (flight.Flight, "__init__"),
        (flight.Flight, "attempt"),
        *((response.Response, n) for n in ("head", "feed", "end")),
    ],
    ids=lambda broken: broken[1],
)
def test_a_fault_of_our_own_leaves_the_call_as_it_was_and_its_cost_unknown(broken, monkeypatch):
    monkeypatch.setattr(*broken, lambda *_, **__: 1 / 0)
    with tm.tally(budget=1) as run:
        assert answering(CHAT).post(URL, json=HELLO).json() == CHAT
    assert (run.total, len(run.attempts), "ZeroDivisionError" in run.unseen[0].why) == (None, 1, True)


def test_a_cost_that_is_stated_for_a_host_does_not_hide_a_fault_of_our_own(monkeypatch):
    monkeypatch.setattr(response.Response, "feed", lambda *_: 1 / 0)
    with tm.tally(costs={"api.openai.com": 0}) as run:
        answering(CHAT).post(URL, json=HELLO)
    assert run.total is None


@pytest.mark.parametrize("cap", ["soft", "hard"])
@pytest.mark.parametrize("step", ["demand_of", "ceiling_of"])
def test_a_budget_that_cannot_be_checked_lets_one_call_go_and_stops_the_rest(monkeypatch, cap, step):
    monkeypatch.setattr(flight, step, lambda *_, **__: 1 / 0)
    http = answering(CHAT)
    with tm.tally() as outer, tm.tally(budget=1, cap=cap) as run:
        assert http.post(URL, json=HELLO).json() == CHAT
        with pytest.raises(tm.BudgetExceeded, match="ZeroDivisionError"):
            http.post(URL, json=HELLO)
    assert (len(http.sent), run.calls, run.low, run.total, run.remaining) == (1, 1, COST, None, None)
    assert outer.total == COST


def test_a_fault_in_one_budget_is_harmless_if_another_refuses_the_request(monkeypatch):
    real, rates = flight.ceiling_of, tm.RateCard(input=1, output=1)
    monkeypatch.setattr(flight, "ceiling_of", lambda *a, **k: 1 / 0 if k["rates"] else real(*a, **k))
    with tm.tally(budget=0), tm.tally(budget=1, rates=rates) as run, pytest.raises(tm.BudgetExceeded):
        answering(CHAT).post(URL, json=HELLO)
    assert run.total == 0


@pytest.mark.parametrize("age", [timedelta(minutes=30), timedelta(hours=7), timedelta(days=400)])
def test_an_attempts_start_picks_its_prices_on_every_path(ledger, age):
    now = datetime.now(UTC)
    answer = CHAT | {"created": int((now - age).timestamp())}
    cards = [
        tm.RateCard(input=rate, cache_read=rate, output=rate, **{end: now - timedelta(minutes=10)})
        for rate, end in ((1, "effective_until"), (2, "effective_from"))
    ]
    rates, body = tm.pricing.RateBook(cards=cards), json.dumps(HELLO).encode()
    with tm.tally(rates=rates) as run:
        tm.watch(answering(answer), ledger.record, rates=rates).post(URL, json=HELLO)
    with Gate(ledger, rates=rates).attempt(body, provider="openai", path=URL, tenant="acme") as call:
        call.send(answering(answer).stream, "POST", URL, content=call.body)
        list(call)
    stale = run.attempts[0].model_copy(update={"usage": tm.normalize(answer, provider="openai")})
    figures = [run.total, tm.Tally([stale], rates).total, *(entry.spent for entry in entries(ledger))]
    assert figures == [D("0.0021")] * 4  # 1,050 tokens at 2


def test_tallies_can_be_pickled_and_added_and_an_attempt_counts_once(server):
    http = answering(CHAT, CHAT, {})
    with tm.tally(budget=1) as first:
        http.post(URL, json=HELLO)
    with tm.tally() as second:
        http.post(URL, json=HELLO)
        second.add(tm.normalize(wire.chat(CHAT["usage"], model="gpt-4o"), provider="openai"))
    one, two = pickle.loads(pickle.dumps((first, second)))
    assert ((one + two + two).total, sum([one, two]).calls, one.total) == (3 * COST, 3, COST)
    first.add(two), first.add(second)
    assert first.remaining == 1 - 3 * COST
    with tm.tally() as third:
        http.post(ODD, json={})
    assert (one + pickle.loads(pickle.dumps(third))).unseen == third.unseen != []


def test_watch_takes_by_model_as_its_provider():
    told = []
    sdk = anthropic.Anthropic(api_key="dummy", base_url=CORP, http_client=answering(MESSAGE))
    tm.watch(sdk, told.append, provider="by-model").messages.create(**CLAUDE)
    assert [each.bill.total for each in told] == [COSTS["anthropic"]]


def test_a_record_that_is_added_by_hand_prices_its_own_call_and_is_not_counted_again():
    answer = CHAT | {"id": "chatcmpl-0123456789abcdefghijklmno"}
    with tm.tally(budget=1) as run:
        answering(answer).post(CORP + "/v1/chat/completions", json=HELLO)
        run.add(tm.normalize(answer, provider="openai"))
    assert (run.calls, run.total, run.remaining) == (1, COST, 1 - COST)


def test_a_key_in_a_path_is_neither_logged_nor_stored(caplog):
    with tm.tally(hosts={CORP: "openai"}) as run:
        answering({}).post(CORP + "/sk-helicone-a1b2c3d-e4f5g6h/v1/holograms", json={})
    assert run.unseen and "a1b2c3d" not in caplog.text + str(run) + run.attempts[0].model_dump_json()


@pytest.mark.parametrize(
    ("path", "body", "answer"),
    [
        ("/v1/videos", {"prompt": "x"}, {"id": "v", "object": "video", "status": "queued"}),
        ("/v1/batches", {"input_file_id": "f", "endpoint": "/v1/responses"}, {"id": "b", "object": "batch"}),
        ("/v1/images/generations", {"prompt": "x"}, {"created": 1, "data": [{"url": "x"}]}),
        ("/v1/responses", {"prompt": {"id": "p"}}, RESPONSE),
        ("/api/chat", HELLO, {"model": "m", "done": True, "prompt_eval_count": 9, "eval_count": 9}),
    ],
)
def test_any_model_api_at_an_unknown_host_takes_the_total_away(path, body, answer):
    with tm.tally() as run:
        answering(answer).post(CORP + path, json=body)
    assert (run.calls, run.total, run.high) == (1, None, None)


@pytest.mark.parametrize(
    ("path", "body"), [("/surveys/7/responses", {"model": "Civic"}), ("/surveys/7/responses", {"input": "4 stars"})]
)
def test_a_service_that_only_looks_like_a_model_api_costs_nothing(path, body, caplog):
    with tm.tally(budget=5) as run:
        answering({"ok": True}).post(CORP + path, json=body)
    assert (run.total, run.remaining, caplog.text) == (0, 5, "")


def test_streams_with_no_usage_at_an_unknown_host_do_not_lock_the_cap():
    words = wire.sse(wire.chat_events(CHAT | {"model": "gpt-5.5"})[:-1])
    with tm.tally(budget=5) as run:
        for _ in range(10):
            answer = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=words)
            answering(answer).post(CORP + "/v1/chat/completions", json=HELLO | {"model": "gpt-5.5", "stream": True})
    assert 4 < run.remaining < 5


def test_a_stated_cost_holds_at_any_host_and_is_a_range_after_a_timeout():
    http = answering({}, httpx2.Response(504), CHAT)
    with tm.tally(costs={"search.example/v1/ask": "0.1", "api.openai.com": 25}) as run:
        http.post("https://search.example/v1/ask"), http.post(ODD), http.post(URL, json=HELLO)
    assert (run.total, run.low, run.high) == (None, D("0.1") + COST, D("25.1") + COST)


def test_a_record_that_is_added_to_a_nested_run_is_priced_as_its_calls_are():
    with tm.tally(rates=tm.RateCard(input=2, cache_read=2, output=2)), tm.tally() as run:
        answering(CHAT).post(URL, json=HELLO)
        run.add(tm.normalize(CHAT | {"id": "another"}, provider="openai"))
    assert [bill.total for bill in run.bills] == [D("0.0021")] * 2
