"""Finds a provider by its name, alias or base URL, and a layer by its name or by what it wrote."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast
from urllib.parse import urlsplit

from truemeter._base.values import Json, quoted
from truemeter.adapter.declarations import Adapter, Serves
from truemeter.adapter.fields import Meaning
from truemeter.adapter.layer import Layer
from truemeter.adapter.plugins import Plugins
from truemeter.errors import AdapterError, InvalidInput, UnknownProvider

providers = Plugins(Adapter, package="truemeter_adapters.providers", attribute="adapter", group="truemeter.adapters")
layers = Plugins(Layer, package="truemeter_adapters.layers", attribute="layer", group="truemeter.layers")

GENERIC = (
    "For a proxy, name who charges, as in provider='openai'. "
    "For another server, pass provider='openai-compatible' or provider='anthropic-compatible'"
)

_P = ParamSpec("_P")
_T = TypeVar("_T")
_forgetters: list[Callable[[], None]] = []


class Named(NamedTuple):
    """What a provider's name or address stands for."""

    adapter: Adapter
    region: str | None = None


class ModelApi(NamedTuple):
    adapter: Adapter
    served: Serves


def remembered(find: Callable[_P, _T]) -> Callable[_P, _T]:
    """Remember a function's answers until a provider or a layer is registered."""
    cached = lru_cache(maxsize=1024)(find)
    _forgetters.append(cached.cache_clear)
    return cast(Callable[_P, _T], cached)


def register(adapter: Adapter | Layer, *, replace: bool = False) -> None:
    """Add a provider or a layer for the rest of this process.

    Raises `AdapterError` if its name is taken, by a built-in one too, unless `replace` is True.
    """
    if isinstance(adapter, Adapter):
        providers.add(adapter, replace=replace)
    elif isinstance(adapter, Layer):
        layers.add(adapter, replace=replace)
    else:
        raise AdapterError(f"register takes an Adapter or a Layer, not a {type(adapter).__name__}")
    forget_lookups()


def declare(fields: Mapping[Any, Meaning], *, provider: object = None, via: object = None) -> None:
    """Teach a provider, or the layer `via`, what usage fields mean, for the rest of this process.

    `fields` maps dotted paths to meters, or to `Ignored("why")`. Raises `AdapterError` for a meter that is unknown.
    """
    known = resolve(provider).adapter if via is None else resolve_layer(via)
    serves = [dataclasses.replace(served, fields={**served.fields, **fields}) for served in known.serves]
    register(dataclasses.replace(known, serves=serves), replace=True)


def forget_lookups() -> None:
    for forget in _forgetters:
        forget()


def resolve(provider: object) -> Named:
    """The adapter for a name, an alias, a base URL or an adapter, and the region that the URL names.

    Raises `UnknownProvider` where there is none.
    """
    if type(provider) is str and (adapter := providers.loaded.get(provider)):
        return Named(adapter)
    if isinstance(provider, Adapter):
        return Named(provider)
    name = str(provider).strip().lower()
    if not re.search(r"[.:/]", name):
        adapter = providers.get(name)
        return Named(adapter) if adapter else _by_address(name, None)
    try:
        url = urlsplit(name if "//" in name else f"//{name}")
        host, port = url.hostname or "", url.port
    except ValueError:
        raise UnknownProvider(f"the provider is neither a name nor a valid URL. {GENERIC}") from None
    adapter, region = _by_address(host.removesuffix("."), port)
    in_path = re.match(adapter.path_region, url.path) if adapter.path_region else None
    return Named(adapter, in_path[1] if in_path else region)


def names() -> list[str]:
    return providers.names()


def resolve_layer(via: object) -> Layer:
    """The layer with this name. Raises `InvalidInput` where there is none."""
    layer = via if isinstance(via, Layer) else layers.get(str(via).strip().lower().replace("_", "-"))
    if layer is None:
        raise InvalidInput(f"there is no layer {quoted(via)}. The layers are {', '.join(layers.names())}")
    return layer


def layer_of_object(payload: object) -> Layer | None:
    """The layer whose live object this is. Where layers share a class, as spans do, the object's keys decide."""
    kind: type = type(payload)
    owners = _layers_of_type(kind)
    if len(owners) > 1:
        return next((each for each in owners if each.is_certain(each.unwrap(payload))), owners[-1])
    return owners[0] if owners else None


@remembered
def _layers_of_type(kind: type) -> list[Layer]:
    return [] if kind.__module__ == "builtins" else [each for each in _all_layers() if each.owns(kind)]


def layer_of_keys(payload: Json) -> Layer | None:
    """The layer that certainly wrote this plain JSON."""
    return next((layer for layer in _all_layers() if layer.is_certain(payload)), None)


@remembered
def _all_layers() -> list[Layer]:
    return layers.load_all().found


@remembered
def layer_headers(path: str) -> dict[str, Layer]:
    """The response headers which show that a layer answered at this path, such as those of LiteLLM's proxy."""
    return {
        name: layer
        for layer in _all_layers()
        for served in layer.serves
        for name in served.headers
        if any(re.search(f"(?:{end})$", path) for end in served.format.paths)
    }


@remembered
def cache_headers() -> tuple[str, ...]:
    """The response headers in which gateways that only forward report a hit in their own cache."""
    return tuple(adapter.cache_header for adapter in providers.load_all().found if adapter.cache_header)


@remembered
def at_host(host: str, port: int | None) -> Named | None:
    """The provider at a host, and the region that the host names."""
    for adapter in providers.load_all().found:
        for pattern in adapter.hosts:
            regex = re.escape(pattern.lower()).replace(r"\*", "[a-z0-9.-]+").replace(r"\{region\}", "([a-z0-9-]+)")
            if match := re.fullmatch(regex, f"{host}:{port}" if ":" in pattern else host):
                return Named(adapter, match[1] if match.groups() else adapter.host_regions.get(pattern))
    return None


@remembered
def model_apis_at(path: str) -> list[ModelApi]:
    """The formats that any server may have at this path, each with the adapter that reads it on an unknown server."""
    return [api for end, api in _model_apis() if end.search(path)]


@remembered
def _model_apis() -> list[tuple[re.Pattern[str], ModelApi]]:
    """A format is read as a compatible server's, or else as that of the provider whose own format it is."""

    def rank(api: ModelApi) -> tuple[bool, bool, int]:
        is_own = api.served.format.name.startswith(f"{api.adapter.name}.")
        return not api.adapter.name.endswith("-compatible"), not is_own, api.adapter.serves.index(api.served)

    apis = (ModelApi(adapter, each) for adapter in providers.load_all().found for each in adapter.serves)
    readers: dict[str, ModelApi] = {}
    for api in sorted((each for each in apis if each.served.format.request_keys), key=rank):
        readers.setdefault(api.served.format.name, api)
    return [(re.compile(f"(?:{end})$"), api) for api in readers.values() for end in api.served.format.paths]


@remembered
def _by_alias() -> dict[str, Adapter]:
    return {alias: adapter for adapter in reversed(providers.load_all().found) for alias in adapter.aliases}


def _by_address(host: str, port: int | None) -> Named:
    if found := at_host(host, port):
        return found
    if adapter := _by_alias().get(host):  # an alias such as `aws.bedrock` looks like a host
        return Named(adapter)
    # Only the host is quoted: the rest of a URL can hold a key.
    known = "" if "." in host or port else f" The providers are {', '.join(names())}."
    broken = "".join(f" Also, {fault}." for fault in providers.load_all().faults)
    raise UnknownProvider(f"unknown provider {quoted(host)}.{known} {GENERIC}.{broken}")
