"""Takes one request through a tap, in any HTTP library.

Only the library's own errors and a budget's refusal reach the caller. If a step of ours fails, the request goes on
as if it were not watched, and its cost is unknown.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from truemeter.errors import BudgetExceeded
from truemeter.life.quiet import safely
from truemeter.life.request import Request, Target
from truemeter.wrappers import hooked
from truemeter.wrappers import tap as taps
from truemeter.wrappers.tap import Route, Tap
from truemeter.wrappers.watchers import Watcher, listening


class Sending:
    """One request in one library. `send` and `read` are the library's work, and may be async. The rest is ours."""

    library: str
    may_change = True
    """False where another body could not be sent, or part of the response could not be hidden."""

    def where(self) -> tuple[str, Target] | None:
        """The HTTP method and the target. None for a URL that the library will refuse."""
        raise NotImplementedError

    def request(self) -> Request:
        raise NotImplementedError

    def send(self) -> Any:
        """Send the caller's own request."""
        raise NotImplementedError

    def with_body(self, body: bytes) -> Callable[[], Any]:
        """A `send` with another body. The caller's request is never changed, since it may be sent again."""
        raise NotImplementedError

    def status(self, response: Any) -> int:
        return int(response.status_code)

    def read(self, response: Any) -> Any:
        """The whole body of an error."""
        return response.content

    def put_back(self, response: Any, content: bytes) -> None:
        """Let the caller read a body that `read` has taken."""

    def follow(self, response: Any, tap: Tap) -> bool:
        """Show the tap the response's head, and put it on the body. Returns False if there is no more to wait for."""
        raise NotImplementedError

    def refuse(self, refusal: BudgetExceeded) -> Any:
        raise refusal


class OfRequestObject(Sending):
    """For a hooked method whose first argument, named `request`, is the library's request. Others are passed on."""

    is_async = False

    @classmethod
    def around(
        cls, method: Callable[..., Any], own: Sequence[Watcher], _: object, /, *args: Any, **options: Any
    ) -> Any:
        """The hook to put on that method."""
        sending = cls(method, args, options)
        if not cls.is_async:
            return send(sending, own)
        found = route(sending, own)
        return hooked.acall(sending.send) if found is None else async_send(sending, found)

    def __init__(self, method: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._method, self._args, self._options = method, args, options
        self.original: Any = args[0] if args else options.get("request")

    def send(self) -> Any:
        return self._method(*self._args, **self._options)

    def sender_of(self, changed: Any) -> Callable[[], Any]:
        others = {name: value for name, value in self._options.items() if name != "request"}
        return partial(self._method, changed, *self._args[1:], **others)


def route(sending: Sending, own: Sequence[Watcher]) -> Route | None:
    """None for a request that needs no tap. While nobody listens, nothing of it is read."""
    if not (watchers := listening(own)):
        return None
    try:
        where = sending.where()
    except Exception as error:  # noqa: BLE001 - logged and reported
        taps.lost(Route(sending.library, Target(sending.library, None, ""), None, watchers), error)
        return None
    return where and taps.find(sending.library, watchers, *where)


def send(sending: Sending, own: Sequence[Watcher]) -> Any:
    found = route(sending, own)
    try:
        tap = found and taps.start(found, _request(sending), may_change=sending.may_change)
    except BudgetExceeded as refusal:
        return sending.refuse(refusal)
    if tap is None:
        with hooked.Connecting():
            return sending.send()
    with tap, hooked.Connecting():
        response = _sender(sending, tap)()
        if _wants_error(sending, response, tap) and _objects(sending, response, sending.read(response), tap):
            response = sending.send()
    if (ended := _follow(sending, response, tap)) is not None:
        tap.finish(ended)
    return response


async def async_send(sending: Sending, found: Route) -> Any:
    try:
        tap = await taps.astart(found, _request(sending), may_change=sending.may_change)
    except BudgetExceeded as refusal:
        return sending.refuse(refusal)
    if tap is None:
        return await hooked.awaited(sending.send())
    async with tap:
        try:
            response = await hooked.awaited(_sender(sending, tap)())
        except Exception as error:
            with safely("read an error's status"):
                tap.flight.head_in(error)
            raise
        if _wants_error(sending, response, tap) and _objects(sending, response, await sending.read(response), tap):
            response = await hooked.awaited(sending.send())
    if (ended := _follow(sending, response, tap)) is not None:
        await tap.afinish(ended)
    return response


def _request(sending: Sending) -> Request:
    """A request that cannot be read is still held to the budget, and its response is still metered."""
    with safely(f"read a request of {sending.library}"):
        return sending.request()
    return Request({}, None)


def _sender(sending: Sending, tap: Tap) -> Callable[[], Any]:
    if tap.flight.body is not None:
        with safely("ask a stream for its usage"):
            return sending.with_body(tap.flight.body)
    return sending.send


def _wants_error(sending: Sending, response: Any, tap: Tap) -> bool:
    with safely("read a response's status"):
        return tap.flight.may_object(sending.status(response))
    return False


def _objects(sending: Sending, response: Any, content: bytes, tap: Tap) -> bool:
    with safely("hand back an error's body"):
        sending.put_back(response, content)
    return tap.objects(sending.status(response), content)


def _follow(sending: Sending, response: Any, tap: Tap) -> Any:
    """How the attempt has ended, or None if its body is still to come."""
    with safely(f"follow a response of {sending.library}"):
        return None if sending.follow(response, tap) else "completed"
    return "interrupted"
