"""Acme, a made-up provider: OpenAI's chat format, with the cache beside the prompt under a name of its own."""

from pathlib import Path

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import openai_chat

adapter = Adapter(
    "acme",
    hosts=["api.acme.example"],
    fixtures=Path(__file__).with_name("fixtures"),
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="additive",
            reasoning="included",
            source="acme.example/docs/usage",
            fields={"reused_tokens": "cache_read"},
            never_reports=("reasoning",),
        )
    ],
)
