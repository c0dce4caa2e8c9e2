"""The asyncio and the sync client of `websockets`, which OpenAI's and Google's SDKs use.

Messages are taken as they arrive, and not as they are read, since a program need not read a turn that it pays for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from truemeter.life.quiet import safely
from truemeter.life.request import Target
from truemeter.wrappers import hooked
from truemeter.wrappers.hooks import Hook, Library, Versions
from truemeter.wrappers.live.conversation import Conversation, conversation_of

_DATA_OPCODES = (0, 1, 2)  # continuation, text and binary


def _address(socket: Any) -> tuple[Target, str]:
    uri = getattr(socket.protocol, "uri", None) or socket.protocol.wsuri  # its name before version 15
    return Target(uri.host, uri.port, uri.path), uri.query


def _of(socket: Any) -> Conversation | None:
    return conversation_of(socket, _address)


def _handshake(shake: Callable[..., None], _: object, socket: Any, /, *args: Any, **options: Any) -> None:
    conversation = _of(socket)  # before the reading thread can, which does not know the client's watchers
    shake(*args, **options)
    if conversation:
        conversation.use()


async def _async_handshake(shake: Callable[..., Any], _: object, socket: Any, /, *args: Any, **options: Any) -> None:
    conversation = _of(socket)
    await shake(*args, **options)
    if conversation:
        conversation.use()


def _send(method: str, send: Callable[..., Any], _: object, socket: Any, /, *args: Any, **options: Any) -> Any:
    """`method` is that of `Conversation` which suits the client."""
    if (conversation := _of(socket)) is None or socket.protocol.state.name != "OPEN":
        return send(*args, **options)
    return getattr(conversation, method)(args[0] if args else options.get("message"), partial(send, *args, **options))


def _recv(recv: Callable[..., Any], _: object, socket: Any, /, *args: Any, **options: Any) -> Any:
    if conversation := _of(socket):
        conversation.use()
    return recv(*args, **options)


def _process_event(process: Callable[[Any], None], _: object, socket: Any, frame: Any) -> None:
    with safely("read a WebSocket's message"):
        if getattr(frame, "opcode", None) in _DATA_OPCODES and (conversation := _of(socket)) and conversation.is_read:
            vars(socket).setdefault("_truemeter_frames", []).append(frame.data)
            if frame.fin:
                conversation.heard(b"".join(vars(socket).pop("_truemeter_frames")))
    process(frame)


def _closed(close: Callable[..., None], _: object, socket: Any, /, *args: Any, **options: Any) -> None:
    try:
        with safely("end a WebSocket's turns"):
            if conversation := vars(socket).get("_truemeter"):
                by_client = socket.protocol.close_sent and not socket.protocol.close_rcvd_then_sent
                conversation.closed("cancelled" if by_client else "interrupted")
    finally:
        close(*args, **options)


_ASYNC, _SYNC = "websockets.asyncio.client", "websockets.sync.client"
HOOKS = (
    Hook(_ASYNC, "ClientConnection.handshake", _async_handshake),
    Hook(_ASYNC, "ClientConnection.send", partial(_send, "asend")),
    Hook(_ASYNC, "ClientConnection.connection_lost", _closed),
    Hook(_SYNC, "ClientConnection.handshake", _handshake),
    Hook(_SYNC, "ClientConnection.send", partial(_send, "send")),
    Hook(_SYNC, "ClientConnection.close_socket", _closed),
    *(Hook(module, "ClientConnection.process_event", _process_event) for module in (_ASYNC, _SYNC)),
    *(
        Hook(module, f"ClientConnection.{name}", _recv)
        for module in (_ASYNC, _SYNC)
        for name in ("recv", "recv_streaming")
    ),
    # Where each release of the async client connects. For the sync one, see `hooked.is_in_a_hooked_function`.
    Hook(_ASYNC, "connect.open_tcp_connection", hooked.around_async, is_optional=True),
    Hook(_ASYNC, "connect.create_connection", hooked.around_async, is_optional=True),
)
LIBRARIES = (Library(HOOKS, Versions("websockets", "13.1", "18")),)
