"""Calls that are billed by the unit, or by something in their request, made with the real SDKs. List prices."""

import json
import logging
from decimal import Decimal

import httpx2
import openai
import pytest

import truemeter as tm
from tests.loopback import Reply, json_reply

AUDIO = Reply([b"\xff\xfb" * 500], headers={"content-type": "audio/mpeg"})


def reviews(record):
    return [finding.code for finding in record.findings if finding.severity == "review"]


def only_record(run):
    (attempt,) = run.attempts
    return attempt.usage


def test_speech_is_billed_by_the_requests_characters(provider):
    provider.will_send(AUDIO)
    with provider.openai() as client, provider.tally("openai") as run:
        client.audio.speech.create(model="tts-1", voice="alloy", input="é" * 1_000)
    assert run.total == Decimal("0.015")  # $15 a million
    assert "é" not in only_record(run).model_dump_json()


def test_speech_that_is_billed_by_the_token_gets_no_total_from_its_characters(provider):
    provider.will_send(AUDIO)
    with provider.openai() as client, provider.tally("openai") as run:
        client.audio.speech.create(model="gpt-4o-mini-tts", voice="alloy", input="x" * 1_000)
    assert (run.total, only_record(run).units) == (None, {})


def test_speech_that_was_never_answered_may_not_have_been_billed(provider):
    provider.will_send(Reply(hang_up=True))
    with provider.openai() as client, provider.tally("openai") as run, pytest.raises(openai.APIConnectionError):
        client.audio.speech.create(model="tts-1", voice="alloy", input="x" * 1_000)
    assert (run.low, run.total, run.high) == (0, None, Decimal("0.015"))


@pytest.mark.parametrize(
    ("name", "model", "duration", "seconds"),
    [
        ("openai", "whisper-1", 59.2, 60),
        ("groq", "whisper-large-v3", 3.2, 10),
        ("groq", "whisper-large-v3", 12.5, Decimal("12.5")),
    ],
)
def test_a_translation_is_billed_by_its_duration(provider, name, model, duration, seconds):
    provider.will_send({"task": "translate", "duration": duration, "text": "x"})
    with provider.openai() as client, provider.tally(name) as run:
        client.audio.translations.create(model=model, file=b"x", response_format="verbose_json")
    assert only_record(run).units == {"seconds": seconds}
    assert run.total


@pytest.mark.parametrize(
    "said", ["Hello there.", "42", "{not JSON", "[music]", "1\n00:00:00,000 --> 00:00:01,000\nHi\n"]
)
def test_a_transcript_in_plain_text_is_an_unknown_cost_and_no_error(provider, caplog, said):
    provider.will_send(Reply([said.encode()], headers={"content-type": "text/plain; charset=utf-8"}))
    with provider.openai() as client, provider.tally("openai") as run:
        assert client.audio.transcriptions.create(model="whisper-1", file=b"x", response_format="text") == said
    assert (run.calls, run.total) == (1, None)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.parametrize(("asked", "total"), [({}, "0.04"), ({"quality": "hd", "size": "1024x1792"}, "0.12")])
def test_an_image_is_billed_by_its_size_and_quality(provider, asked, total):
    provider.will_send({"created": 1, "data": [{"url": "x"}]})
    with provider.openai() as client, provider.tally("openai") as run:
        client.images.generate(model="dall-e-3", prompt="x", **asked)
    assert run.total == Decimal(total)


def test_no_free_text_of_a_request_gets_into_a_units_name():
    request = {"quality": "my secret prompt", "size": "1024x1024", "resolution": "another secret"}
    record = tm.normalize({"created": 1, "data": [{"url": "x"}]}, provider="openai", model="dall-e-3", request=request)
    assert record.units == {"image": 1}


