"""Fireworks AI."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import anthropic_messages, openai_chat, openai_embeddings

adapter = Adapter(
    "fireworks",
    hosts=["api.fireworks.ai"],
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="included",
            source="docs.fireworks.ai/faq-new/models-inference/what-is-a-token",
            unverified=("reasoning",),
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
