"""truemeter beside genai-prices, and LiteLLM where it is installed, on the same responses in one run.

python benchmarks/normalize.py [CORPUS.jsonl]. Each line of a corpus has `provider`, `response` and, optionally,
`model`. Without one, the fixtures are used.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import genai_prices
from openai.types.chat import ChatCompletion

import truemeter as tm
from truemeter.adapter import registry
from truemeter.testing import load_fixtures

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
from tests import wire  # noqa: E402

PEER_IDS = {"vertex": "google", "bedrock": "aws", "xai": "x-ai", "moonshot": "moonshotai"}
PEER_FLAVOURS = {
    "openai.chat": "chat",
    "openai.responses": "responses",
    "openai.embeddings": "embeddings",
    "anthropic.messages": "anthropic",
}


def best(*works, rounds=10, passes=3):
    """The least time of each. They take turns, so that a busy moment slows them alike."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for taken, work in zip(times, works, strict=True):
            for _ in range(passes):
                start = time.perf_counter()
                work()
                taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def just_parsed(cases, *works, rounds=10):
    """The least time of each, where every response is parsed, untimed, just before its turn. Callers have it so."""
    texts, times = [json.dumps(case[0]) for case in cases], [[0] * rounds for _ in works]
    for round in range(rounds):
        for taken, work in zip(times, works, strict=True):
            for text, (_, *others) in zip(texts, cases, strict=True):
                body, start = json.loads(text), time.perf_counter()
                work(body, *others)
                taken[round] += time.perf_counter() - start
    return [min(taken) for taken in times]


def report(work, count, ours, theirs, peer):
    each = f"{ours / count * 1e6:7.1f} us   {peer} {theirs / count * 1e6:7.1f} us"
    print(f"{work:<44} {each}   {theirs / ours:6.2f}x as fast")


def load(corpus):
    if corpus:
        return [case for case in map(json.loads, Path(corpus).read_text().splitlines()) if "response" in case]
    fixtures = ((name, fixture) for name in registry.names() for fixture in load_fixtures(registry.resolve(name)[0]))
    cases = ({"provider": name, "response": fixture.payload()} for name, fixture in fixtures)
    return [case for case in cases if isinstance(case["response"], dict)]


def peer_arguments(case):
    """How genai-prices reads this response, or None where either library does not."""
    with suppress(tm.TruemeterError):
        api = tm.normalize(case["response"], provider=case["provider"]).api
        for flavour in (PEER_FLAVOURS.get(api, "default"), "default"):
            arguments = {"provider_id": PEER_IDS.get(case["provider"], case["provider"]), "api_flavor": flavour}
            with suppress(LookupError, ValueError, AttributeError):
                genai_prices.extract_usage(case["response"], **arguments).calc_price()
                return arguments
    return None


def dicts(cases):
    shared = [
        (case["response"], case["provider"], case.get("model"), peer)
        for case in cases
        if (peer := peer_arguments(case))
    ]
    print(f"{len(shared):,} responses that both libraries read and genai-prices prices")

    def ours(then):
        for body, provider, model, _ in shared:
            then(tm.normalize(body, provider=provider, model=model))

    def theirs(then):
        for body, _, _, peer in shared:
            then(genai_prices.extract_usage(body, **peer))

    report("normalize, a dict", len(shared), *best(lambda: ours(id), lambda: theirs(id)), "genai-prices")
    cold = best(lambda: ours(id), lambda: theirs(id), passes=1)
    report("the same, each pass just after the other's", len(shared), *cold, "genai-prices")
    priced = best(lambda: ours(tm.price), lambda: theirs(genai_prices.types.ExtractedUsage.calc_price))
    report("normalize and price", len(shared), *priced, "genai-prices")
    fresh = just_parsed(
        shared,
        lambda body, provider, model, _: tm.normalize(body, provider=provider, model=model),
        lambda body, _, __, peer: genai_prices.extract_usage(body, **peer),
        lambda body, provider, model, _: tm.price(tm.normalize(body, provider=provider, model=model)),
        lambda body, _, __, peer: genai_prices.extract_usage(body, **peer).calc_price(),
    )
    report("just parsed: normalize", len(shared), *fresh[:2], "genai-prices")
    report("just parsed: normalize, price", len(shared), *fresh[2:], "genai-prices")


