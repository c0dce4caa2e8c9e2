"""requests. The hook is around the adapter: below redirects and `Session.send`, where tracers work, and above mocks."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from truemeter.life.quiet import log, safely
from truemeter.life.request import Request, Target
from truemeter.wrappers.hooks import Hook, Library, Proxy, Versions, install
from truemeter.wrappers.http import sending
from truemeter.wrappers.http.urllib3 import WatchedBody, target_of
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.watchers import Watcher, listening, with_watcher

VERSIONS = Versions("requests", "2.28", "3")


class _Sending(sending.OfRequestObject):
    library = "requests"

    def where(self) -> tuple[str, Target]:
        return self.original.method, target_of(self.original.url)

    def request(self) -> Request:
        headers, body = self.original.headers, self.original.body
        if isinstance(parts := getattr(body, "fields", None), Mapping | list):  # requests-toolbelt's streamed form
            return Request(headers, None, {name: part for name, part in dict(parts).items() if isinstance(part, str)})
        return Request.of(headers, body)

    def with_body(self, body: bytes) -> Callable[[], Any]:
        changed = self.original.copy()
        changed.body, changed.headers["Content-Length"] = body, str(len(body))
        return self.sender_of(changed)

    def follow(self, response: Any, tap: Tap) -> bool:
        if tap.flight.body is not None:
            response.request = self.original
        if not tap.head(response.status_code, response.headers):
            return False
        if isinstance(getattr(response, "_content", None), bytes):  # an adapter of the user's has read it
            response._content = tap.feed(response.content) + tap.flush()
            return False
        response.raw = WatchedBody(response.raw, tap)
        return True


class _WatchedAdapter(Proxy):
    """Sessions can share an adapter, and mount one later, so a session hands out stand-ins for its adapters."""

    def __init__(self, adapter: Any, watchers: Sequence[Watcher]) -> None:
        super().__init__(adapter)
        self._self_watchers = watchers

    def send(self, *args: Any, **options: Any) -> Any:
        return _Sending.around(self.__wrapped__.send, self._self_watchers, self, *args, **options)


def _get_adapter(get: Callable[..., Any], _: object, session: Any, /, *args: Any, **options: Any) -> Any:
    adapter = get(*args, **options)
    with safely("watch an adapter of requests"):
        if listening(own := getattr(session, "_truemeter", ())):
            return _WatchedAdapter(adapter, own)
    return adapter


HOOKS = (
    Hook("requests", "Session.get_adapter", _get_adapter),
    Hook("requests.adapters", "HTTPAdapter.send", _Sending.around),  # auth can send through an adapter itself
    Hook("requests_mock", "Adapter.send", _Sending.around),  # it replaces `get_adapter`
)
LIBRARIES = (Library(HOOKS, VERSIONS),)


def watch(session: Any, watcher: Watcher) -> None:
    """The watchers are plain state, which the class's hook reads. So a copy of the session can have them too."""
    install()
    session._truemeter = _Watchers(with_watcher(getattr(session, "_truemeter", ()), watcher))
    session.__attrs__ = [*dict.fromkeys([*session.__attrs__, "_truemeter", "__attrs__"])]  # what a copy or pickle keeps


class _Watchers(tuple[Watcher, ...]):
    """A session's watchers. A copy of the session keeps them, and so does a pickle that is loaded in this process."""

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A callback is never pickled: a copy of it would report to a copy of the caller's list or ledger.
        key = vars(self).setdefault("key", uuid.uuid4().hex)
        _pickled[key] = self
        return _unpickled, (key,)


_pickled: dict[str, _Watchers] = {}


def _unpickled(key: str) -> _Watchers:
    if key not in _pickled:
        log.warning("a watched session was unpickled in another process, where it is not watched: call tm.watch again")
    return _pickled.get(key, _Watchers())
