"""`watch` reports a client's calls, or refuses the client. It never accepts one and stays silent."""

import asyncio

import httpx
import instructor
import ollama
import openai
import pytest
from google import genai
from google.auth.transport import mtls
from google.auth.transport.requests import AuthorizedSession
from google.oauth2.credentials import Credentials
from pydantic import BaseModel

import truemeter as tm
from tests.core.test_stream import BODIES, totals
from tests.loopback import Reply, json_reply
from tests.wrappers.libraries import ASKED, CHAT, bedrock_client, openai_client
from truemeter.errors import InvalidInput

X509 = {"type": "x509", "identity_provider_id": "p", "service_account_id": "s"}


def test_ollama(server, attempts):
    done = {"model": "smol", "message": {"role": "assistant"}, "done": True, "prompt_eval_count": 9, "eval_count": 2}
    lines = Reply([b'{"model":"smol","message":{"role":"assistant"},"done":false}\n', *json_reply(done).chunks])
    server.replies += [json_reply(done), lines]
    tm.watch(ollama.Client(server.url), attempts.append).chat("smol")

    async def main():
        return [
            part
            async for part in await tm.watch(ollama.AsyncClient(server.url), attempts.append).chat("smol", stream=True)
        ]

    assert len(asyncio.run(main())) == 2
    assert [(each.provider, totals(each.usage)) for each in attempts] == [("ollama", ("complete", 9, 9, 2))] * 2


def test_instructor_with_the_call_that_failed_validation(server, attempts):
    class City(BaseModel):
        name: str

    for content in ("{}", '{"name": "Paris"}'):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        server.replies.append(json_reply(CHAT | {"choices": [choice]}))
    with openai_client(server) as inner:
        client = tm.watch(instructor.from_openai(inner, mode=instructor.Mode.JSON), attempts.append, provider="openai")
        assert client.create(City, [{"role": "user", "content": "?"}], model="m", max_retries=2).name == "Paris"
    assert [each.outcome for each in attempts] == ["completed"] * 2


class Forwarding:
    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        return getattr(self.client, name)


@pytest.mark.parametrize(
    "make",
    [
        lambda server: openai_client(server).chat,
        lambda server: Forwarding(openai_client(server)),
        lambda server: openai.OpenAI,
        lambda server: instructor.from_litellm(lambda **_: None),
        lambda server: bedrock_client(server.url, service="bedrock-agent-runtime"),
        lambda server: openai.OpenAI(workload_identity=X509),
    ],
)
def test_what_could_not_be_seen_is_refused(server, make):
    client = make(server)
    with pytest.raises(InvalidInput):
        tm.watch(client, print, provider="openai")


def test_watch_all_sees_a_client_with_an_x509_identity(attempts):
    token = {"access_token": "dummy", "expires_in": 3600, "token_type": "Bearer"}
    answer = httpx.MockTransport(lambda sent: httpx.Response(200, json=token if "token" in sent.url.path else CHAT))
    with tm.watch_all(attempts.append):
        openai.OpenAI(workload_identity=X509, http_client=httpx.Client(transport=answer)).chat.completions.create(
            **ASKED
        )
    assert [str(each.bill.total) for each in attempts] == ["0.0025"]


def test_watch_refuses_vertex_with_mutual_tls_and_watch_all_sees_it(server, attempts, monkeypatch):
    for name in ("should_use_client_cert", "has_default_client_cert_source", "default_client_cert_source"):
        monkeypatch.setattr(mtls, name, lambda: True)
    monkeypatch.setattr(AuthorizedSession, "configure_mtls_channel", lambda *_: None)  # loopback has no TLS
    where = {"project": "p", "location": "us-east5", "http_options": {"base_url": server.url}}
    client = genai.Client(vertexai=True, credentials=Credentials("dummy"), **where)
    with pytest.raises(InvalidInput, match="watch_all"):
        tm.watch(client, print, provider="vertex")
    server.replies.append(json_reply(BODIES["google"]))
    with tm.watch_all(attempts.append, hosts={server.url: "vertex"}):
        client.models.generate_content(model="m", contents="x")
    assert isinstance(client._api_client._authorized_session, AuthorizedSession)
    assert [(each.usage.region, each.usage.total_output_tokens) for each in attempts] == [("us-east5", 50)]


def test_a_plain_client_with_an_unknown_base_url_needs_a_provider(server):
    with httpx.Client(base_url=server.url) as client, pytest.raises(InvalidInput, match="openai-compatible"):
        tm.watch(client, print)


def test_a_copy_that_is_pointed_at_an_unknown_host_is_priced_at_the_clients_rates(attempts):
    answer = CHAT | {"usage": {"prompt_tokens": 1_000, "completion_tokens": 50}}
    http = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=answer)))
    rates = tm.RateCard(input=2, output=2)
    client = tm.watch(openai.OpenAI(api_key="dummy", http_client=http), attempts.append, rates=rates)
    client.with_options(base_url="http://127.0.0.1:9/v1").chat.completions.create(model="m", messages=[])
    assert [(each.provider, str(each.bill.total)) for each in attempts] == [("openai-compatible", "0.0021")]


def test_a_copy_that_is_pointed_at_another_provider_is_booked_to_that_one(server, attempts):
    http = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=CHAT)))
    client = tm.watch(openai_client(server, http_client=http), attempts.append, provider="vllm")
    for each in (client, client.with_options(base_url="https://api.deepseek.com")):
        each.chat.completions.create(model="m", messages=[])
    assert [each.provider for each in attempts] == ["vllm", "deepseek"]
