"""The declarations that an adapter is made of.

A `Format` knows where a wire format keeps its counters. It does not know what they mean: that belongs to a provider
on that format, and is declared by `Serves`. An `Adapter` is a provider's list of those.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from truemeter._base.values import Json
from truemeter.adapter.demand import Demand
from truemeter.adapter.fields import Converted, Meaning, Tree, compile_fields
from truemeter.adapter.listing import Listing
from truemeter.adapter.reading import Reading
from truemeter.adapter.streams import StreamReader
from truemeter.adapter.turns import Turns
from truemeter.errors import AdapterError
from truemeter.record import Convention

Refine = Callable[[Reading, Json], None]
ReadRequest = Callable[[Demand, Json], None]
Kind = Literal["cache", "reasoning"]


@dataclass(frozen=True, slots=True)
class Keys:
    """The keys under which a format's body keeps each of these."""

    usage: str = "usage"
    model: str = "model"
    id: str = "id"
    created: str = "created"
    service_tier: str = "service_tier"

    def __iter__(self) -> Iterator[str]:
        return iter((self.usage, self.model, self.id, self.created, self.service_tier))


class Rpcs(NamedTuple):
    """A provider's gRPC API. No format reads it, so each call that is not free is unseen work."""

    package: str
    """How the names of its methods start, such as `/xai_api.`."""
    free: str
    """A pattern that is found in the name of each method that costs nothing."""


def never(_: Json) -> bool:
    return False


