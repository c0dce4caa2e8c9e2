"""Gateways that only forward, at their real addresses. The transport answers in memory, so nothing is sent."""

from decimal import Decimal

import httpx2
import pytest

import truemeter as tm

CHAT = {"object": "chat.completion", "model": "gpt-4o", "usage": {"prompt_tokens": 1_000, "completion_tokens": 100}}
MESSAGE = {"type": "message", "model": "claude-haiku-4-5", "usage": {"input_tokens": 1_000, "output_tokens": 100}}
RESPONSE = {"object": "response", "model": "gpt-4o", "usage": {"input_tokens": 1_000, "output_tokens": 100}}
ITERATIONS = [{"type": kind, **MESSAGE["usage"]} for kind in ("compaction", "message")]


def post(url, request, answer, headers=None):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer, headers=headers))
    with httpx2.Client(transport=transport) as client, tm.tally() as run:
        client.post(f"https://{url}", json=request)
    return run


@pytest.mark.parametrize(
    ("url", "answer", "total"),
    [
        ("oai.helicone.ai/v1/chat/completions", CHAT, "0.0035"),
        ("anthropic.helicone.ai/v1/messages", MESSAGE, "0.0015"),
        ("ai-gateway.helicone.ai/v1/chat/completions", CHAT, "0.0035"),
        ("gateway.ai.cloudflare.com/v1/a/g/anthropic/v1/messages", MESSAGE, "0.0015"),
        ("gateway.ai.cloudflare.com/v1/a/g/compat/chat/completions", CHAT, "0.0035"),
        ("corp.azure-api.net/openai/deployments/d/chat/completions", CHAT, "0.0035"),
    ],
)
def test_a_call_is_priced_as_the_provider_behind_the_gateway(url, answer, total):
    assert post(url, {"model": answer["model"], "messages": []}, answer).total == Decimal(total)


@pytest.mark.parametrize(("status", "total"), [("HIT", "0"), ("MISS", "0.0115")])
@pytest.mark.parametrize(
    ("url", "header"),
    [
        ("anthropic.helicone.ai/v1/messages", "Helicone-Cache"),
        ("gateway.ai.cloudflare.com/v1/a/g/anthropic/v1/messages", "cf-aig-cache-status"),
    ],
)
def test_an_answer_from_the_gateways_own_cache_costs_nothing(url, header, status, total):
    searched = MESSAGE | {"usage": MESSAGE["usage"] | {"server_tool_use": {"web_search_requests": 1}}}
    assert post(url, {"model": MESSAGE["model"], "messages": []}, searched, {header: status}).total == Decimal(total)


def test_a_hit_does_not_replay_the_charge_that_a_provider_reported():
    charged = CHAT | {"model": "openai/gpt-4o", "usage": CHAT["usage"] | {"cost": 0.004}}
    url, request = "openrouter.helicone.ai/api/v1/chat/completions", {"model": "openai/gpt-4o", "messages": []}
    assert post(url, request, charged).total == Decimal("0.004")
    assert post(url, request, charged, {"Helicone-Cache": "HIT"}).total == 0


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("openrouter", CHAT | {"model": "openai/gpt-4o", "usage": CHAT["usage"] | {"cost": 0.004}}),
        ("anthropic", MESSAGE | {"usage": MESSAGE["usage"] | {"iterations": ITERATIONS}}),
    ],
    ids=["a reported cost", "a compaction"],
)
def test_a_hit_that_a_layer_reports_costs_nothing_either(provider, answer):
    def total(status):
        headers = {"x-portkey-cache-status": status}
        return tm.price(tm.normalize(answer, provider=provider, via="portkey", headers=headers)).total

    assert (total("MISS") > 0, total("HIT")) == (True, 0)


def test_a_path_that_names_no_provider_is_still_paid_at_a_gateway_for_models():
    assert post("gateway.ai.cloudflare.com/v1/a/g", [{"provider": "openai"}], CHAT).total is None


@pytest.mark.filterwarnings("ignore")
def test_api_management_counts_a_model_call_and_leaves_other_apis_alone():
    run = post("corp.azure-api.net/llm/v1/responses", {"model": "gpt-4o", "input": "x"}, RESPONSE)
    assert (run.calls, run.total) == (1, None)
    for path in ("/survey/responses", "/tasks/completions", "/chat/v1/messages", "/orders"):
        assert post(f"corp.azure-api.net{path}", {"text": "x"}, {}).total == 0
