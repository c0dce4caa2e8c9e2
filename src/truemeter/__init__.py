"""One versioned usage record for every LLM provider, and an exact, explainable bill."""

from truemeter.adapter import Adapter
from truemeter.errors import TruemeterError
from truemeter.normalizer import normalize
from truemeter.record import Finding, UsageRecord
from truemeter.registry import register
from truemeter.stream import StreamMeter, normalize_stream

__all__ = [
    "Adapter",
    "Finding",
    "StreamMeter",
    "TruemeterError",
    "UsageRecord",
    "normalize",
    "normalize_stream",
    "register",
]
