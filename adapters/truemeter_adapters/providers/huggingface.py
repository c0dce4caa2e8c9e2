"""Hugging Face's router, which passes on the usage of whichever provider it chose."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters import assumed
from truemeter_adapters.formats import openai_chat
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
        assumed.RESPONSES,
    ],
)
