"""Alibaba's DashScope, on its compatible endpoints. Writes have Anthropic's name, but are inclusive."""

from truemeter.adapter import Adapter, Ignored, Meaning, Serves
from truemeter_adapters.formats import anthropic_messages, openai_chat, openai_embeddings, openai_responses

FIELDS: dict[str, Meaning] = {
    "prompt_tokens_details.cache_creation_input_tokens": "cache_write",
    "prompt_tokens_details.cache_creation.ephemeral_5m_input_tokens": "ttl.5m",
    "prompt_tokens_details.cache_type": Ignored("not a count"),
}


adapter = Adapter(
    "alibaba",
    hosts=["dashscope.aliyuncs.com", "dashscope-*.aliyuncs.com", "*.dashscope.aliyuncs.com"],
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="included",
            source="the usage converter in github.com/vercel/ai; help.aliyun.com/model-studio/context-cache",
            fields=FIELDS,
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
