"""The conformance kit: proof, from fixtures, that an adapter keeps what a provider's counters mean."""

from truemeter.testing.conformance import ConformanceError, check_adapter, check_all
from truemeter.testing.fixtures import Fixture, load_fixtures

__all__ = ["ConformanceError", "Fixture", "check_adapter", "check_all", "load_fixtures"]
