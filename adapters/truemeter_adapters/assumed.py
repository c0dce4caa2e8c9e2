"""Formats that a provider serves with no word on what they mean. They are taken to be as their maker's."""

from truemeter.adapter import Serves
from truemeter_adapters.formats import anthropic_messages, openai_chat, openai_embeddings, openai_responses

CHAT, RESPONSES, EMBEDDINGS = (
    Serves(
        module.FORMAT,
        cache="included",
        reasoning="included",
        source="assumed to be as OpenAI's",
        unverified=("cache", "reasoning"),
    )
    for module in (openai_chat, openai_responses, openai_embeddings)
)
MESSAGES = Serves(
    anthropic_messages.FORMAT,
    cache="additive",
    reasoning="included",
    source="assumed to be as Anthropic's",
    unverified=("cache", "reasoning"),
)
