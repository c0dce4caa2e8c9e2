import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pytest

import truemeter as tm
from truemeter import errors
from truemeter.adapter import Ignored, Serves, registry
from truemeter_adapters.formats import openai_chat

USAGE = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 400}}
SERVES = Serves(openai_chat.FORMAT, cache="additive", reasoning="included", source="this test")
ACME = tm.Adapter("acme", hosts=["api.acme.example", "api.openai.com"], serves=[SERVES])


@pytest.fixture(autouse=True)
def plugins(monkeypatch, own_registry):
    """A registry of this test's own, with the entry points that it adds."""
    points = {}
    monkeypatch.setattr(registry.providers, "entry_points", points)
    monkeypatch.setitem(sys.modules, "acme_plugin", SimpleNamespace(adapter=ACME, other=replace(ACME, name="openai")))
    registry.forget_lookups()
    return lambda name, value: points.update({name: EntryPoint(name, value, "truemeter.adapters")})


@pytest.mark.parametrize(
    ("url", "name", "region"),
    [
        (" OpenAI ", "openai", None),
        ("https://api.openai.com/v1/", "openai", None),
        ("https://eu.api.openai.com/v1", "openai", "eu"),
        ("https://mine.openai.azure.com/openai/v1", "azure", None),
        ("api.anthropic.com", "anthropic", None),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "google", None),
        ("https://us-central1-aiplatform.googleapis.com/", "vertex", "us-central1"),
        ("https://bedrock-runtime.us-east-1.amazonaws.com", "bedrock", "us-east-1"),
        ("https://openrouter.ai/api/v1", "openrouter", None),
        ("https://api.deepseek.com/anthropic", "deepseek", None),
        ("https://us.api.x.ai/v1", "xai", "us"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "alibaba", None),
        ("http://localhost:11434/v1", "ollama", None),
    ],
)
def test_a_provider_by_its_base_url(url, name, region):
    adapter, found = registry.resolve(url)
    assert (adapter.name, found) == (name, region)


@pytest.mark.parametrize(
    "provider",
    [
        "opnai",
        None,
        "",
        "http://localhost:8080",
        "https://api.openai.com.evil.example",
        "http://[",
        "https://api.openai.com:secret@x.example/?key=secret",
    ],
)
def test_an_unknown_provider_points_to_the_generic_ones_and_quotes_no_secret(provider):
    with pytest.raises(errors.UnknownProvider, match=r"openai-compatible.*anthropic-compatible") as raised:
        tm.normalize(USAGE, provider=provider)
    assert "secret" not in str(raised.value)


def test_a_registered_adapter_is_found_by_name_and_host_but_takes_no_built_in_host():
    tm.register(ACME)
    assert tm.normalize(USAGE, provider="https://api.acme.example/v1").total_input_tokens == 1400
    assert tm.normalize(USAGE, provider="https://api.openai.com/v1").provider == "openai"


def test_a_built_in_is_replaced_only_when_asked(plugins):
    plugins("openai", "acme_plugin:other")
    assert tm.normalize(USAGE, provider="openai").total_input_tokens == 1000
    assert registry.providers.shadowed() == ["openai = acme_plugin:other"]
    with pytest.raises(errors.AdapterError, match="replace=True"):
        tm.register(replace(ACME, name="groq"))
    tm.register(replace(ACME, name="groq"), replace=True)
    assert tm.normalize(USAGE, provider="groq").total_input_tokens == 1400


@pytest.mark.parametrize("value", ["no_such_module:adapter", "json:loads", "acme_plugin:other"])
def test_a_broken_plug_in_fails_for_its_own_provider_alone(plugins, value, cli):
    plugins("aaa", value)
    plugins("acme", "acme_plugin:adapter")
    with pytest.raises(errors.AdapterError, match="plug-in for 'aaa'"):
        tm.normalize(USAGE, provider="aaa")
    assert tm.normalize(USAGE, provider="https://api.acme.example").provider == "acme"
    listed = cli("providers")
    assert (listed.code, "acme" in listed.out, "'aaa'" in listed.err) == (1, True, True)


def test_a_plug_ins_own_exception_becomes_an_adapter_error():
    broken = replace(ACME, serves=[replace(SERVES, refine=lambda reading, body: 1 / 0)])
    with pytest.raises(errors.AdapterError, match="'acme' adapter failed"):
        tm.normalize(USAGE, provider=broken)


@pytest.mark.parametrize(
    "change", [{"cache": None}, {"source": " "}, {"fields": {"x": "cached"}}, {"fields": {"x": Ignored("")}}]
)
def test_a_wrong_declaration_fails_at_once(change):
    with pytest.raises(errors.AdapterError):
        replace(SERVES, **change)


def test_threads_that_race_to_register_and_to_look_up():
    def work(index):
        tm.register(replace(ACME, name=f"p{index}", hosts=[f"p{index}.example"]))
        assert tm.normalize(USAGE, provider=f"https://p{index}.example").provider == f"p{index}"
        try:
            tm.register(replace(ACME))
        except errors.AdapterError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(work, range(64))) == 1


def test_a_base_url_leads_to_the_adapter_that_was_registered_last():
    url = "https://api.acme.example/v1"
    tm.register(ACME)
    assert tm.normalize(USAGE, provider=url).total_input_tokens == 1400
    tm.register(replace(ACME, serves=[replace(SERVES, cache="included")]), replace=True)
    assert tm.normalize(USAGE, provider=url).total_input_tokens == 1000


def test_keys_in_a_plain_tuple_are_refused_when_they_are_declared():
    format = replace(openai_chat.FORMAT, keys=("meter", "engine", "id", "created", "tier"))
    with pytest.raises(errors.AdapterError, match="must be a Keys"):
        replace(SERVES, format=format)


def test_a_provider_that_is_an_object_is_asked_for_its_url_each_time():
    class Url:
        host = "api.openai.com"

        def __str__(self):
            return f"https://{self.host}/v1"

    url = Url()
    assert tm.normalize(USAGE, provider=url).provider == "openai"
    url.host = "api.deepseek.com"
    assert tm.normalize(USAGE, provider=url).provider == "deepseek"
