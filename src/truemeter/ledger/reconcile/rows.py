"""Which report a row is from, and what the row says. JSON and CSV rows have the same field names here."""

import re
from collections.abc import Callable, Collection
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from truemeter._base.money import EXACT, exact
from truemeter._base.values import Json, quoted, text
from truemeter.errors import InvalidInput
from truemeter.ledger.reconcile.figures import ALL, CLASSES, FEES, SET_ASIDE, Cell, model_key
from truemeter.limits import MAX_COUNT

Values = list[tuple[Cell, int | Decimal]]


class Report(NamedTuple):
    """One kind of report. Different reports add up; rows that are repeated within one report count once."""

    provider: str | None
    name: str
    read: Callable[[Json], Values]


_PLAIN_COUNTS = {
    "fresh_input_tokens": "input",
    "cache_read_tokens": "cache_read",
    "cache_write_tokens": "cache_write",
    "output_tokens": "output",
}
_ANTHROPIC_COUNTS = {
    "uncached_input_tokens": "input",
    "cache_read_input_tokens": "cache_read",
    "ephemeral_5m_input_tokens": "cache_write",
    "ephemeral_1h_input_tokens": "cache_write",
    "output_tokens": "output",
    # The same five counts, as the dashboard's CSV names them.
    "usage_input_tokens_no_cache": "input",
    "usage_input_tokens_cache_read": "cache_read",
    "usage_input_tokens_cache_write_5m": "cache_write",
    "usage_input_tokens_cache_write_1h": "cache_write",
    "usage_output_tokens": "output",
}
# A token type as reports spell it, such as "cached input" or "input_cache_write_12h". The first match wins.
_TOKEN_TYPES = {
    r"cache.*(writ|creation)": "cache_write",
    r"(?<!un)(?<!no.)cache": "cache_read",
    r"input": "input",
    r"output": "output",
}
_TOKENS_PER_UNIT = {"tokens": 1, "1000_tokens": 1000}
PLAIN_COLUMNS = {"cost", "total_tokens", *_PLAIN_COUNTS}
AMOUNT_COLUMNS = ("amount_value", "cost_usd", "cost", "quantity", "amount", "list_amount", "list_price_usd")


def is_count(name: str) -> bool:
    return "_tokens" in name or name.endswith(("requests", "_count"))


def _plain(row: Json) -> Values:
    money: Values = [] if row.get("cost") is None else [(Cell("money", _model(row), ALL), _amount(row, "cost"))]
    return _tokens(row, _PLAIN_COUNTS) + money


def _openai_usage(row: Json) -> Values:
    model = _model(row)
    if "moderation" in model:  # moderation is free, and its CSV looks like that of embeddings
        return []
    if row.get("input_tokens") is None:
        raise InvalidInput("a row of usage has no input_tokens")
    total, read, output = _count(row, "input_tokens"), _count(row, "input_cached_tokens"), _count(row, "output_tokens")
    write = _count(row, "input_cache_write_tokens") or (
        _count(row, "input_cache_write_30m_tokens") + _count(row, "input_cache_write_12h_tokens")
    )
    if read + write > total:  # OpenAI's input includes its reads and writes
        raise InvalidInput(f"{read} cached and {write} written tokens do not fit in an input of {total}")
    counts = zip(CLASSES, (total - read - write, read, write, output), strict=True)
    return [(Cell("tokens", model, token_class), count) for token_class, count in counts]


def _openai_cost(row: Json) -> Values:
    amount, item = _amount(row, "amount_value"), text(row.get("line_item"))
    model, token_class = _charged_for(item, text(row.get("model")), text(row.get("token_type")))
    if token_class == FEES:
        return _fee(item, amount)
    values: Values = [(Cell("money", model, token_class), amount)]
    if (per := _TOKENS_PER_UNIT.get(str(row.get("quantity_unit")))) and row.get("quantity") is not None:
        values.append((Cell("quantity", model, token_class), round(EXACT.multiply(_amount(row, "quantity"), per))))
    return values


@lru_cache(maxsize=4096)
def _charged_for(item: str | None, model: str | None, token_type: str | None) -> tuple[str, str]:
    """The model and token class of an OpenAI cost. The row's own fields win over its line item.

    A line item reads like "gpt-5.4, cached input, long context", "batch api | gpt-4o audio, input" or "web search".
    """
    named, _, kind = (item or "").lower().rpartition("|")[2].partition(",")
    key = model_key(model or re.sub(r" (text|audio|image)$", "", named.strip()))
    if "scale tier" in (item or "").lower():  # purchased capacity, which has a model and a token type too
        return ALL, FEES
    if "embedding" in key:  # embeddings have only input, so the line item names no token type
        return key, "input"
    if token_class := _token_class(token_type or kind):
        return key, token_class
    # A token type of `total`, or one that is new, is compared with the model's whole cost.
    return (key, ALL) if token_type or item is None else (ALL, FEES)


