"""grpcio, which connects in C. Each call is noticed, so a channel may be older than the tally.

A provider's own API is known by the names of its methods, at any host. Any other call counts at a provider's host.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from truemeter.adapter import Adapter
from truemeter.adapter.registry import providers
from truemeter.life.quiet import safely
from truemeter.life.recognise import Provider
from truemeter.life.request import Target
from truemeter.wrappers.hooks import Hook, Library, Versions
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.unread import work
from truemeter.wrappers.unread.connections import provider_serving
from truemeter.wrappers.watchers import listening, provider_at

_WHY = "it was called over gRPC, which truemeter does not read"
_MEND = "call the provider's HTTP API instead"
_TARGET = re.compile(r"(?:dns:(?://[^/]*/)?|ipv[46]:)?(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:/]+))(?::(?P<port>\d+))?")
# gRPC's own services, such as health checks, and Google's for polling an operation or reading a policy
_PLUMBING = ("/grpc.", "/opentelemetry.", "/google.longrunning.", "/google.iam.", "/google.cloud.location.")


def _call(call: Callable[..., Any], _: object, stub: Any, /, *args: Any, **options: Any) -> Any:
    if not listening():
        return call(*args, **options)
    # A call that fails can have been billed all the same, and most give their result later. So it counts as it starts.
    if tap := work.admitted(partial(_tap, stub)):
        tap.finish("completed")
    return call(*args, **options)


def _tap(stub: Any) -> Tap | None:
    method, watchers = stub._method.decode(), listening()
    if method.startswith(_PLUMBING):
        return None
    owner, server = _owner(method), _server(stub)
    if owner and owner.rpcs:
        if re.search(owner.rpcs.free, method):
            return None
        target = Target(*server, method) if server else Target(owner.hosts[0], None, method)
        provider: Provider | None = provider_at(watchers, target) or Provider(owner)
    elif server and (provider := provider_serving(watchers, *server)):
        target = Target(*server, method)
    else:
        return None
    return work.tap_for(watchers, target, provider, _WHY, _MEND)


@lru_cache(maxsize=1024)
def _owner(method: str) -> Adapter | None:
    return next(
        (each for each in providers.load_all().found if each.rpcs and method.startswith(each.rpcs.package)), None
    )


def _server(stub: Any) -> tuple[str, int] | None:
    """None for a Unix socket, and for an async channel that was made before the hooks were installed."""
    channel = next(iter(getattr(stub, "_references", ())), None)
    target = getattr(stub, "_target", None) or getattr(channel, "_truemeter", "")
    found = _TARGET.fullmatch(target.decode() if isinstance(target, bytes) else target)
    return ((found["ipv6"] or found["host"]).lower(), int(found["port"] or 443)) if found else None


def _async_channel(init: Callable[..., None], _: object, channel: Any, /, *args: Any, **options: Any) -> None:
    """An async channel does not keep its target."""
    init(*args, **options)
    with safely("note a gRPC channel's target"):
        channel._truemeter = args[0] if args else options["target"]


_UNARY, _STREAMS = ("UnaryUnary", "StreamUnary"), ("UnaryStream", "StreamStream")
HOOKS = (
    *(
        Hook("grpc._channel", f"_{kind}MultiCallable.{method}", _call)
        for kind in _UNARY
        for method in ("__call__", "with_call", "future")
    ),
    *(
        Hook("grpc._channel", f"_{kind}MultiCallable.__call__", _call)
        for kind in (*_STREAMS, "SingleThreadedUnaryStream")
    ),
    *(Hook("grpc.aio._channel", f"{kind}MultiCallable.__call__", _call) for kind in (*_UNARY, *_STREAMS)),
    Hook("grpc.aio._channel", "Channel.__init__", _async_channel),
)
LIBRARIES = (Library(HOOKS, Versions("grpc", "1.49", "2")),)
