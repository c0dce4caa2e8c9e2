"""Perplexity's Sonar. Reasoning and citations are billed, but lie outside even its total."""

from truemeter.adapter import Adapter, Ignored, Meaning, Serves
from truemeter_adapters.formats import openai_chat

_SHARES = ("input_tokens", "output_tokens", "reasoning_tokens", "citation_tokens", "search_queries", "request")
_FIELDS: dict[str, Meaning] = {
    "reasoning_tokens": "reasoning",
    "citation_tokens": "tool_input",
    "num_search_queries": "units.web_search",
    "search_context_size": Ignored("not a count"),
    "cost.total_cost": "cost",
    **{f"cost.{share}_cost": Ignored("a share of total_cost") for share in _SHARES},
}


adapter = Adapter(
    "perplexity",
    hosts=["api.perplexity.ai"],
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="additive",
            source="docs.perplexity.ai/docs/sonar/models/sonar-deep-research",
            fields=_FIELDS,
            total_omits=("reasoning", "tool_input"),
            never_reports=("cache",),
        ),
    ],
)
