"""The terms in which the ledger and a provider's report are compared: measure, model and token class."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple

from truemeter.pricing.names import spellings

CLASSES = ("input", "cache_read", "cache_write", "output")
FEES = "fees"
SET_ASIDE = "credits and taxes"
ALL = "(all)"
"""Stands for the model or the token class where a report is not grouped by it."""
Measure = Literal["tokens", "money", "quantity"]
"""`quantity` is the tokens that a cost report states. They are compared only if there is no usage report."""


class Cell(NamedTuple):
    measure: Measure
    model: str
    token_class: str


class Figure(NamedTuple):
    """The sum of a report's rows for one cell."""

    measure: Measure
    model: str
    token_class: str
    value: Decimal
    rows: int
    zero_rows: int


@lru_cache(maxsize=4096)
def model_key(name: str | None) -> str:
    """One name for a model's id, its dated id and its display name, such as Claude Haiku 4.5."""
    if not name:
        return ALL
    # A response says ft:gpt-4o:acme::id, and OpenAI's cost report only ft-gpt-4o.
    tuned = re.match(r"ft[-:]([^:]+)", name)
    stem = re.sub(r"\s+", "-", spellings(unicodedata.normalize("NFKC", tuned[1] if tuned else name))[-1])
    family = re.search(r"\b(opus|sonnet|haiku|fable|mythos)\b", stem)
    if not stem.startswith("claude") or family is None:
        return f"ft-{stem}" if tuned else stem
    version = re.sub(r"-0$", "", "-".join(re.findall(r"\b\d{1,2}\b", stem)))
    return f"claude-{family[1]}-{version}".removesuffix("-")
