"""Ollama. Builds before about August 2026 use their cache without reporting it."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import (
    anthropic_messages,
    ollama_native,
    openai_chat,
    openai_embeddings,
    openai_responses,
)

adapter = Adapter(
    "ollama",
    hosts=["localhost:11434", "127.0.0.1:11434", "ollama.com"],
    serves=[
        Serves(
            ollama_native.FORMAT, cache="included", reasoning="included", source="github.com/ollama/ollama/pull/17943"
        ),
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="included",
            source="assumed to be as OpenAI's",
            unverified=("cache", "reasoning"),
        ),
        Serves(
            openai_responses.FORMAT,
            cache="included",
            reasoning="included",
            source="assumed to be as OpenAI's",
            unverified=("cache", "reasoning"),
        ),
        Serves(
            anthropic_messages.FORMAT,
            cache="additive",
            reasoning="included",
            source="assumed to be as Anthropic's",
            unverified=("cache", "reasoning"),
        ),
        Serves(openai_embeddings.FORMAT, cache="included", reasoning="included", source="assumed to be as OpenAI's"),
    ],
)