def test_deepgram_and_xai_speak_and_listen(provider):
    headers = {"content-type": "audio/mpeg", "dg-model-name": "aura-2-thalia-en"}
    metadata = {"duration": 60.0, "channels": 1, "model_info": {"m": {"name": "general-nova-3", "arch": "nova-3"}}}
    provider.will_send(Reply([b"\xff"], headers=headers), {"metadata": metadata, "results": {}})
    provider.will_send(AUDIO, {"text": "x", "duration": 3_600})
    with httpx2.Client(base_url=provider.url) as client:
        with provider.tally("deepgram") as deepgram:
            client.post("/v1/speak?model=aura-2-thalia-en", json={"text": "x" * 1_000})
            client.post("/v1/listen?model=nova-3", content=b"\xff")
        with provider.tally("xai") as xai:
            client.post("/v1/tts", json={"text": "x" * 1_000})
            client.post("/v1/stt", files={"file": b"\xff"})
    assert deepgram.total.quantize(Decimal("1e-8")) == Decimal("0.0343")  # $0.03 a thousand, $0.0043 a minute
    assert xai.total.quantize(Decimal("1e-6")) == Decimal("0.115")  # $15 a million, $0.10 an hour


# Bedrock


def invoke(provider, model, request, answer):
    provider.will_send(answer)
    with provider.tally("bedrock") as run:
        provider.bedrock().invoke_model(modelId=model, body=json.dumps(request))["body"].read()
    return run


@pytest.mark.parametrize(("image", "total"), [({"inputImage": "eA=="}, "0.000068"), ({}, "0.000008")])
def test_titan_charges_for_an_embedded_image(provider, image, total):
    answer = {"embedding": [0.1], "inputTextTokenCount": 10}
    assert invoke(provider, "amazon.titan-embed-image-v1", {"inputText": "x", **image}, answer).total == Decimal(total)


def test_nova_charges_for_embedded_media_by_the_piece(provider):
    model, answer = "amazon.nova-2-multimodal-embeddings-v1:0", {"embeddings": [{"embedding": [0.1]}]}
    image, video = (
        invoke(provider, model, {"singleEmbeddingParams": {kind: {"format": "x"}}}, answer)
        for kind in ("image", "video")
    )
    assert (image.total, video.total, video.high) == (Decimal("0.00006"), None, None)


def test_nova_canvas_is_billed_by_size_and_quality(provider):
    request = {"taskType": "TEXT_IMAGE", "imageGenerationConfig": {"quality": "premium", "numberOfImages": 2}}
    run = invoke(provider, "amazon.nova-canvas-v1:0", request, {"images": ["x", "x"]})
    assert (only_record(run).units, only_record(run).status) == ({"image.premium_1024x1024": 2}, "complete")


@pytest.mark.parametrize(
    ("documents", "total", "high"),
    [(["x"] * 100, "0.002", "0.002"), (["x"] * 350, "0.008", "0.008"), (["x" * 900] * 100, None, "0.004")],
)
def test_reranking_is_billed_by_the_hundred_chunks(provider, documents, total, high):
    answer = {"results": [{"index": 0, "relevance_score": 0.9}]}
    run = invoke(provider, "cohere.rerank-v3-5:0", {"query": "x", "documents": documents}, answer)
    assert (run.total, run.high) == (total and Decimal(total), Decimal(high))


def test_the_agents_runtime_reranks_at_the_same_price(provider):
    provider.will_send({"results": [{"index": 0, "relevanceScore": 0.9}]})
    model = {"modelArn": "arn:aws:bedrock:us-east-1::foundation-model/cohere.rerank-v3-5:0"}
    with provider.tally("bedrock") as run:
        provider.bedrock("bedrock-agent-runtime").rerank(
            queries=[{"type": "TEXT", "textQuery": {"text": "x"}}],
            sources=[{"type": "INLINE", "inlineDocumentSource": {"type": "TEXT", "textDocument": {"text": "x"}}}],
            rerankingConfiguration={
                "type": "BEDROCK_RERANKING_MODEL",
                "bedrockRerankingConfiguration": {"modelConfiguration": model},
            },
        )
    assert run.total == Decimal("0.002")


def test_apply_guardrail_is_billed_by_its_units(provider):
    units = {"contentPolicyUnits": 2, "topicPolicyUnits": 2, "wordPolicyUnits": 2}
    provider.will_send({"action": "NONE", "outputs": [], "assessments": [], "usage": units})
    with provider.tally("bedrock") as run:
        provider.bedrock().apply_guardrail(
            guardrailIdentifier="g", guardrailVersion="1", source="INPUT", content=[{"text": {"text": "x"}}]
        )
    assert run.total == Decimal("0.0006")  # $0.15 a thousand for two of the policies; word filters are free


