"""Gives a socket the watchers of the SDK client that opens it. `watch` keeps those on the client's HTTP client."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from truemeter.wrappers.hooks import Hook, Library
from truemeter.wrappers.http.httpx import watchers_of
from truemeter.wrappers.live.conversation import opening_for
from truemeter.wrappers.watchers import Watcher

_OPENAI = {
    "realtime.realtime": "Realtime",
    "realtime.translations.translations": "Translations",
    "responses.responses": "Responses",
    "live.live": "Live",
    "live.forks": "Forks",
    "live.sideband": "Sideband",
    "beta.realtime.realtime": "Realtime",
    "beta.responses.responses": "Responses",
}
"""By module under `openai.resources`, how the names of its connection managers start."""


def _of_manager(manager: object) -> Sequence[Watcher]:
    client = next((value for name, value in vars(manager).items() if name.endswith("__client")), None)
    return watchers_of(getattr(client, "_client", None))


def _openai(connect: Callable[..., Any], _: object, manager: object, /, *args: Any, **options: Any) -> Any:
    with opening_for(_of_manager(manager)):
        return connect(*args, **options)


async def _async_openai(connect: Callable[..., Any], _: object, manager: object, /, *args: Any, **options: Any) -> Any:
    with opening_for(_of_manager(manager)):
        return await connect(*args, **options)


def _google(connect: Callable[..., Any], _: object, live: Any, /, *args: Any, **options: Any) -> Any:
    watchers = watchers_of(getattr(getattr(live, "_api_client", None), "_httpx_client", None))
    return _entered(connect(*args, **options), watchers) if watchers else connect(*args, **options)


@asynccontextmanager
async def _entered(connecting: Any, watchers: Sequence[Watcher]) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        with opening_for(watchers):
            session = await stack.enter_async_context(connecting)
        yield session


# Releases that can reconnect do so in `_connect_ws`. Earlier ones connect as the manager is entered.
HOOKS = (
    *(
        Hook(f"openai.resources.{module}", f"{prefix}{name}ConnectionManager.{method}", around, is_optional=True)
        for module, name in _OPENAI.items()
        for prefix, enter, around in (("", "__enter__", _openai), ("Async", "__aenter__", _async_openai))
        for method in ("_connect_ws", enter, "enter")
    ),
    Hook("google.genai.live", "AsyncLive.connect", _google),
    Hook("google.genai.live_music", "AsyncLiveMusic.connect", _google),
)
LIBRARIES = (Library(HOOKS),)
