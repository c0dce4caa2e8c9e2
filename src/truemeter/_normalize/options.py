"""Checks what the caller says about a call, once, for `normalize` and `StreamMeter` alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, TypedDict

from truemeter._base.jsontext import parse_json
from truemeter._base.values import Json, lowered, quoted, text, to_time
from truemeter.adapter import Adapter, Layer, Serves, registry
from truemeter.adapter.reading import Stated
from truemeter.errors import InvalidInput, UnknownProvider
from truemeter.record import SCHEMA_VERSION, Convention, UsageRecord

_USUAL = {"model", "api"}
_UNCHANGING = {str, Adapter, type(None)}  # any other provider, such as a URL object, may name another the next time
_BLANK: Json = dict.fromkeys(UsageRecord.model_fields)
_BLANK |= {"schema_version": SCHEMA_VERSION, "status": "complete", "parts": (), "findings": ()}


class Options(TypedDict, total=False):
    """What every entry point takes besides the provider. `normalize` explains each."""

    via: str | Layer | None
    model: str | None
    created_at: datetime | None
    service_tier: str | None
    region: str | None
    api: str | None
    request: Mapping[str, Any] | str | bytes | None
    headers: Mapping[str, str] | None
    cache_convention: Convention | None
    reasoning_convention: Convention | None


@dataclass(frozen=True, slots=True)
class Given:
    """The caller's options, checked. The adapter is None until a layer's payload names the provider."""

    adapter: Adapter | None
    stated: Stated
    layer: Layer | None = None
    api: Serves | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    request: Mapping[str, Any] | None = field(default=None, repr=False)
    """The request's JSON or form fields."""
    formats: Sequence[Serves] = field(init=False)
    """The writer's formats in the order in which they are tried: first the one that `api` names."""
    blank: Json = field(init=False, repr=False)
    """The fields of a record that has only what the caller says. Each call fills in a copy."""

    def __post_init__(self) -> None:
        serves = self.writer.serves if self.adapter or (self.layer and self.layer.serves) else ()
        object.__setattr__(self, "formats", (self.api, *serves) if self.api else serves)
        said = self.stated
        labels = {"created_at": said.created_at, "service_tier": said.service_tier, "region": said.region}
        object.__setattr__(self, "blank", {**_BLANK, "provider": said.provider, "via": said.via, **labels})

    @property
    def writer(self) -> Adapter | Layer:
        """Whoever wrote the numbers last, and so decides the formats and the conventions."""
        if (writer := self.layer if self.layer and self.layer.serves else self.adapter) is None:
            raise UnknownProvider(f"give the provider: the payload does not name it. {registry.GENERIC}")
        return writer

    def without_model(self) -> "Given":
        return replace(self, stated=replace(self.stated, model=None))


def check_options(provider: object, options: Options) -> Given:
    """Raises `InvalidInput` for a wrong value, and `TypeError` for an option that does not exist."""
    if type(provider) in _UNCHANGING and _USUAL.issuperset(options):
        try:
            return _with_usual_options(provider, options.get("model"), options.get("api"))
        except TypeError:
            pass  # a value that cannot be hashed, which is refused below
    return _checked(provider, options)


def _checked(provider: object, options: Options) -> Given:
    adapter, url_region = (None, None) if provider is None else registry.resolve(provider)
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name in ("model", "service_tier", "region"):
        if not isinstance(value := options.get(name), str | None):
            raise InvalidInput(f"{name} must be a string, not {quoted(value)}")
    for name in ("cache_convention", "reasoning_convention"):
        if (value := options.get(name)) not in (None, "included", "additive"):
            raise InvalidInput(f"{name} must be 'included' or 'additive', not {quoted(value)}")
    layer = None if options.get("via") is None else registry.resolve_layer(options["via"])
    api = None
    if (api_name := options.get("api")) is not None:
        layer, api = _named_format(api_name, adapter, layer)
    stated = Stated(
        provider=adapter.name if adapter else "",
        via=layer.name if layer else None,
        model=text(options.get("model")),
        region=lowered(options.get("region") or url_region),
        service_tier=lowered(options.get("service_tier")),
        created_at=_checked_time(options.get("created_at")),
        cache_convention=options.get("cache_convention"),
        reasoning_convention=options.get("reasoning_convention"),
    )
    headers, request = _checked_headers(options.get("headers")), _checked_request(options.get("request"))
    return Given(adapter, stated, layer, api, headers, request)


@registry.remembered
def _with_usual_options(provider: object, model: str | None, api: str | None) -> Given:
    """Most calls give no other option, and building `Given` would be a tenth of their time."""
    return _checked(provider, {"model": model, "api": api})


def _checked_time(created_at: object) -> datetime | None:
    when = to_time(created_at)
    if created_at is not None and (when is None or (isinstance(created_at, datetime) and created_at.tzinfo is None)):
        raise InvalidInput(f"created_at must be a datetime with a time zone, not {quoted(created_at)}")
    return when


def _checked_headers(headers: Mapping[str, str] | None) -> Mapping[str, str]:
    if headers is not None and not hasattr(headers, "items"):
        raise InvalidInput(f"headers must be a mapping, not a {type(headers).__name__}")
    return {str(name).lower(): value for name, value in headers.items()} if headers else {}


def _checked_request(request: object) -> Mapping[str, Any] | None:
    if isinstance(request, str | bytes):
        request = parse_json(request)
    if request is not None and not isinstance(request, Mapping):
        raise InvalidInput(f"request must be a JSON object or a form's fields, not a {type(request).__name__}")
    return request


def _named_format(name: str, adapter: Adapter | None, layer: Layer | None) -> tuple[Layer | None, Serves]:
    """The format that `api` names, in full (`openai.chat`) or by its last word, and the layer that writes it."""
    writer = layer if layer and layer.serves else adapter
    # A gateway is called at the provider's paths, so the name may be one of the provider's formats.
    for served in (*(layer.serves if layer else ()), *(adapter.serves if adapter else ())):
        if name in (served.format.name, served.format.name.rpartition(".")[2]):
            return layer, served
    if layer is None and (namesake := registry.layers.get(str(name))) and namesake.serves:
        return namesake, namesake.serves[0]
    if writer is None:
        raise InvalidInput("api needs a provider or a via")
    formats = ", ".join(served.format.name for served in writer.serves)
    raise InvalidInput(f"{writer.name} has no api {quoted(name)}; it serves {formats}")
