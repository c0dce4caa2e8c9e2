"""One versioned usage record for every LLM provider, and an exact, explainable bill."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from truemeter._normalize.response import normalize
from truemeter._stream.meter import StreamMeter, normalize_stream
from truemeter.adapter import Adapter, Ignored, Layer
from truemeter.adapter.registry import declare, register
from truemeter.errors import BudgetExceeded, TruemeterError
from truemeter.findings import Finding
from truemeter.record import UsageRecord

__version__ = "0.5.0"

if TYPE_CHECKING:
    from truemeter.attempt import Attempt
    from truemeter.hop.local import environ
    from truemeter.metrics import otel_metrics
    from truemeter.pricing import Bill, RateCard, Tier, estimate, load_rates, price, rates, summary
    from truemeter.sums import Tally
    from truemeter.wrappers import carry, metered, tally, task, watch, watch_all
else:
    _HOMES = {
        "Attempt": "attempt",
        "Tally": "sums",
        "environ": "hop.local",
        "otel_metrics": "metrics",
        **dict.fromkeys(("carry", "metered", "tally", "task", "watch", "watch_all"), "wrappers"),
    }

    def __getattr__(name: str) -> object:
        """Everything but the normalizer is loaded on first use, so that a program that needs none starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'truemeter' has no attribute {name!r}")
        home = _HOMES.get(name, "pricing")
        value = globals()[name] = getattr(_import_module(f"truemeter.{home}"), name)
        return value


__all__ = [
    "Adapter",
    "Attempt",
    "Bill",
    "BudgetExceeded",
    "Finding",
    "Ignored",
    "Layer",
    "RateCard",
    "StreamMeter",
    "Tally",
    "Tier",
    "TruemeterError",
    "UsageRecord",
    "carry",
    "declare",
    "environ",
    "estimate",
    "load_rates",
    "metered",
    "normalize",
    "normalize_stream",
    "otel_metrics",
    "price",
    "rates",
    "register",
    "summary",
    "tally",
    "task",
    "watch",
    "watch_all",
]
