"""Reads values off a payload, whether it is parsed JSON or an SDK's object. No SDK is imported."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from truemeter.errors import InvalidInput, LimitExceeded
from truemeter.limits import MAX_COUNT, MAX_DIGITS, MAX_USAGE_DEPTH

Json = dict[str, Any]

ORDINARY = (None, "standard", "default", "auto", "on_demand", "global")
"""The service tiers, speeds and regions that mean a model's plain rates."""

_NUMBER = re.compile(r"\s*[0-9]{1,60}(\.[0-9]{1,60})?([eE][-+]?[0-9]{1,3})?\s*")


def view(value: Any) -> Json:
    """An object's own fields, without copying or visiting their values. Empty for anything else."""
    if type(value) is dict:
        return value
    if value is None:
        return {}
    fields: Json | None = getattr(value, "__dict__", None)
    if extra := getattr(value, "__pydantic_extra__", None):
        return {**vars(value), **extra}
    if isinstance(value, Mapping):
        # huggingface_hub's responses are both, and only their attributes keep the fields that it has no type for.
        return {**value, **vars(value)} if is_dataclass(value) and fields else dict(value)
    return fields if type(fields) is dict and not isinstance(value, Enum) else {}


def each(value: Any) -> Sequence[Json]:
    """The objects in a list. Empty for anything else."""
    if type(value) is not list and not isinstance(value, (list, tuple)):
        return ()
    for item in value:
        if type(item) is not dict:
            return list(map(view, value))
    return [*value]


def copied(value: Any, depth: int = 0) -> Any:
    """A deep copy that can be written as JSON and read back unchanged."""
    kind = type(value)
    if kind is dict and depth < MAX_USAGE_DEPTH:
        copy = {}
        for key, item in value.items():
            name = key if type(key) is str and key.isascii() else text(str(key)) or ""
            copy[name] = item if type(item) is int and item.bit_length() <= 256 else copied(item, depth + 1)
        return copy
    if kind is list and depth < MAX_USAGE_DEPTH:
        return [copied(item, depth + 1) for item in value]
    if value is None or kind is bool or (kind is str and value.isascii()) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, Enum):
        return copied(value.value, depth)
    if isinstance(value, str):
        return text(value) or ""
    if isinstance(value, int):
        return value if value.bit_length() <= 256 else hex(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Decimal | datetime):
        return str(value)
    if depth >= MAX_USAGE_DEPTH:
        raise LimitExceeded(f"the usage is nested deeper than the limit of {MAX_USAGE_DEPTH} levels")
    if isinstance(value, (list, tuple)):
        return copied(list(value), depth)
    if not isinstance(value, Mapping) and not hasattr(value, "__dict__"):
        return f"<{type(value).__name__}>"
    return copied(sent_fields(value), depth)


def as_dict(value: Any) -> Json:
    """A dict as it is, or a copy of the fields that an SDK's object was sent. Empty for anything else."""
    return value if type(value) is dict else view(copied(value))


def sent_fields(value: Any) -> Json:
    """An SDK fills in defaults for what the provider did not send. These are the others."""
    if (sent := getattr(value, "__pydantic_fields_set__", None)) is None:
        return view(value)
    extra = value.__pydantic_extra__ or ()
    return {key: item for key, item in view(value).items() if key in sent or key in extra}


def text(value: Any) -> str | None:
    """A non-empty string, or None."""
    if type(value) is not str:
        if value is None or not isinstance(value, str):
            return None
        value = str(value.value if isinstance(value, Enum) else value)
    # Half a surrogate pair is valid in JSON, but a record that holds one cannot be written.
    return (value if value.isascii() else value.encode(errors="replace").decode()) or None


def lowered(value: Any) -> str | None:
    """A service tier, speed or region as a record holds it."""
    label = value if type(value) is str and value.isascii() else text(value)
    return label.lower() if label else None


def storable(what: str, value: object, longest: int) -> str:
    """A caller's text, if any database can hold it."""
    if not isinstance(value, str) or not value.strip() or len(value) > longest or "\0" in value or text(value) != value:
        raise InvalidInput(f"{what} must be text of 1 to {longest:,} characters, with no NUL")
    return value


def to_amount(value: Any) -> Decimal | None:
    """A non-negative number with the digits it had on the wire, or None."""
    if type(value) not in (int, float, str, Decimal) or not (number := _NUMBER.fullmatch(digits := str(value))):
        return None
    amount = Decimal(digits)
    if len(digits) < MAX_DIGITS and not number[2]:  # short and with no exponent, so within the limits
        return amount
    return amount if amount.adjusted() < MAX_DIGITS and int(amount.as_tuple().exponent) >= -MAX_DIGITS else None


def to_count(value: Any) -> int | None:
    """12 for 12, 12.0 and "12". None for a bool, a negative, a fraction, NaN or a word."""
    if type(value) is int:
        return value if 0 <= value <= MAX_COUNT else None
    amount = to_amount(value)
    return int(amount) if amount is not None and amount <= MAX_COUNT and amount == int(amount) else None


def to_time(value: Any) -> datetime | None:
    """Unix time or ISO 8601 as a UTC time. None for anything else, and for the 0 that stands in for none."""
    try:
        if type(value) is int or type(value) is float:
            # Some servers send milliseconds. As seconds, these would be after the year 5000.
            return datetime.fromtimestamp(value if value < 1e11 else value / 1000, UTC) if value > 0 else None
        if isinstance(value, str):
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None
    return None


def counted(count: int, noun: str) -> str:
    """As in `1 call` and `1,200 calls`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(value: Any) -> str:
    """A provider's value, short enough for a message."""
    shown = repr(value)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."
