"""Finds who charges for a request, and which format reads it.

At a provider's host, a path is billed, polled or free, and a POST to any other path is paid work that cannot be read.
At an unknown host, only a POST with the path and the body of a model API is read. All other traffic is left alone.

`may_be_paid` decides from the address alone, so that other traffic costs next to nothing. `recognise` then decides
with the request in hand.
"""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

from truemeter._base.money import amount_of
from truemeter._base.values import quoted
from truemeter.adapter import Adapter, Layer, Serves
from truemeter.adapter.registry import at_host, model_apis_at, resolve
from truemeter.errors import InvalidInput
from truemeter.life.request import DEFAULT_PORTS, Request, Target
from truemeter.pricing.makers import BIG_MAKERS, maker_of
from truemeter.unseen import Unseen

BY_MODEL = "by-model"
_REGION_IN_PATH = re.compile(r"/projects/[^/]+/locations/([a-z0-9-]+)/")


class Provider(NamedTuple):
    """Who charges at a host."""

    adapter: Adapter | None
    """None for a gateway in front of several makers, where each call has the list price of its model's maker."""
    region: str | None = None
    via: Layer | None = None
    only_models: bool = False
    """The host may serve other things too, so a path that no format bills is not taken for paid work."""


Hosts = Mapping[tuple[str, int | None], Provider]
"""By host and port. A port of None stands for any."""
Costs = Mapping[str, Decimal]
"""What each piece of unreadable work costs, by the start of its `where`."""


class Endpoint(NamedTuple):
    """What is known of a request before it is sent."""

    kind: Literal["billed", "poll", "unreadable"]
    target: Target
    provider: Adapter | None
    """Who charges. None where nobody has said, and the model has no known maker."""
    reader: Adapter | None = None
    """Whose conventions read the response: the provider, or a compatible server for a format that it lacks."""
    served: Serves | None = None
    model: str | None = None
    """The model, where the request's own `model` is not the one to use."""
    region: str | None = None
    via: Layer | None = None
    job: str | None = None
    """The job that the path names, since the body may not."""
    is_named: bool = True
    """False at an unknown host. `provider` is then only the model's maker, whose list price a budget counts."""
    by_model: bool = False
    stated_cost: Decimal | None = None
    unseen: Unseen | None = None
    """Why unreadable work cannot be read, where that is not for want of a format."""

    @property
    def provider_name(self) -> str:
        """The `provider` of the request's record. Where nobody is known to charge, it is whose format was read."""
        adapter = (self.is_named and self.provider) or self.reader
        return adapter.name if adapter else "unknown"

    @property
    def where(self) -> str:
        return self.target.where


class _Path(NamedTuple):
    billed: Serves | None
    polled: Serves | None
    is_free: bool
    model: str | None
    region: str | None
    job: str | None


@lru_cache(maxsize=1024)
def _sorted(adapter: Adapter, path: str) -> _Path:
    model, job, region = adapter.model_in(path), adapter.job_in(path), _REGION_IN_PATH.search(path)
    kinds = adapter.billed(path), adapter.polled(path), adapter.is_free(path)
    return _Path(*kinds, model and unquote(model), region[1] if region else None, job and unquote(job))


def provider_named(name: object, via: Layer | None = None) -> Provider:
    """The provider with this name or base URL. Raises `UnknownProvider` where there is none."""
    if isinstance(name, str) and name.strip().lower() == BY_MODEL:
        return Provider(None, via=via)
    return Provider(*resolve(name), via)


def provider_at(target: Target, *named: Hosts) -> Provider | None:
    """The provider that one of `named` gives for a host, or else the one that an adapter knows there."""
    host, port, _ = target
    for hosts in named:
        if hosts and (provider := hosts.get((host, port)) or hosts.get((host, None))):
            break
    else:
        if (known := at_host(host, port)) is None:
            return None
        provider, upstream = Provider(*known), known[0].upstream
        if upstream and upstream(host, target.path) is None:
            return None  # a gateway for any API at all, which says no more than an unknown host does
    return behind(provider, target)


def behind(provider: Provider, target: Target) -> Provider:
    """The provider itself, or for a gateway that only forwards, the one that it forwards this request to."""
    upstream = provider.adapter and provider.adapter.upstream
    name = upstream(target.host, target.path) if upstream else None
    return provider_named(name, provider.via) if name else provider


