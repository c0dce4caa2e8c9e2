"""Anthropic. Cache reads and writes stand beside `input_tokens`; thinking is a share of the output."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import anthropic_messages

adapter = Adapter(
    "anthropic",
    hosts=["api.anthropic.com"],
    serves=[
        Serves(
            anthropic_messages.FORMAT,
            cache="additive",
            reasoning="included",
            source="the anthropic package's types; platform.claude.com/docs/en/build-with-claude/prompt-caching",
            refine=anthropic_messages.claude_billing,
        ),
    ],
)
