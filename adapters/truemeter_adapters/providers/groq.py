"""Groq. A compound model breaks its usage down by the models that it ran."""

from truemeter.adapter import Adapter, Ignored, Json, Meaning, Reading, Serves, each, view
from truemeter_adapters.formats import openai_chat, openai_responses

TIMES: dict[str, Meaning] = {
    f"{name}_time": Ignored("a time, not a count") for name in ("queue", "prompt", "completion", "total")
}
_FIELDS = {
    **TIMES,
    "x_groq": Ignored("a stream's usage is read from it; otherwise it tells which memory held the cache"),
    "usage_breakdown": Ignored("read as parts"),
}


def _breakdown(reading: Reading, _: Json) -> None:
    breakdown = reading.raw.get("usage_breakdown") or view(reading.raw.get("x_groq")).get("usage_breakdown")
    for step in each(view(breakdown).get("models")):
        reading.add_part(step.get("usage"), kind="message", model=step.get("model"), inside=True)


adapter = Adapter(
    "groq",
    hosts=["api.groq.com"],
    serves=[
        Serves(
            openai_chat.FORMAT,
            cache="included",
            reasoning="included",
            source="the groq package's types; responses recorded in github.com/pydantic/pydantic-ai",
            fields=_FIELDS,
            beside=("x_groq", "usage_breakdown"),
            refine=_breakdown,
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