def against_litellm(cases):
    for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES", "AUTOROUTER_PRESETS"):
        os.environ[f"LITELLM_LOCAL_{name}"] = "True"  # or importing it fetches these
    try:
        import litellm
    except ImportError:
        print("LiteLLM is not installed")
        return
    litellm.suppress_debug_info = True

    def cost(body):
        return litellm.completion_cost(litellm.ModelResponse(**body), custom_llm_provider="openai")

    bodies = []
    for case in cases:
        if case["provider"] == "openai" and case["response"].get("object") == "chat.completion":
            with suppress(Exception):
                cost(case["response"])
                bodies.append(case["response"])
    if bodies:
        times = best(
            lambda: [tm.price(tm.normalize(body, provider="openai")) for body in bodies],
            lambda: list(map(cost, bodies)),
            rounds=3,
        )
        report(f"normalize and price, {len(bodies)} OpenAI chats", len(bodies), *times, "LiteLLM     ")


def sdk_objects():
    body = wire.chat({"prompt_tokens": 1000, "completion_tokens": 50, "total_tokens": 1050})
    short, long = (ChatCompletion.model_validate(body) for _ in range(2))
    long.choices[0].message.content = "x" * 2**20
    works = [lambda each=each: [tm.normalize(each, provider="openai") for _ in range(200)] for each in (long, short)]
    report("normalize, an SDK object with a 1 MB answer", 200, *best(*works), "a short one ")


def streams():
    usage = {"input_tokens": 9, "output_tokens": 5000}
    for name, provider, events in (
        ("chat", "openai", wire.chat_events(wire.chat({"prompt_tokens": 9, "completion_tokens": 5000}), 5000)),
        ("Responses", "openai", wire.responses_events(wire.responses(usage), 5000)),
        ("Anthropic", "anthropic", wire.message_events(wire.message(usage), 5000)),
        ("Gemini", "google", wire.gemini_events(wire.gemini({"promptTokenCount": 9}), 5000)),
    ):
        frames, payloads = (
            [wire.frame(event) for event in events],
            [wire.frame(event).partition(b"data: ")[2] for event in events],
        )
        data = b"".join(frames)
        for cut, chunks in (
            ("an event", frames),
            ("4 KiB", [data[at : at + 4096] for at in range(0, len(data), 4096)]),
        ):

            def parse(payloads=payloads):
                for payload in payloads:
                    json.loads(payload)

            times = best(lambda chunks=chunks, provider=provider: tm.normalize_stream(chunks, provider=provider), parse)
            report(f"StreamMeter, {name}, {cut} at a time", len(events), *times, "json.loads  ")


def start_up():
    usage = {"prompt_tokens": 1, "completion_tokens": 1}
    peer = {"provider_id": "openai", "api_flavor": "chat"}
    programs = (
        f"import truemeter; truemeter.normalize({usage}, provider='openai')",
        f"from genai_prices import extract_usage\nextract_usage({wire.chat(usage)}, **{peer})",
        "import pydantic\nclass M(pydantic.BaseModel): n: int\nM(n=1)",
    )
    with tempfile.TemporaryDirectory() as compiled:
        # All keep their compiled modules between runs, as pip leaves them. Otherwise this would time the compiler.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": compiled}
        runs = (partial(subprocess.run, [sys.executable, "-c", code], check=True, env=environment) for code in programs)
        ours, theirs, floor = (seconds * 1000 for seconds in best(*runs, rounds=20, passes=1))
    print(f"a new process, one normalize: {ours:.0f} ms, genai-prices {theirs:.0f} ms: {theirs / ours:.2f}x as fast")
    print(f"a new process that only builds one pydantic model: {floor:.0f} ms")


if __name__ == "__main__":
    corpus = load(sys.argv[1] if len(sys.argv) > 1 else None)
    dicts(corpus)
    sdk_objects()
    streams()
    start_up()
    against_litellm(corpus)