def _anthropic_usage(row: Json) -> Values:
    if row.get("uncached_input_tokens", row.get("usage_input_tokens_no_cache")) is None:
        raise InvalidInput("a row of usage has no count of uncached input")
    for name, value in row.items():
        if value and name not in _ANTHROPIC_COUNTS and "_tokens" in name and name != "total_tokens":
            raise InvalidInput(f"a row counts {quoted(name)}, which truemeter cannot put in a token class")
    return _tokens(row, _ANTHROPIC_COUNTS)


def _anthropic_cost(row: Json) -> Values:
    # The dashboard's cost_usd is in dollars, and the API's amount in cents.
    amount = _amount(row, "cost_usd") if "cost_usd" in row else EXACT.scaleb(_amount(row, "amount"), -2)
    kind, token_type = text(row.get("cost_type")), text(row.get("token_type"))
    token_class = _token_class(token_type or "")
    if token_class is None and kind is not None and not kind.lower().startswith("token"):
        return _fee(kind, amount)
    return [(Cell("money", _model(row), token_class or ALL), amount)]


def _no_tokens(_: Json) -> Values:
    """Images, seconds, searches and the like are compared only in money, through the cost report."""
    return []


_PLAIN = Report(None, "plain", _plain)
_COSTS = Report("openai", "costs", _openai_cost)
_COMPLETIONS = Report("openai", "completions", _openai_usage)
_EMBEDDINGS = Report("openai", "embeddings", _openai_usage)
_UNITS = Report("openai", "units", _no_tokens)
_ANTHROPIC_COST = Report("anthropic", "cost", _anthropic_cost)
_ANTHROPIC_USAGE = Report("anthropic", "usage", _anthropic_usage)

# OpenAI's JSON names its report in each row. These are all the result types of its SDK.
_BY_OBJECT = {
    "organization.costs.result": _COSTS,
    "organization.usage.completions.result": _COMPLETIONS,
    "organization.usage.decisions.result": Report("openai", "decisions", _openai_usage),
    "organization.usage.embeddings.result": _EMBEDDINGS,
    "organization.usage.moderations.result": _UNITS,
    "organization.usage.images.result": _UNITS,
    "organization.usage.audio_speeches.result": _UNITS,
    "organization.usage.audio_transcriptions.result": _UNITS,
    "organization.usage.vector_stores.result": _UNITS,
    "organization.usage.code_interpreter_sessions.result": _UNITS,
    "organization.usage.file_searches.result": _UNITS,
    "organization.usage.web_searches.result": _UNITS,
}
# Any other row is from the first report here whose fields it has.
_BY_FIELDS = (
    ({"fresh_input_tokens"}, _PLAIN),
    ({"date", "cost"}, _PLAIN),
    ({"amount_value"}, _COSTS),
    ({"cost_usd"}, _ANTHROPIC_COST),
    ({"amount"}, _ANTHROPIC_COST),
    ({"uncached_input_tokens"}, _ANTHROPIC_USAGE),
    ({"usage_input_tokens_no_cache"}, _ANTHROPIC_USAGE),
    ({"input_tokens", "output_tokens"}, _COMPLETIONS),
    ({"input_tokens"}, _EMBEDDINGS),
    *(({"start_time", unit}, _UNITS) for unit in ("images", "characters", "seconds", "usage_bytes")),
    *(({"start_time", unit}, _UNITS) for unit in ("num_sessions", "num_requests")),
)


def report_of(fields: Collection[str], stated: object = None) -> Report | None:
    """The report whose rows have these fields, or None. `stated` is the row's `object`, if it has one."""
    if stated is not None:
        return _BY_OBJECT.get(str(stated))
    return next((report for marks, report in _BY_FIELDS if all(mark in fields for mark in marks)), None)


@lru_cache(maxsize=256)
def _token_class(token_type: str) -> str | None:
    return next((name for words, name in _TOKEN_TYPES.items() if re.search(words, token_type.lower()[:200])), None)


def _fee(item: str | None, amount: Decimal) -> Values:
    is_set_aside = amount < 0 or re.search(r"\b(credits?|tax(es)?|vat)\b", (item or "").lower())
    return [(Cell("money", ALL, SET_ASIDE if is_set_aside else FEES), amount)]


def _model(row: Json) -> str:
    return model_key(text(row.get("model") or row.get("model_version")))


def _tokens(row: Json, counts: dict[str, str]) -> Values:
    model = _model(row)
    return [(Cell("tokens", model, counts[name]), _count(row, name)) for name in counts if row.get(name) is not None]


def _count(row: Json, name: str) -> int:
    """A count that is absent is 0 here, since a report leaves out the classes that a row has none of."""
    if (count := row.get(name)) is None:
        return 0
    if type(count) is not int:
        count = _amount(row, name)
    if count != int(count) or not 0 <= count <= MAX_COUNT * 1000:
        raise InvalidInput(f"{name} is {quoted(str(count))}, which is no count of tokens")
    return int(count)


def _amount(row: Json, name: str) -> Decimal:
    if (value := row.get(name)) is None:
        raise InvalidInput(f"a row's {name} is empty, which is not the same as 0")
    try:
        return exact(value)
    except ValueError as error:
        raise InvalidInput(f"{quoted(value)} is not a usable figure: {error}") from None