def may_be_paid(provider: Provider | None, method: str, path: str) -> bool:
    """Whether `recognise` needs to see this request. `provider` is None at an unknown host."""
    if provider is None:
        return method == "POST" and bool(model_apis_at(path))
    if provider.adapter is None:  # such a gateway passes on its makers' free paths too
        return method == "POST" and (
            bool(model_apis_at(path)) or not any(_is_free_at(each, path) for each in BIG_MAKERS)
        )
    known = _sorted(provider.adapter, path)
    return known.polled is not None or (method == "POST" and not known.is_free)


def _is_free_at(provider: str, path: str) -> bool:
    return _sorted(resolve(provider).adapter, path).is_free


def recognise(provider: Provider | None, method: str, target: Target, request: Request) -> Endpoint | None:
    """The endpoint of a request, or None if the request costs nothing and tells nothing."""
    if provider is None or provider.adapter is None:
        return _by_model(provider, target, request) if method == "POST" else None
    adapter, known = provider.adapter, _sorted(provider.adapter, target.path)
    region = provider.region or known.region or request.signed_region()
    if method == "POST" and known.billed:
        return Endpoint("billed", target, adapter, adapter, known.billed, known.model, region, provider.via, known.job)
    if known.polled:
        return Endpoint("poll", target, adapter, adapter, known.polled, known.model, region, provider.via, known.job)
    if method != "POST" or known.is_free:
        return None
    if compatible := _compatible(target, request):
        return compatible._replace(provider=adapter, region=region, via=provider.via)
    return None if provider.only_models else Endpoint("unreadable", target, adapter)


def _compatible(target: Target, request: Request) -> Endpoint | None:
    """The endpoint of a request that has the path and the body of a model API, whoever serves it."""
    for reader, served in model_apis_at(target.path):
        if all(not request.fields.keys().isdisjoint(keys.split("|")) for keys in served.format.request_keys):
            known = _sorted(reader, target.path)
            return Endpoint("billed", target, None, reader, served, known.model, known.region)
    return None


def _by_model(gateway: Provider | None, target: Target, request: Request) -> Endpoint | None:
    """A request to a gateway in front of several makers, or with no `gateway`, to an unknown host."""
    found = _compatible(target, request)
    if found is None and gateway is None:
        return None
    maker = maker_of((found and found.model) or request.model or "")
    adapter = resolve(maker.provider).adapter if maker else None
    if gateway is None:
        return found and found._replace(provider=adapter, model=maker.model if maker else found.model, is_named=False)
    # In another maker's format, the counts were written by the gateway, and so are read as any compatible server's.
    is_own = adapter and (
        not found or not found.reader or found.reader.name.removesuffix("-compatible") == adapter.name
    )
    if adapter and is_own and (served := _sorted(adapter, target.path).billed):
        found = Endpoint("billed", target, adapter, adapter, served)
    if found:
        model = maker.model if maker else found.model
        return found._replace(provider=adapter, model=model, via=gateway.via, by_model=True)
    is_paid = not gateway.only_models and not any(_is_free_at(each, target.path) for each in BIG_MAKERS)
    return Endpoint("unreadable", target, adapter) if is_paid else None


def at_stated_cost(endpoint: Endpoint | None, method: str, target: Target, *stated: Costs) -> Endpoint | None:
    """The endpoint with the cost that the user gave for it, unless a provider is known and a format reads it."""
    if not any(stated) or method != "POST" or (endpoint and endpoint.served and endpoint.is_named):
        return endpoint
    if (cost := stated_cost(target.address + target.path, *stated)) is None:
        return endpoint
    return Endpoint("unreadable", target, endpoint.provider if endpoint else None, stated_cost=cost)


def stated_cost(where: str, *stated: Costs) -> Decimal | None:
    """The cost that the user gave for work at this place. The longest key that it starts with counts."""
    for costs in stated:
        if keys := [key for key in costs if where.startswith(key)]:
            return costs[max(keys, key=len)]
    return None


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
    return {address(host): provider_named(provider) for host, provider in (hosts or {}).items()}


def read_costs(costs: Mapping[str, object] | None) -> Costs:
    if not isinstance(costs, Mapping | None):
        raise InvalidInput('costs maps a place to what each request there costs, such as {"api.example/v1/ask": "0.1"}')
    return {str(where).split("://")[-1]: amount_of("costs", cost) for where, cost in (costs or {}).items()}
