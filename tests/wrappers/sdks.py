"""Each SDK, sync and async, behind one small interface, pointed at a loopback server."""

import asyncio
import inspect

import anthropic
import openai
from google import genai
from google.genai import _api_client

from tests import wire
from tests.core.test_stream import BODIES

KINDS = [(name, mode) for name in ("openai", "anthropic", "google") for mode in ("sync", "async")] + [
    ("google", "aiohttp")
]


class Sdk:
    def __init__(self, name, mode, url, monkeypatch, retries=0, timeout=5):
        self.name, self.mode, self.body = name, mode, BODIES[name]
        if name == "google":
            monkeypatch.setattr(_api_client, "has_aiohttp", mode == "aiohttp")
            retry = {"attempts": retries + 1, "initial_delay": 0.001, "max_delay": 0.001}
            options = {"base_url": url, "retry_options": retry, "timeout": int(timeout * 1000)}
            self.client = genai.Client(api_key="dummy", vertexai=False, http_options=options)
        else:
            module, kind = (openai, "OpenAI") if name == "openai" else (anthropic, "Anthropic")
            make = getattr(module, kind if mode == "sync" else f"Async{kind}")
            self.client = make(
                api_key="dummy", base_url=f"{url}/v1" if name == "openai" else url, max_retries=retries, timeout=timeout
            )
        self.api = self.client.aio if name == "google" and mode != "sync" else self.client

    def events(self, words=2):
        make = {"openai": wire.chat_events, "anthropic": wire.message_events, "google": wire.gemini_events}[self.name]
        return make(self.body, words)

    async def call(self, stream=False):
        if self.name == "google":
            call = self.api.models.generate_content_stream if stream else self.api.models.generate_content
            return await awaited(call(model="asked", contents="x"))
        create = self.api.chat.completions.create if self.name == "openai" else self.api.messages.create
        return await awaited(create(model="asked", messages=[], max_tokens=9, stream=stream))

    def run(self, scenario):
        async def main():
            try:
                return await scenario()
            finally:
                await awaited(self.api.aclose() if hasattr(self.api, "aclose") else self.api.close())

        return asyncio.run(main())


async def awaited(value):
    return await value if inspect.isawaitable(value) else value


async def step(stream):
    """The next event of a sync or async stream, or None."""
    return await anext(stream, None) if hasattr(stream, "__anext__") else next(stream, None)


async def drain(stream):
    return [event async for event in stream] if hasattr(stream, "__aiter__") else list(stream)


async def close(stream):
    await awaited(stream.aclose() if hasattr(stream, "aclose") else stream.close())
