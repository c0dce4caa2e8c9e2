"""Turns a usage record into an exact, itemized bill.

A rate has three forms: a source's flat table, a `RateCard`, and a `Schedule` of prices. `pricer` runs these steps:

1. `find` looks the model up in the `sources`.
2. `merge` makes one table of their rates.
3. `build` makes the catalog's card of that table.
4. `choose` takes the user's card, or else the catalog's.
5. `schedule` gives the card's price for each meter, at the call's service tier, speed and region.
6. `divide` shares the tokens among the meters.
7. `charge` multiplies, and makes the lines.
8. `ranges` bounds whatever is left open.

Four more files price what has no usage. `worst_case` prices tokens at the dearest rates. `ceiling` applies that to a
request. `tops` uses the ceiling as the `high` of a bill, and `guesses` gives a budget a figure where there is no top.

A new billing quirk goes in `sources/supplement.toml` if it is a rate, and in the provider's `Listing` if it decides
which rate applies.
"""

from truemeter.pricing.bill import Bill, Line
from truemeter.pricing.book import RateBook
from truemeter.pricing.cards import RateCard, Tier, Variant
from truemeter.pricing.choose import rates
from truemeter.pricing.display import summary
from truemeter.pricing.files import load_rates
from truemeter.pricing.pricer import price
from truemeter.pricing.worst_case import estimate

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