def test_a_guardrail_that_passes_without_a_trace_is_not_free(provider):
    answer = {"output": {"message": {}}, "stopReason": "end_turn", "usage": {"inputTokens": 10, "outputTokens": 5}}
    provider.will_send(answer, answer)
    request = {"modelId": "amazon.nova-lite-v1:0", "messages": []}
    with provider.tally("bedrock") as plain:
        provider.bedrock().converse(**request)
    with provider.tally("bedrock") as guarded:
        provider.bedrock().converse(**request, guardrailConfig={"guardrailIdentifier": "g", "guardrailVersion": "1"})
    assert (guarded.low, guarded.total) == (plain.total, None)


# Who pays, and for what


def chat_error(provider, name, status, body):
    provider.will_send(json_reply(body, status))
    with provider.openai() as client, provider.tally(name) as run, pytest.raises(openai.APIStatusError):
        client.chat.completions.create(model="gpt-4o" if name == "azure" else "grok-4.3", messages=[], max_tokens=9)
    return run


@pytest.mark.parametrize(
    ("name", "status", "billed", "free"),
    [
        ("azure", 400, {"error": {"code": "content_filter"}}, {"error": {"code": "context_length_exceeded"}}),
        ("xai", 403, {"error": "Content violates usage guidelines. "}, {"error": "Access to the endpoint is denied"}),
    ],
)
def test_some_errors_are_billed(provider, name, status, billed, free):
    run = chat_error(provider, name, status, billed)
    assert run.total is None
    assert run.high > 0
    assert chat_error(provider, name, status, free).total == 0


def test_a_violation_on_xais_responses_can_cost_its_fee(provider):
    provider.will_send(json_reply({"code": "permission-denied", "error": "Content violates usage guidelines. "}, 403))
    with provider.openai() as client, provider.tally("xai") as run, pytest.raises(openai.PermissionDeniedError):
        client.responses.create(model="grok-4.3", input="x", max_output_tokens=16)
    assert run.total is None
    assert run.high is None or run.high >= Decimal("0.05")


@pytest.mark.parametrize(("payer", "total"), [("user_profile", "0"), ("self", "0.0115")])
def test_a_call_that_is_billed_to_a_user_profile_costs_the_caller_nothing(provider, payer, total):
    used = {"input_tokens": 1_000, "output_tokens": 100, "server_tool_use": {"web_search_requests": 1}}
    provider.will_send({"type": "message", "model": "claude-haiku-4-5", "content": [], "usage": used})
    with provider.anthropic() as client, provider.tally("anthropic") as run:
        policy = {"type": "billing_policy", "bill_to": payer}
        client.beta.messages.create(model="claude-haiku-4-5", max_tokens=200, messages=[], billing_policy=policy)
    assert (run.total, only_record(run).total_input_tokens) == (Decimal(total), 1_000)


def gemini(model, grounding=None, **more):
    counts = {"promptTokenCount": 100, "candidatesTokenCount": 100, **more}
    candidate = {"content": {"parts": [{"text": "x"}]}, "finishReason": "STOP", "groundingMetadata": grounding or {}}
    return {"candidates": [candidate], "modelVersion": model, "usageMetadata": counts}


def test_a_tuned_models_endpoint_does_not_get_the_base_price(provider):
    provider.will_send(gemini("gemini-3-flash-preview"), gemini("gemini-3-flash-preview"))
    with provider.vertex() as client:
        with provider.tally("vertex") as base:
            client.models.generate_content(model="gemini-3-flash-preview", contents="x")
        with provider.tally("vertex") as tuned:
            client.models.generate_content(model="projects/p/locations/global/endpoints/123", contents="x")
    assert base.total == Decimal("0.00035")  # $0.50 and $3
    assert tuned.total != base.total
    assert tuned.high is None or tuned.high >= Decimal("0.000525")  # 1.5 times


