"""How an adapter says what each usage field means: a dotted path, and the meter that the field feeds."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from truemeter._base.values import lowered
from truemeter.errors import AdapterError

COUNTERS = ("input", "output", "total", "cache_read", "cache_write", "reasoning", "tool_input")
MODALITY_GROUPS = ("input", "cached_input", "tool_input", "output")
LABELS = ("service_tier", "speed", "region")
NAMES = ("model", "response_id")


class Ignored(NamedTuple):
    """A field, or a whole object, that feeds no meter. It still stays in `raw`."""

    reason: str


class Converted(NamedTuple):
    """A field that feeds `meter` after `convert`, which returns None to leave the meter unset."""

    meter: str
    convert: Callable[[Any], Any]


class Rows(NamedTuple):
    """A list such as `[{"modality": "TEXT", "tokenCount": 9}]`. Each row feeds `<group>.<name>`."""

    group: str
    name_key: str
    count_key: str
    names: Mapping[Any, str] = {}
    """Other spellings of a name. A name that is not here is lower-cased."""


Meaning = str | Ignored | Converted | Rows
"""A string names a meter: a counter, a label, `cost`, `ttl.<lifetime>`, `units.<name>` or `<group>.<modality>`."""


@dataclass(frozen=True, slots=True)
class Meter:
    """A place for one number. `cache_read` is a counter and has no group; `ttl.1h` is `1h` in the group `ttl`."""

    group: str
    name: str
    adds: bool = False
    """A second value is added to the first. Otherwise the two must be equal."""

    def __str__(self) -> str:
        return f"{self.group}.{self.name}" if self.group else self.name


Tree = dict[str, Any]
"""Fields nested as the usage object nests them. A leaf is a `Meter`, or a `Meaning` that is no plain count."""


def compile_fields(fields: Mapping[Any, Meaning]) -> Tree:
    """Nest dotted paths, so that one pass reads a usage object. Give a key that has dots in it as a tuple.

    Raises `AdapterError` for a meaning that names no meter, and for a path that lies inside another.
    """
    tree: Tree = {}
    for path, meaning in fields.items():
        *parents, key = path.split(".") if isinstance(path, str) else path
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
            if type(node) is not dict:
                raise AdapterError(f"{path!r} lies inside {parent!r}, which already has a meaning")
        node[key] = _leaf(path, meaning)
    return tree


@lru_cache(maxsize=512)
def count_meter(name: str, *, adds: bool = False) -> Meter:
    """The meter with this name. Raises `AdapterError` unless it is one that holds a count."""
    group, _, member = name.partition(".")
    if name in COUNTERS:
        return Meter("", name, adds)
    if member and group in (*MODALITY_GROUPS, "ttl", "units"):
        return Meter(group, member, adds)
    raise AdapterError(f"{name!r} is no meter; the counters are {', '.join(COUNTERS)}")


@lru_cache(maxsize=512)
def row_tree(group: str, name_key: str, count_key: str, name: object) -> Tree:
    """The fields of one row in a `Rows` list, given the name that the row has."""
    meter = Meter(group, lowered(str(name)) or "unspecified", adds=True)
    return {name_key: Ignored("it names the meter"), count_key: meter}


def _leaf(path: str, meaning: Meaning) -> Meter | Meaning:
    if isinstance(meaning, Ignored):
        if not meaning.reason.strip():
            raise AdapterError(f"{path!r} is ignored without a reason")
    elif isinstance(meaning, Rows):
        count_meter(f"{meaning.group}.name")
    elif isinstance(meaning, Converted):
        _leaf(path, meaning.meter)
    elif meaning not in (*LABELS, *NAMES, "cost", "created_at"):
        return count_meter(str(meaning))
    return meaning
