"""The turns of one WebSocket, in any library. Each turn is an attempt, with a tap of its own.

The format's `Turns` sorts the events. A turn that the client asks for is admitted before the ask is sent. A turn that
the server starts, as when the user stops speaking, cannot be stopped, so the input before it is admitted instead.

A turn belongs to the blocks from which its ask or input was sent, or else to those in which the socket was last used.
"""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from truemeter._base.recent import Recent
from truemeter._base.values import Json, view
from truemeter.adapter import Ask, Step, Turns
from truemeter.adapter.registry import model_apis_at
from truemeter.attempt import Outcome
from truemeter.life import recognise
from truemeter.life.quiet import safely
from truemeter.life.request import Request, Target
from truemeter.wrappers import inside
from truemeter.wrappers import tap as taps
from truemeter.wrappers.tap import Route, Tap
from truemeter.wrappers.unread import work
from truemeter.wrappers.watchers import Watcher, listening, provider_at

_client_watchers: ContextVar[Sequence[Watcher]] = ContextVar("truemeter.client_watchers", default=())

_UNREAD = "no adapter reads what is billed on this WebSocket"


@contextmanager
def opening_for(watchers: Sequence[Watcher]) -> Iterator[None]:
    """Give a client's watchers to the socket that is opened in this block. With none, an enclosing client's stay."""
    token = _client_watchers.set(watchers or _client_watchers.get())
    try:
        yield
    finally:
        _client_watchers.reset(token)


def conversation_of(socket: Any, find: Callable[[Any], tuple[Target, str]]) -> "Conversation | None":
    """That of a library's socket, which may be older than the hooks. `find` gives its target and its URL's query."""
    if "_truemeter" not in vars(socket):
        with safely("follow a WebSocket"):
            vars(socket).setdefault("_truemeter", Conversation(*find(socket), _client_watchers.get()))
    found: Conversation | None = vars(socket).setdefault("_truemeter", None)
    return found


class _Asking(NamedTuple):
    lane: str
    route: Route | None
    request: Request


class Conversation:
    def __init__(self, target: Target, query: str, own: Sequence[Watcher]) -> None:
        self._target, self._own = target, own
        kind = next(filter(None, (served.format.turns for _, served in model_apis_at(target.path))), None)
        self._turns: Turns | None = kind(parse_qs(query).get("model", [None])[0]) if kind else None
        self._lock = threading.RLock()  # a sync socket has a thread that reads, beside those that send
        self._asked: dict[str, deque[Tap | None]] = {}
        self._open: dict[str, Tap | None] = {}
        """A turn that nobody listens to is None."""
        self._speaker: inside.Entries = ()
        self._user = inside.entries()
        self._admitted: list[Watcher] = []
        """Those whose budgets have admitted input since the last turn ended."""
        self._told = Recent[Watcher, bool](32)
        """Those that know of this socket, where no format reads it."""
        self._is_closed = False

    @property
    def is_read(self) -> bool:
        return self._turns is not None

    def use(self) -> None:
        """Call this as the socket is opened, written or read. Raises `BudgetExceeded` where no format reads it."""
        self._user = inside.entries()
        if not (self._turns or self._is_closed) and (tap := work.admitted(self._unread)):
            for watcher in listening(self._own):
                self._told.put(watcher, True)
            tap.finish("completed")

    def _unread(self) -> Tap | None:
        watchers = listening(self._own)
        if not (new := [each for each in watchers if not self._told.get(each)]):
            return None
        provider = provider_at(watchers, self._target)
        if provider is None or not recognise.may_be_paid(provider, "POST", self._target.path):
            return None
        return work.tap_for(new, self._target, provider, _UNREAD)

    def send(self, message: object, send: Callable[[], Any]) -> Any:
        """Send a message, unless a budget stops it."""
        if ask := self._asking(message):
            self._queue(ask.lane, ask.route and taps.start(ask.route, ask.request, may_change=False))
        return send()

    async def asend(self, message: object, send: Callable[[], Any]) -> Any:
        if ask := self._asking(message):
            self._queue(ask.lane, ask.route and await taps.astart(ask.route, ask.request, may_change=False))
        return await send()

    def _asking(self, message: object) -> _Asking | None:
        """None unless the message asks for a turn. Other input is admitted here."""
        self.use()
        ask: Ask | None = None
        if self._turns and not self._is_closed:
            with safely("read a WebSocket's message"), self._lock:
                ask = self._turns.sent(_event(message))
        if ask is None:
            return None
        self._speaker = self._user
        if ask.lane is not None:
            return _Asking(ask.lane, self._route(), Request({}, None, ask.request))
        if (watchers := listening(self._own)) != self._admitted:
            if route := self._route():
                taps.check(route, Request({}, None, ask.request))
            self._admitted = watchers
        return None

    def _route(self) -> Route | None:
        return taps.find("websocket", listening(self._own), "POST", self._target)

    def _queue(self, lane: str, tap: Tap | None) -> None:
        """Queue an ask before it is sent, since the answer can come before `send` returns."""
        with self._lock:
            if tap and self._is_closed:  # while the ask waited for its budget
                tap.finish("not_sent")
                return
            self._asked.setdefault(lane, deque()).append(tap)
            if tap:
                tap.finish_with(self)

    def heard(self, message: object) -> None:
        """Take a whole message from the server. It never raises."""
        if self._turns is None:
            return
        try:
            with self._lock:
                for step in self._turns.heard(_event(message)):
                    self._take(step)
        except Exception as error:  # noqa: BLE001 - logged and reported
            with inside.within(self._speaker or self._user):
                taps.lost(Route("websocket", self._target, None, listening(self._own)), error)

    def _take(self, step: Step) -> None:
        if step.turn in self._open:
            tap = self._open[step.turn]
        elif step.lane is not None and (asks := self._asked.get(step.lane)):
            tap = asks.popleft()
            if not asks:
                del self._asked[step.lane]
            tap = tap or self._begun(step)
        else:
            tap = self._begun(step)
        if tap and step.end != "rejected":
            if step.turn not in self._open:
                tap.head(200, {})
            for event in step.events:
                tap.feed(b"data: %s\n\n" % json.dumps(event).encode())
        if step.end:
            self._open.pop(step.turn or "", None)
            self._admitted = []
            if tap:
                tap.finish(step.end)
        elif step.turn is not None:
            self._open[step.turn] = tap

    def _begun(self, step: Step) -> Tap | None:
        if step.end == "rejected":
            return None
        with inside.within(self._speaker or self._user):
            tap = (route := self._route()) and taps.begun(route, Request({}, None, step.request))
        if tap:
            tap.finish_with(self)
        return tap

    def closed(self, outcome: Outcome) -> None:
        """The socket has closed, which cuts each turn that has not ended."""
        with self._lock:
            self._is_closed = True
            cut = [*self._open.values(), *(tap for asks in self._asked.values() for tap in asks)]
            self._open.clear()
            self._asked.clear()
            for tap in filter(None, cut):
                tap.finish(outcome)


def _event(message: object) -> Json:
    """Empty for what is not a JSON object, such as raw audio."""
    if isinstance(message, memoryview):
        message = message.tobytes()
    try:
        return view(json.loads(message)) if isinstance(message, str | bytes | bytearray) else {}
    except (ValueError, RecursionError):
        return {}