@dataclass(frozen=True, eq=False, repr=False, slots=True, kw_only=True)
class Format:
    """A wire format. Its functions are pure, and take any JSON object without raising."""

    name: str
    fields: Mapping[Any, Meaning]
    """What each field of the usage object means, by dotted path."""
    is_body: Callable[[Json], bool]
    is_usage: Callable[[Json], bool] = never
    is_event: Callable[[Json], bool] = never
    keys: Keys = field(default_factory=Keys)
    find_usage: Callable[[Json], Any] | None = None
    """Finds the usage in a body that does not keep it under one key."""
    beside: tuple[str, ...] = ()
    """Keys of the body that hold usage too. They are read, and kept in `raw`, as if they were inside the usage."""
    respell: Callable[[Json], Json] | None = None
    """Gives a body in the wire's spelling, where an SDK spells its keys otherwise."""
    refine: Refine | None = None
    """Takes the reading and the body, and adds what the fields alone cannot say, such as parts."""
    reader: type[StreamReader] | None = None
    """Reads the format's streams."""
    turns: type[Turns] | None = None
    """Sorts the events of a WebSocket at one of `paths` into turns."""
    paths: tuple[str, ...] = ()
    """Patterns for the ends of the URL paths at which a POST is billed. A group named `model` gives the model."""
    polls: tuple[str, ...] = ()
    """Patterns for the ends of the URL paths at which a job is read later, by any HTTP method.

    A group named `job` gives the job's id.
    """
    request_keys: tuple[str, ...] = ()
    """Top-level keys that each request has, with `|` between alternatives. They identify it at an unknown host."""
    from_request: tuple[str, ...] = ()
    """The top-level keys of a request that `refine` needs. It gets them as `reading.asked`."""
    demand: ReadRequest | None = None
    """Takes a `Demand` and the request, and fills in what the request can use at most."""
    keep: tuple[str, ...] = ()
    """Keys that `truemeter fixture` must not redact, such as the one that `is_body` looks for."""


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Serves:
    """What one provider's counters mean on one format."""

    format: Format
    _: KW_ONLY
    cache: Convention
    reasoning: Convention
    source: str
    """Where the two conventions are documented or were seen."""
    fields: Mapping[Any, Meaning] = field(default_factory=dict)
    """The provider's own fields, over the format's."""
    headers: Mapping[str, Meaning] = field(default_factory=dict)
    """Response headers, in lower case, that are read and kept in `raw` as if they were fields."""
    beside: tuple[str, ...] = ()
    """The provider's own keys, added to the format's `beside`."""
    paths: tuple[str, ...] = ()
    """The provider's own billed paths, added to the format's."""
    polls: tuple[str, ...] = ()
    """The provider's own paths for reading a job, added to the format's."""
    from_request: tuple[str, ...] = ()
    """The provider's own keys of a request, added to the format's."""
    demand: ReadRequest | None = None
    """Runs after the format's own."""
    include_usage: bool = False
    """A stream has usage only if the request sets `stream_options.include_usage`, and the provider accepts that."""
    refine: Refine | None = None
    """Runs after the format's own."""
    documented: tuple[Kind, ...] = ()
    """Conventions that `source` states, where that is the vendor's own docs or code."""
    unverified: tuple[Kind, ...] = ()
    """Conventions that are only assumed from the format, so that the conformance kit asks for no fixture."""
    never_reports: tuple[Kind, ...] = ()
    """Counts that the format has a field for, but this provider does not send. One that does come needs review."""
    total_omits: tuple[Literal["reasoning", "tool_input"], ...] = ()
    """Additive counts that the provider's own total leaves out."""
    reasoning_only_in_total: bool = False
    """What the total has beyond the other counts is reasoning."""
    follows_total: bool = False
    """The server is unknown, so a total that adds up only under the other convention decides."""
    overlap_models: str | None = None
    """A pattern for the models on which reads and writes are known to be the same tokens."""
    tree: Tree = field(init=False)
    all_beside: tuple[str, ...] = field(init=False)
    all_from_request: tuple[str, ...] = field(init=False)
    refines: tuple[Refine, ...] = field(init=False)

    def __post_init__(self) -> None:
        for kind in ("cache", "reasoning"):
            if getattr(self, kind) not in ("included", "additive"):
                raise AdapterError(f"{self.format.name}: {kind} must be 'included' or 'additive'")
        if not self.source.strip():
            raise AdapterError(f"{self.format.name}: give the source for its conventions")
        if not isinstance(self.format.keys, Keys):
            raise AdapterError(f"{self.format.name}: keys must be a Keys, such as Keys(usage='meter')")
        # Done here so that a wrong field fails at once, and not on a paid call.
        headers = {(name,): meaning for name, meaning in self.headers.items()}
        object.__setattr__(self, "tree", compile_fields({**self.format.fields, **headers, **self.fields}))
        object.__setattr__(self, "all_beside", self.format.beside + self.beside)
        object.__setattr__(self, "all_from_request", self.format.from_request + self.from_request)
        object.__setattr__(self, "refines", tuple(filter(None, (self.format.refine, self.refine))))

    def can_report(self, kind: Kind) -> bool:
        """Whether this count can come, so that its convention matters."""
        meanings = {**self.format.fields, **self.headers, **self.fields}.values()
        meters = [meaning.meter if isinstance(meaning, Converted) else meaning for meaning in meanings]
        wanted = ("cache_read", "cache_write") if kind == "cache" else ("reasoning",)
        return kind not in self.never_reports and any(meter in wanted for meter in meters)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Adapter:
    """A provider: its name, its hosts and the formats it serves, the most used first."""

    name: str
    _: KW_ONLY
    serves: Sequence[Serves]
    hosts: Sequence[str] = ()
    """Host names, with a port if it matters. `*` stands for any labels, and `{region}` names the region."""
    host_regions: Mapping[str, str] = field(default_factory=dict)
    """The region of those `hosts` that have a price list of their own, and do not spell out their region."""
    path_region: str | None = None
    """A pattern for the start of a base URL's path, whose first group names the region."""
    free_paths: Sequence[str] = ()
    """Patterns for the ends of the URL paths at which a POST costs nothing, such as counting tokens."""
    rpcs: Rpcs | None = None
    billed_errors: Mapping[int, Callable[[Json], bool]] = field(default_factory=dict)
    """By HTTP status, whether the provider charges for the request that got this error body."""
    upstream: Callable[[str, str], str | None] | None = None
    """For a gateway that only forwards: takes the host and the path, and names the provider that charges.

    It returns `by-model` where each call goes to its model's maker, and None where it cannot tell.
    """
    cache_header: str | None = None
    """For such a gateway: the response header, in lower case, that says `HIT` when it answered from its own cache."""
    aliases: Sequence[str] = ()
    """What frameworks and spans call the provider, in lower case, such as `vertex_ai`."""
    refine: Callable[[Reading], None] | None = None
    """Runs last on each of the provider's calls, in any format and through any layer."""
    unwrap: Callable[[Json], Json] | None = None
    """Takes a stream event out of the envelope that the provider's SDK puts it in."""
    prices: Listing = field(default_factory=Listing)
    """How the price sources list this provider and name its models."""
    fixtures: Path | None = None
    """Where a plug-in keeps its fixtures, for `check_all` and `truemeter providers`."""

    def __post_init__(self) -> None:
        check_declaration(self.name, self.serves)
        for name in ("hosts", "free_paths"):
            if isinstance(getattr(self, name), str):
                raise AdapterError(f"{self.name}: {name} is a list, not one string")

    def billed(self, path: str) -> Serves | None:
        """The first format that is billed at this URL path, or None where a POST to it carries no usage."""
        return next((served for served in self.serves if _match(served.paths + served.format.paths, path)), None)

    def polled(self, path: str) -> Serves | None:
        """The first format whose jobs are read at this URL path."""
        return next((served for served in self.serves if _match(served.polls + served.format.polls, path)), None)

    def is_free(self, path: str) -> bool:
        """Whether this path is declared free. A path that is billed or polled never is."""
        return bool(_match(self.free_paths, path)) and not self.billed(path) and not self.polled(path)

    def model_in(self, path: str) -> str | None:
        """The model that a billed or polled URL path names, still percent-encoded."""
        return self._named_in(path, "model")

    def job_in(self, path: str) -> str | None:
        """The id of the job that a polled URL path names, still percent-encoded."""
        return self._named_in(path, "job")

    def _named_in(self, path: str, group: str) -> str | None:
        ends = (end for each in self.serves for end in each.paths + each.format.paths + each.polls + each.format.polls)
        matches = filter(None, (_match([end], path) for end in ends if f"(?P<{group}>" in end))
        return next(filter(None, (match[group] for match in matches)), None)


def _match(ends: Sequence[str], path: str) -> re.Match[str] | None:
    return next(filter(None, (re.search(f"(?:{end})$", path) for end in ends)), None)


def check_declaration(name: str, serves: Sequence[Serves]) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
        raise AdapterError(f"{name!r} is no valid name: use lower-case letters, digits, - and _")
    formats = [served.format.name for served in serves]
    if not formats or len(set(formats)) < len(formats):
        raise AdapterError(f"{name} must serve at least one format, and each of them once")
