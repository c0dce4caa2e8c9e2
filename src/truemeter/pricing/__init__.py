"""Turns a usage record into an exact, itemized bill."""

from truemeter.pricing.bill import Bill, Line
from truemeter.pricing.book import RateBook, load_rates
from truemeter.pricing.cards import RateCard, Tier, Variant
from truemeter.pricing.ceiling import estimate
from truemeter.pricing.display import summary
from truemeter.pricing.pricer import price
from truemeter.pricing.quotes import rates

__all__ = [
    "Bill",
    "Line",
    "RateBook",
    "RateCard",
    "Tier",
    "Variant",
    "estimate",
    "load_rates",
    "price",
    "rates",
    "summary",
]
