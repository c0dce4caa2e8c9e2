"""The example gateway and chat loop, end to end with the real SDKs."""

import io
import json
import socket
import threading
from decimal import Decimal as D
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

import anthropic
import openai
import pytest
import uvicorn

import truemeter as tm
from examples import chat
from examples.gateway.app import Gateway
from tests import wire
from tests.core.test_stream import BODIES
from tests.loopback import error_reply, json_reply, sse_reply
from truemeter.ledger import Ledger

RATES = Path(__file__).parents[2] / "examples/rates.toml"
COST = D("0.00089")  # 600 at 1, 400 at 0.10 and 50 at 5


@pytest.fixture
def gateway(server, tmp_path):
    lines, ledger = Queue(), Ledger(tmp_path / "usage.db")
    upstreams = {name: (server.url, name) for name in ("openai", "anthropic")}
    app = Gateway(upstreams, ledger, lines.put, tm.load_rates(RATES)).app
    with socket.create_server(("127.0.0.1", 0)) as listening, ledger:
        url = f"http://127.0.0.1:{listening.getsockname()[1]}"
        running = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
        thread = threading.Thread(target=running.run, args=([listening],))
        thread.start()

        def stop():
            running.should_exit = True
            thread.join()

        options = {"api_key": "dummy", "max_retries": 0, "default_headers": {"x-tenant": "acme"}}
        with (
            openai.OpenAI(base_url=f"{url}/v1", **options) as first,
            anthropic.Anthropic(base_url=url, **options) as second,
        ):
            yield SimpleNamespace(openai=first, anthropic=second, ledger=ledger, lines=lines, stop=stop)
        stop()


def test_a_cached_count_survives_every_layer(gateway, server, cli, tmp_path):
    gate, (first, *rest) = threading.Event(), wire.message_events(BODIES["anthropic"])
    server.replies += [
        json_reply(BODIES["openai"], gzip=True),
        sse_reply(wire.responses_events(BODIES["azure"])),
        sse_reply([first, gate, *rest]),
        error_reply(429),
    ]
    seen = [tm.normalize(gateway.openai.chat.completions.create(model="m", messages=[]), provider="openai")]
    seen.append(
        tm.normalize_stream(gateway.openai.responses.create(model="m", input="x", stream=True), provider="openai")
    )
    stream = tm.metered(
        gateway.anthropic.messages.create(model="m", messages=[], max_tokens=99, stream=True), provider="anthropic"
    )
    assert next(stream).type == "message_start"
    gate.set()
    assert list(stream)[-1].type == "message_stop"
    with pytest.raises(openai.RateLimitError):
        gateway.openai.chat.completions.create(model="m", messages=[])
    gateway.stop()

    logged = list(gateway.lines.queue)
    assert [each.cache_read_tokens for each in (*seen, stream.record())] == [400] * 3
    assert sorted(str(line["bill"] and line["bill"]["total"]) for line in map(json.loads, logged)) == [
        str(COST)
    ] * 3 + ["None"]
    balance = gateway.ledger.balance("acme")
    assert (balance.spent, balance.reserved) == (3 * COST, 0) and "dummy" not in "".join(logged)
    (tmp_path / "log.jsonl").write_text("\n".join(logged))
    report = json.loads(cli("report", tmp_path / "log.jsonl", "--rates", RATES, "--by", "tenant", "--json").out)
    assert [(row["tenant"], row["cached_tokens"], D(row["cost"])) for row in report["groups"]] == [
        ("acme", 1200, 3 * COST)
    ]


def test_the_gateway_refuses_what_the_budget_cannot_hold_and_keeps_a_cut_streams_reservation(gateway, server):
    gateway.ledger.set_budget("acme", "0.01")
    with pytest.raises(anthropic.APIStatusError, match="402"):
        gateway.anthropic.messages.create(model="m", messages=[], max_tokens=2000)
    with pytest.raises(openai.APIStatusError, match="402"):
        gateway.openai.chat.completions.create(model="m", messages=[], max_tokens=100, n=20)
    with pytest.raises(openai.APIStatusError, match="402"):
        gateway.openai.chat.completions.create(model="m", messages=[], max_tokens=1, max_completion_tokens=2000)
    with pytest.raises(openai.APIStatusError, match="402"):
        gateway.openai.responses.create(model="m", input="", max_output_tokens=1, previous_response_id="resp_1")
    with pytest.raises(openai.APIStatusError, match="no rates for 'priority'"):
        gateway.openai.chat.completions.create(model="m", messages=[], max_tokens=1, service_tier="priority")
    assert server.requests == []
    server.replies.append(sse_reply(wire.message_events(BODIES["anthropic"])[:2], cut=True))
    with pytest.raises(Exception, match=r"(?i)complete|connection"):
        list(gateway.anthropic.messages.create(model="m", messages=[], max_tokens=1000, stream=True))
    gateway.stop()
    balance = gateway.ledger.balance("acme")
    assert balance.spent == 0 and balance.reserved > D("0.005")


def test_the_chat_loop_keeps_a_running_total(server, monkeypatch, capsys):
    server.replies += [sse_reply(wire.chat_events(BODIES["openai"]))] * 2
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setattr("sys.stdin", io.StringIO("one\ntwo\n"))
    chat.main("m", "openai", RATES)
    assert capsys.readouterr().out.endswith("[600 new · 400 cached · 50 output · $0.00089 | so far 0.00178 USD]\n")
