"""One versioned usage record for every LLM provider, and an exact, explainable bill."""

from truemeter.errors import TruemeterError
from truemeter.record import Finding, UsageRecord

__all__ = ["Finding", "TruemeterError", "UsageRecord"]
