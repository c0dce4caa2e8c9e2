"""`http.client`, which urllib and urllib3 send through. It shows the method and path, so free requests pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

from truemeter.life import recognise
from truemeter.life.hops import past_hops
from truemeter.life.request import Request, Target
from truemeter.wrappers import hooked
from truemeter.wrappers.hooks import Hook, Library
from truemeter.wrappers.http.urllib3 import target_of
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.unread import work
from truemeter.wrappers.watchers import listening, provider_at

_WHY = "it was sent with urllib, urllib3 or http.client, which truemeter does not read"


def _putrequest(put: Callable[..., None], _: object, connection: Any, /, *args: Any, **options: Any) -> None:
    vars(connection).pop("_truemeter", None)
    if not hooked.is_connecting() and listening() and (tap := work.admitted(partial(_tap, connection, args, options))):
        connection._truemeter = tap
    return put(*args, **options)


def _endheaders(send: Callable[..., None], _: object, connection: Any, /, *args: Any, **options: Any) -> None:
    """This is where the request is sent. It raises if the server cannot be reached."""
    tap = vars(connection).pop("_truemeter", None)
    send(*args, **options)
    if tap:
        tap.finish("completed")


def _tap(connection: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Tap | None:
    given = dict(zip(("method", "url"), args, strict=False)) | options
    if given.get("method") != "POST":
        return None
    target, watchers = past_hops(_target(connection, given["url"])), listening()
    if target is None or (provider := provider_at(watchers, target)) is None:
        return None
    endpoint = recognise.recognise(provider, "POST", target, Request({}, None))
    if endpoint is None or endpoint.kind == "poll":
        return None
    return work.tap_for(watchers, target, provider, _WHY, work.USE_A_HOOKED_LIBRARY)


def _target(connection: Any, url: str) -> Target:
    """Through a proxy, the server is named in the URL, or else is the end of the tunnel, which has no public name."""
    if url.startswith(("http://", "https://")):
        return target_of(url)
    is_tunnel = connection._tunnel_host is not None
    host, port = (connection._tunnel_host, connection._tunnel_port) if is_tunnel else (connection.host, connection.port)
    return Target(host.lower().strip("[]").removesuffix("."), port, url.partition("?")[0])


HOOKS = (
    Hook("http.client", "HTTPConnection.putrequest", _putrequest),
    Hook("http.client", "HTTPConnection.endheaders", _endheaders),
    # Their requests are judged above, so their connections are not judged again.
    Hook("http.client", "HTTPConnection.connect", hooked.around),
    Hook("http.client", "HTTPSConnection.connect", hooked.around, is_optional=True),
    Hook("urllib3.connection", "HTTPConnection.connect", hooked.around),
    Hook("urllib3.connection", "HTTPSConnection.connect", hooked.around, is_optional=True),
    Hook("httplib2", "HTTPConnectionWithTimeout.connect", hooked.around),
    Hook("httplib2", "HTTPSConnectionWithTimeout.connect", hooked.around),
)
LIBRARIES = (Library(HOOKS),)