MAPS, WEB, OWN_DATA = ({kind: {"uri": "x"}} for kind in ("maps", "web", "retrievedContext"))


@pytest.mark.parametrize(
    ("grounding", "units"),
    [
        ({"webSearchQueries": ["a", "b"], "groundingChunks": [MAPS]}, {"maps_search": 2}),
        ({"retrievalQueries": ["a", "b"], "groundingChunks": [MAPS]}, {"maps_search": 2}),
        ({"groundingChunks": [MAPS]}, {"maps_search": 1}),
        ({"webSearchQueries": ["a", "b", "c"], "groundingChunks": [MAPS, WEB]}, {"maps_search": 1, "web_search": 2}),
        ({"retrievalQueries": ["a"], "groundingChunks": [MAPS, OWN_DATA]}, {"maps_search": 1, "retrieval": 1}),
    ],
)
def test_a_query_of_maps_is_not_also_a_search(grounding, units):
    assert tm.normalize(gemini("gemini-3-flash-preview", grounding), provider="vertex").units == units


@pytest.mark.parametrize(
    ("name", "model", "tool_input", "total"),
    [
        ("google", "gemini-2.5-flash", 0, "0.02528"),  # $25 a thousand prompts
        ("vertex", "gemini-3-flash-preview", 5_000, "0.02835"),  # $14 a thousand queries, and free input
    ],
)
def test_the_price_of_grounding_on_maps(name, model, tool_input, total):
    grounding = {"webSearchQueries": ["a", "b"], "groundingChunks": [MAPS]}
    record = tm.normalize(gemini(model, grounding, toolUsePromptTokenCount=tool_input), provider=name)
    assert tm.price(record).total == Decimal(total)


def test_a_last_chunk_of_zeros_does_not_replace_the_usage():
    chunk = {"id": "c", "object": "chat.completion.chunk", "model": "gpt-4o"}
    events = [
        {
            **chunk,
            "choices": [{"delta": {}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 9, "completion_tokens": 5},
        },
        {**chunk, "choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}},
    ]
    record = tm.normalize_stream(events, provider="openai-compatible")
    assert (record.total_input_tokens, record.total_output_tokens, reviews(record)) == (9, 5, [])


@pytest.mark.parametrize(("cost", "reported"), [("0.045", Decimal("0.045")), ("0", None)])
def test_vercels_charge_is_read_from_its_metadata_unless_the_key_is_the_callers(cost, reported):
    used, metadata = {"input_tokens": 10, "output_tokens": 5}, {"gateway": {"cost": cost, "marketCost": "0.045"}}
    response = {"object": "response", "usage": used, "provider_metadata": metadata}
    message = {"type": "message", "usage": used, "provider_metadata": metadata}
    records = [tm.normalize(body, provider="vercel") for body in (response, message)]
    records.append(tm.normalize_stream([{"type": "response.completed", "response": response}], provider="vercel"))
    assert [record.reported_cost for record in records] == [reported] * 3


@pytest.mark.parametrize(
    ("segments", "seconds", "is_known"),
    [
        ([{"endOffsetSec": 16}, {"startOffsetSec": 16, "endOffsetSec": 20}], 20, True),
        ([{"startOffsetSec": 0}], None, False),
        ([{"startOffsetSec": 0, "endOffsetSec": 16}, {"startOffsetSec": 16}], 16, False),
        ([{"endOffsetSec": 16}, {"endOffsetSec": 20}], 16, False),
        ([{"startOffsetSec": "soon", "endOffsetSec": 16}], None, False),
    ],
    ids=["a start of 0 is left out", "no end", "no last end", "no later start", "an unusable start"],
)
def test_a_video_segment_of_unknown_length_takes_the_total_away(segments, seconds, is_known):
    answer, asked = {"predictions": [{"videoEmbeddings": segments}]}, {"instances": [{"video": {}}]}
    record = tm.normalize(answer, provider="vertex", request=asked)
    bill = tm.price(record, tm.RateCard(units={"input_video_seconds": 1}))
    assert record.units.get("input_video_seconds") == seconds
    assert (bill.low, bill.total, bill.high) == (seconds or 0, *[seconds if is_known else None] * 2)
