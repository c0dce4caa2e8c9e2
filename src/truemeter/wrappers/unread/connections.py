"""A connection to a provider's host from a library that truemeter does not know.

A TLS handshake names its server, whichever proxy, resolver or event loop led there. So TLS is noticed there, at a host
that is known with port 443 or with none. Other connections are noticed as they are opened, at port 80 or at the very
port that `hosts` names. A database on another port of the same machine is thus let be.
"""

import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from truemeter._base.recent import Recent
from truemeter.errors import BudgetExceeded
from truemeter.life.quiet import safely
from truemeter.life.recognise import Provider
from truemeter.life.request import Target
from truemeter.wrappers import hooked
from truemeter.wrappers.hooks import Hook, Library
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.unread import work
from truemeter.wrappers.watchers import Watcher, listening, provider_at

_WHY = "a library that truemeter does not read opened a connection to it"
_HTTP, _HTTPS = 80, 443
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


@dataclass
class _Lookup:
    host: str
    tried: object = None
    """The address that was tried first. A client may try the others too, for what is one connection."""


_lookups: Recent[tuple[str, int], _Lookup] = Recent(1_000)
"""By address and port, the latest name that led there. A socket is given only the address."""


def provider_serving(watchers: Sequence[Watcher], host: str, port: int) -> Provider | None:
    """The provider at a host and port. An unusual port, and any of this machine's, counts only if `hosts` names it."""
    is_usual = port in (_HTTP, _HTTPS) and host not in _THIS_MACHINE
    if is_usual or any((host, port) in each.hosts for each in watchers):
        return provider_at(watchers, Target(host, port, ""))
    return None


def _tap(hosts: Iterable[object], port: int) -> Tap | None:
    watchers = listening()
    for given in hosts:
        host = (given.decode() if isinstance(given, bytes) else str(given)).lower().removesuffix(".")
        if (provider := provider_serving(watchers, host, port)) and not hooked.is_in_a_hooked_function():
            return work.tap_for(watchers, Target(host, port, ""), provider, _WHY, work.USE_A_HOOKED_LIBRARY)
    return None


def _is_watched() -> bool:
    return not hooked.is_connecting() and bool(listening())


def _getaddrinfo(look_up: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    found = look_up(*args, **options)
    if _is_watched():
        with safely("remember a host's addresses"):
            lookup = _Lookup(args[0] if args else options["host"])
            for *_kind, address in found:
                _lookups.put(address[:2], lookup)
    return found


def _connect(connect: Callable[..., Any], _: object, sock: Any, /, *args: Any, **options: Any) -> Any:
    if not _is_watched():
        return connect(*args, **options)
    tap = _admitted(partial(_tap_at, sock, *args), sock)
    try:
        failure = connect(*args, **options)  # `connect_ex` returns the number of its error
    except BlockingIOError:  # an event loop's socket, which is now connecting
        if tap:
            tap.finish("completed")
        raise
    if tap and (not failure or not sock.getblocking()):
        tap.finish("completed")
    return failure


def _tap_at(sock: Any, address: object = None) -> Tap | None:
    if sock.family not in (socket.AF_INET, socket.AF_INET6) or sock.type != socket.SOCK_STREAM:
        return None
    if not isinstance(address, tuple) or len(address) < 2 or address[1] == _HTTPS:
        return None
    host, port = address[:2]
    if (lookup := _lookups.get((host, port))) is None:
        return _tap([host], port)
    if not sock.getblocking():  # its failure is not seen, so only the first of a name's addresses stands for them all
        lookup.tried = lookup.tried or host
        if lookup.tried != host:
            return _tap([host], port)
    return _tap([lookup.host, host], port)


def _admitted(find: Callable[[], Tap | None], sock: Any) -> Tap | None:
    """A library closes its socket after an `OSError`, and a refusal is not one."""
    try:
        return work.admitted(find)
    except BudgetExceeded:
        if isinstance(sock, socket.socket):
            sock.close()
        raise


def _start_tls(position: int, wrap: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    """`position` is that of `server_hostname` among the method's arguments."""
    host = args[position] if len(args) > position else options.get("server_hostname")
    if not host or not _is_watched():
        return wrap(*args, **options)
    tap = _admitted(partial(_tap, [host], _HTTPS), args[0] if args else options.get("sock"))
    wrapped = wrap(*args, **options)
    if tap:
        tap.finish("completed")
    return wrapped


def _uvloop_connect(connect: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    """uvloop resolves names and connects in C."""
    given = dict(zip(("protocol_factory", "host", "port"), args, strict=False)) | options
    host, port = given.get("host"), str(given.get("port"))
    if not host or not port.isdecimal() or int(port) == _HTTPS or not _is_watched():
        return connect(*args, **options)
    return work.arun(partial(_tap, [host], int(port)), partial(connect, *args, **options))


HOOKS = (
    Hook("socket", "getaddrinfo", _getaddrinfo),
    Hook("socket", "socket.connect", _connect),
    Hook("socket", "socket.connect_ex", _connect),
    Hook("ssl", "SSLContext.wrap_socket", partial(_start_tls, 4)),
    Hook("ssl", "SSLContext.wrap_bio", partial(_start_tls, 3)),
    Hook("uvloop", "Loop.create_connection", _uvloop_connect),
)
LIBRARIES = (Library(HOOKS),)
