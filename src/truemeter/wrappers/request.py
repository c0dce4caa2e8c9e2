"""What is read from a request, whichever HTTP library sends it: who charges for it, and for which model."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

from truemeter._base.jsontext import parse_json
from truemeter._base.values import text, view
from truemeter.adapter import Adapter, Layer
from truemeter.adapter.registry import at_host, billed_anywhere
from truemeter.errors import InvalidInput
from truemeter.wrappers.watchers import Provider, Watcher, listening

# Vertex names the region in the path, and AWS in the signature. The host need not, behind a private endpoint.
_REGION_IN_PATH = re.compile(r"/projects/[^/]+/locations/([a-z0-9-]+)/")
_REGION_IN_SIGNATURE = re.compile(r"AWS4-\S+ Credential=[^/]+/\d+/([a-z0-9-]+)/")
_AWS_ATTEMPT = re.compile(r"attempt=(\d+)")
_BODY_DIGESTS = ("x-amz-content-sha256", "content-digest", "digest", "content-md5", "x-content-sha256")
_FORM_MODEL = re.compile(rb'name="model"\r\n(?:[^\r\n]+\r\n){0,3}\r\n([^\r\n]{1,255})\r\n')

Target = tuple[str, int | None, str]
"""The host, the port and the path. The path has no query, and is still percent-encoded."""

_provider = lru_cache(maxsize=256)(Provider)  # finding one again is quicker than making it


class Route(NamedTuple):
    """A request that is billed, with those who want to hear of it."""

    library: str
    target: Target
    provider: Provider
    watchers: list[Watcher]


def route_of(library: str, own: Sequence[Watcher], target: Target) -> Route | None:
    """Where a POST goes. None for other traffic, of which nothing more is read."""
    if not (watchers := listening(own)):
        return None
    provider, (_, _, path) = provider_at(watchers, target), target
    # A provider may serve a format that its adapter lacks. Such a call is then an unknown cost, and is not missed.
    if provider and (billed_anywhere(path) or provider.adapter.billed(path)):
        return Route(library, target, provider, watchers)
    return None


def provider_at(watchers: Sequence[Watcher], target: Target) -> Provider | None:
    host, port, path = target
    for watcher in watchers:
        if watcher.hosts and (named := watcher.hosts.get((host, port)) or watcher.hosts.get((host, None))):
            return named
    if known := at_host(host, port):
        return _provider(*known)
    for watcher in watchers:
        if watcher.elsewhere:
            return next((each for each in watcher.elsewhere if each.adapter.billed(path)), watcher.elsewhere[0])
    return None


@lru_cache(maxsize=1024)
def about_path(adapter: Adapter, via: Layer | None, path: str) -> tuple[str | None, str | None, bool]:
    """The model and the region that a path names, and whether a stream from there must be asked for its usage."""
    named, region, served = adapter.model_in(path), _REGION_IN_PATH.search(path), adapter.billed(path)
    if via is not None and path.endswith("/chat/completions"):
        served = next((each for each in via.serves if each.include_usage), None)
    return named and unquote(named), region[1] if region else None, served is not None and served.include_usage


class Headers(Protocol):
    def get(self, name: str, /) -> Any:
        """The value under a lower-case name, or None."""


class Request(NamedTuple):
    headers: Headers
    body: bytes | None
    """None where it is not yet encoded, or is a file or an iterator, which only the HTTP library may read."""
    fields: Mapping[str, object] = {}
    """The fields of a form or of JSON that is not yet encoded."""

    @classmethod
    def of(cls, headers: Headers, body: object) -> "Request":
        if isinstance(body, str):
            return cls(headers, body.encode(errors="replace"))
        return cls(headers, bytes(body) if isinstance(body, bytes | bytearray) else None)

    def header(self, name: str) -> str:
        value: str | bytes = self.headers.get(name) or ""
        return value.decode("latin-1") if isinstance(value, bytes) else value

    def model(self) -> str | None:
        if self.body is None:
            return text(self.fields.get("model"))
        try:
            return text(view(parse_json(self.body)).get("model"))
        except InvalidInput:
            field = _FORM_MODEL.search(self.body)
            return field[1].decode(errors="replace") if field else None

    def signed_region(self) -> str | None:
        found = _REGION_IN_SIGNATURE.match(self.header("authorization"))
        return found[1] if found else None

    def is_signed(self) -> bool:
        """Whether the provider would refuse it with a changed body."""
        return self.header("authorization").startswith("AWS4-") or any(map(self.header, _BODY_DIGESTS))

    def says_retry(self) -> bool | None:
        """Whether the SDK numbers this request as a retry. None if it does not number its requests."""
        if count := self.header("x-stainless-retry-count"):  # OpenAI's, Anthropic's, Groq's and others
            return count != "0"
        if numbered := _AWS_ATTEMPT.search(self.header("amz-sdk-request")):
            return numbered[1] != "1"
        return None
