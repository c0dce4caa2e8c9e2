"""Azure OpenAI, and Claude on Microsoft Foundry."""

from truemeter.adapter import Adapter, Converted, Meaning, Serves
from truemeter_adapters.formats import (
    anthropic_messages,
    openai_chat,
    openai_embeddings,
    openai_images,
    openai_realtime,
    openai_responses,
    openai_transcription,
)

_SOURCE = "learn.microsoft.com/azure/foundry/openai/how-to/prompt-caching"
_CHAT: dict[str, Meaning] = {
    # Other makers' models send 0 here even when they reason, so 0 says nothing.
    "reasoning_tokens": Converted("reasoning", lambda count: count or None),
    "audio_prompt_tokens": "input.audio",
}


adapter = Adapter(
    "azure",
    hosts=[
        "*.openai.azure.com",
        "*.cognitiveservices.azure.com",
        "*.services.ai.azure.com",
        "*.api.cognitive.microsoft.com",
    ],
    serves=[
        Serves(openai_responses.FORMAT, cache="included", reasoning="included", source=_SOURCE),
        Serves(
            openai_chat.LEGACY,
            cache="included",
            reasoning="included",
            source=_SOURCE,
            never_reports=("cache", "reasoning"),
        ),
        Serves(openai_chat.FORMAT, cache="included", reasoning="included", source=_SOURCE, fields=_CHAT),
        Serves(openai_embeddings.FORMAT, cache="included", reasoning="included", source=_SOURCE),
        Serves(openai_images.FORMAT, cache="included", reasoning="included", source=_SOURCE),
        Serves(openai_transcription.FORMAT, cache="included", reasoning="included", source=_SOURCE),
        Serves(openai_realtime.FORMAT, cache="included", reasoning="included", source=_SOURCE),
        Serves(
            anthropic_messages.FORMAT,
            cache="additive",
            reasoning="included",
            source="the anthropic package, whose Foundry client returns the same types",
            refine=anthropic_messages.claude_billing,
        ),
    ],
)
