"""Metering for SDK streams and clients. Nothing here raises into the request that it observes."""

from truemeter.wrappers.attempts import Attempt, task
from truemeter.wrappers.clients import watch
from truemeter.wrappers.streams import metered

__all__ = ["Attempt", "metered", "task", "watch"]
