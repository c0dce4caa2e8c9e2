"""Usage that another layer has normalized already. It is inclusive whoever served it, so every provider takes it."""

from truemeter.adapter import Adapter, Serves
from truemeter_adapters.formats import langchain, otel

adapter = Adapter(
    "relayed",
    serves=[
        Serves(
            otel.FORMAT,
            cache="included",
            reasoning="included",
            source="github.com/open-telemetry/semantic-conventions-genai/pull/440",
        ),
        Serves(
            langchain.FORMAT,
            cache="included",
            reasoning="included",
            source="langchain_core.messages.ai.UsageMetadata",
        ),
    ],
)
