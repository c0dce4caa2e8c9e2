"""Reads an answer's counts without the provider's adapter, since that adapter is what the probe checks or writes.

A field with a well-known name is taken at its name. A cache field with a name of the server's own is found by how it
moves from the cold request to the warm one.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truemeter.adapter import Adapter, Format, Ignored, Meaning, registry
from truemeter.limits import MAX_COUNT, MAX_USAGE_DEPTH
from truemeter.probe.endpoints import Endpoint
from truemeter.testing.wrong import by_path

Field = tuple[str, ...]
"""A field's path inside the usage, such as `("prompt_tokens_details", "cached_tokens")`."""
Usage = dict[Field, Any]

_GENERIC = ("openai-compatible", "anthropic-compatible")
_ENVELOPES = ("message", "response", "interaction", "delta", "metadata", "x_groq", "choices")
_TIME = re.compile(r"time|duration|latency|_ms$|per_?sec", re.IGNORECASE)
_WRITTEN = re.compile(r"cach.*(writ|creat)|(writ|creat).*cach", re.IGNORECASE)


@dataclass(frozen=True)
class Counts:
    """The counts as the server sent them, with no convention applied. None where it sent none."""

    input: int | None
    output: int | None
    total: int | None
    cache_read: int | None
    cache_write: int | None
    reasoning: int | None

    @property
    def cached(self) -> int:
        """The tokens that the server says it read from its cache or wrote to it."""
        return sum(count for count in (self.cache_read, self.cache_write) if count)


def usage_in(payload: Any, endpoint: Endpoint) -> Usage:
    """Every usage field of a body or a stream. In a stream, a later value replaces an earlier one."""
    if isinstance(payload, list):
        return {field: value for event in payload for field, value in usage_in(event, endpoint).items()}
    if not isinstance(payload, dict):
        return {}
    if endpoint.usage_key is None:
        return dict(_leaves({name: n for name, n in payload.items() if name.endswith(("_count", "_duration"))}))
    found = usage_in([payload.get(name) for name in _ENVELOPES], endpoint)
    return found | dict(_leaves(payload.get(endpoint.usage_key)))


def _leaves(value: Any, path: Field = ()) -> Iterator[tuple[Field, Any]]:
    if isinstance(value, dict) and len(path) < MAX_USAGE_DEPTH:
        for name, item in value.items():
            yield from _leaves(item, (*path, name))
    elif path and value is not None:
        yield path, value


def counts_in(usage: Usage, meanings: Mapping[Field, Meaning]) -> Counts:
    def count(meter: str) -> int | None:
        # Some servers send a count under two names, and leave one of them at zero.
        values = (value for field, value in usage.items() if meanings.get(field) == meter)
        return max(filter(_is_count, values), default=None)

    return Counts(*map(count, ("input", "output", "total", "cache_read", "cache_write", "reasoning")))


def well_known_fields(format: Format) -> dict[Field, Meaning]:
    """The format's own fields, and the other spellings that the adapters for unknown servers take."""
    generic = generic_adapter(format)
    spellings = next(served.fields for served in generic.serves if served.format is format) if generic else {}
    # Only a meter's name and `Ignored` can be written into a new adapter's source.
    return by_path({**{path: to for path, to in spellings.items() if isinstance(to, str | Ignored)}, **format.fields})


def generic_adapter(format: Format) -> Adapter | None:
    """The adapter that truemeter offers for an unknown server of this format."""
    adapters = (registry.resolve(name).adapter for name in _GENERIC)
    return next((each for each in adapters if any(served.format is format for served in each.serves)), None)


def meanings_of(format: Format, pairs: Sequence[tuple[Usage, Usage]], prompt_tokens: int) -> dict[Field, Meaning]:
    """What each field means, given the usage of cold and warm requests. A field that shows no meaning is left out."""
    meanings = well_known_fields(format)
    usages = [usage for pair in pairs for usage in pair]
    sent = {field: value for usage in usages for field, value in usage.items() if _is_count(value) and value}
    # A time can rise as a cache count does, so the fields that are named as times or speeds are passed over.
    new = [field for field in sent if not has_meaning(field, meanings) and not is_time(field)]

    def values(field: Field) -> list[Any]:
        return [usage.get(field) or 0 for usage in usages]  # an absent field and a zero move alike

    def counted(meter: str) -> list[int]:
        return [getattr(counts_in(usage, meanings), meter) or 0 for usage in usages]

    for field in new:
        if not any(counted("cache_read")) and _rises(field, pairs, prompt_tokens):
            meanings[field] = "cache_read"
        elif not any(counted("cache_write")) and _WRITTEN.search(".".join(field)):
            meanings[field] = "cache_write"
    misses = [sent - read for sent, read in zip(counted("input"), counted("cache_read"), strict=True)]
    for field in (field for field in new if field not in meanings):
        if meter := next((each for each in ("cache_read", "cache_write") if values(field) == counted(each)), None):
            meanings[field] = Ignored(f"repeats {meter} in every probed response")
        elif misses != counted("input") and values(field) == misses:
            meanings[field] = Ignored("the input less the cache hits, in every probed response")
    for field in [field for field, meaning in meanings.items() if meaning == "cache_read" and field not in sent]:
        if any(counted("cache_read")) and any(field in usage for usage in usages):
            meanings[field] = Ignored("stays at zero on a cache hit")
    return meanings


def _rises(field: Field, pairs: Sequence[tuple[Usage, Usage]], prompt_tokens: int) -> bool:
    """Whether a field rose on a warm request as only a count of cache hits does: by a good share of the prompt."""
    steps = ((cold.get(field, 0), warm.get(field, 0)) for cold, warm in pairs)
    return any(_is_count(cold) and _is_count(warm) and warm - cold >= prompt_tokens / 4 for cold, warm in steps)


def is_time(field: Field) -> bool:
    """Whether a field is named as a time or a speed. It is a guess, for a draft that a person then reads."""
    return bool(_TIME.search(".".join(field))) and not re.search(r"audio|video|tokens$", field[-1], re.IGNORECASE)


def has_meaning(field: Field, meanings: Mapping[Field, Meaning]) -> bool:
    """Whether the field, or an object that it lies in, has a meaning."""
    return any(field[:length] in meanings for length in range(1, len(field) + 1))


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_COUNT
