"""aiohttp's WebSockets, which LiveKit's agents use. Messages arrive in C, so they are taken as they are read."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from truemeter.errors import BudgetExceeded
from truemeter.life.request import Target
from truemeter.wrappers.hooks import Hook, Library, Proxy, install_only, watch_method
from truemeter.wrappers.live.conversation import Conversation, conversation_of, opening_for
from truemeter.wrappers.watchers import Watcher


class _Messages(Proxy):
    """A socket's queue. `receive` reads it, and `close` reads and drops what is left, which may have been paid for."""

    def __init__(self, queue: Any, conversation: Conversation) -> None:
        super().__init__(queue)
        self._self_conversation = conversation

    async def read(self) -> Any:
        message = await self.__wrapped__.read()
        if message.type.name in ("TEXT", "BINARY"):
            self._self_conversation.heard(message.data)
        return message


def _address(socket: Any) -> tuple[Target, str]:
    url = socket._response.url  # which has no public name
    return Target(url.raw_host or "", url.port, url.raw_path), url.raw_query_string


def _of(socket: Any) -> Conversation | None:
    conversation = conversation_of(socket, _address)
    if conversation and conversation.is_read and type(socket._reader) is not _Messages:
        socket._reader = _Messages(socket._reader, conversation)
    return conversation


async def _connect(
    connect: Callable[..., Any], own: Sequence[Watcher], _: object, /, *args: Any, **options: Any
) -> Any:
    with opening_for(own):
        conversation = _of(socket := await connect(*args, **options))
    try:
        if conversation:
            conversation.use()
    except BudgetExceeded:
        await socket.close()
        raise
    return socket


def _send(send: Callable[..., Any], _: object, socket: Any, /, *args: Any, **options: Any) -> Any:
    if (conversation := _of(socket)) is None or socket.closed:
        return send(*args, **options)
    message = args[0] if args else options.get("data", options.get("message"))
    return conversation.asend(message, partial(send, *args, **options))


async def _receive(receive: Callable[..., Any], _: object, socket: Any, /, *args: Any, **options: Any) -> Any:
    if conversation := _of(socket):
        conversation.use()
    message = await receive(*args, **options)
    if conversation and message.type.name in ("CLOSED", "ERROR"):
        conversation.closed("interrupted")
    return message


async def _close(close: Callable[..., Any], _: object, socket: Any, /, *args: Any, **options: Any) -> Any:
    """`receive` calls this too, once it has set the code with which the server closed."""
    by_client = socket.close_code is None
    try:
        return await close(*args, **options)
    finally:
        if conversation := vars(socket).get("_truemeter"):
            conversation.closed("cancelled" if by_client else "interrupted")


HOOKS = (
    Hook("aiohttp", "ClientSession._ws_connect", _connect),
    Hook("aiohttp", "ClientWebSocketResponse.send_str", _send),
    Hook("aiohttp", "ClientWebSocketResponse.send_bytes", _send),
    Hook("aiohttp", "ClientWebSocketResponse.send_frame", _send, is_optional=True),
    Hook("aiohttp", "ClientWebSocketResponse.receive", _receive),
    Hook("aiohttp", "ClientWebSocketResponse.close", _close),
)
LIBRARIES = (Library(HOOKS),)


def watch(session: Any, watcher: Watcher) -> None:
    install_only("live")
    watch_method(session, "_ws_connect", _connect, watcher)
