"""Hugging Face's router, which passes on the usage of whichever provider it chose."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import openai_chat, openai_responses
from truemeter_adapters.providers.openai_compatible import CHAT_FIELDS

adapter = Adapter(
    "huggingface",
    hosts=["router.huggingface.co", "api-inference.huggingface.co", "*.endpoints.huggingface.cloud"],
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="included",
            source="responses recorded in github.com/pydantic/pydantic-ai, which have no cache hit",
            fields=CHAT_FIELDS,
            unverified=("cache", "reasoning"),
        ),
        Serves(
            openai_responses.FORMAT,
            cache="included",
            reasoning="included",
            source="assumed to be as OpenAI's",
            unverified=("cache", "reasoning"),
        ),
    ],
)
