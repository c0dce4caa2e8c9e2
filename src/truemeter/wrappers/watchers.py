"""Who wants to hear of a request: a client's own callbacks, the open tallies, and those of the whole process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType
from typing import NamedTuple
from urllib.parse import urlsplit

from truemeter._base.values import quoted
from truemeter.adapter import Adapter, Layer
from truemeter.adapter.registry import resolve
from truemeter.attempt import Attempt
from truemeter.errors import InvalidInput
from truemeter.pricing import RateBook, RateCard


class Provider(NamedTuple):
    adapter: Adapter
    region: str | None = None
    via: Layer | None = None


Hosts = Mapping[tuple[str, int | None], Provider]
"""By host and port. A port of None stands for any."""

DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(eq=False, slots=True)
class Watcher:
    on_attempt: Callable[[Attempt], object]
    hosts: Hosts = field(default_factory=dict)
    """These win over the adapters' own hosts."""
    elsewhere: Sequence[Provider] = ()
    """The candidates at a host that nobody knows. The first that bills the request's path is taken."""
    tenant: str | None = None
    application: str | None = None
    rates: RateCard | RateBook | None = None
    include_usage: bool = True
    admit: Callable[[], None] | None = None
    """Called before a request is sent. It raises `BudgetExceeded` to stop it."""
    on_open: Callable[[str, Callable[[], Attempt]], None] | None = None
    """Called as a request is sent, with the attempt's id and a function that gives the attempt so far."""
    prices_later: bool = False
    """It accepts an attempt with no bill, and prices that itself when it is read, as a tally with no budget does."""
    closed: bool = False

    def __post_init__(self) -> None:
        if not callable(self.on_attempt):
            raise InvalidInput("on_attempt must be a function that takes an Attempt")
        if not isinstance(self.rates, RateCard | RateBook | None):
            raise InvalidInput(f"rates is a RateCard, or a file read by load_rates, not a {type(self.rates).__name__}")


tallies: ContextVar[tuple[Watcher, ...]] = ContextVar("truemeter.tallies", default=())
"""The tallies that the running code is inside, the innermost first."""
everywhere: list[Watcher] = []


def listening(own: Sequence[Watcher]) -> list[Watcher]:
    """The watchers of a request from a client that has `own`, the most specific first."""
    # A thread or task that outlives a tally still has it in its context.
    return [watcher for watcher in (*own, *tallies.get(), *everywhere) if not watcher.closed]


def address(given: object) -> tuple[str, int | None]:
    """The host and port of `host`, `host:port` or a URL."""
    text = str(given).strip()
    try:
        url = urlsplit(text if "//" in text else f"//{text}")
        if url.hostname and "*" not in url.hostname:
            return url.hostname, url.port or DEFAULT_PORTS.get(url.scheme)
    except ValueError:
        pass  # a bad port or bracket, which is refused below
    raise InvalidInput(f"{quoted(text.rpartition('@')[2].partition('?')[0])} is not a host, a host:port or a URL")


def read_hosts(hosts: Mapping[str, object] | None) -> Hosts:
    if not isinstance(hosts, Mapping | None):
        raise InvalidInput('hosts maps each host to its provider, such as {"llm.internal:8080": "vllm"}')
    return {address(host): Provider(*resolve(provider)) for host, provider in (hosts or {}).items()}


def with_watcher(watchers: Sequence[Watcher], new: Watcher) -> tuple[Watcher, ...]:
    """A client's watchers once it is watched again, the newest first. No callback is told of an attempt twice."""
    return new, *(old for old in watchers if not (same_callback(new, old) or _for_another_tenant(new, old)))


def same_callback(one: Watcher, other: Watcher) -> bool:
    """Whether both call the same function with the same arguments, even through two `partial`s or lambdas."""
    (function, bound), (other_function, other_bound) = _parts(one.on_attempt), _parts(other.on_attempt)
    return function == other_function and len(bound) == len(other_bound) and all(map(_same, bound, other_bound))


def _for_another_tenant(new: Watcher, old: Watcher) -> bool:
    """Whether the same function is now given for another tenant, as in `partial(book, tenant="globex")`."""
    tenants = [each.tenant or getattr(each.on_attempt, "keywords", {}).get("tenant") for each in (new, old)]
    return all(tenants) and tenants[0] != tenants[1] and _parts(new.on_attempt)[0] == _parts(old.on_attempt)[0]


def _parts(callback: object) -> tuple[object, list[object]]:
    """What a callback runs, and the values that are bound to it."""
    if isinstance(callback, partial):
        function, bound = _parts(callback.func)
        return function, [*bound, *callback.args, *callback.keywords, *callback.keywords.values()]
    if isinstance(callback, FunctionType):
        defaults = [*(callback.__defaults__ or ()), *(callback.__kwdefaults__ or {}).values()]
        captured = list(callback.__closure__ or ())
        if callback.__name__ == "<lambda>":  # it cannot assign to the variables, so only their values matter
            with suppress(ValueError):  # a variable with no value yet
                captured = [cell.cell_contents for cell in captured]
        # Functions under one decorator share their code, but not their name.
        return (callback.__code__, callback.__qualname__), [*defaults, *captured]
    return callback, []


def _same(one: object, other: object) -> bool:
    """Lists and the like are compared by identity: two empty lists are equal, but they are two places to report to."""
    return one is other or (isinstance(one, str | int | MethodType | RateCard | RateBook) and one == other)
