"""vLLM. It reports cache hits only when it is started with --enable-prompt-tokens-details."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import anthropic_messages, openai_chat, openai_embeddings, openai_responses

adapter = Adapter(
    "vllm",
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="included",
            source="github.com/vllm-project/vllm/pull/18149",
            fields={"prompt_tokens_details.created_cache_tokens": "cache_write"},
            unverified=("reasoning",),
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
