"""LiteLLM's own Rust client, which sends Claude's Messages API and OCR past every Python HTTP library.

The hook is on the dispatcher that hands a call to that client. Anthropic's answers come back unchanged, and are read.
Any other call is reported at an unknown cost, since the path and the region that price it stay inside the client.
It is tried with LiteLLM 1.115 and later. A release with no such dispatcher sends everything through httpx or aiohttp.
"""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from truemeter.adapter.registry import resolve
from truemeter.errors import UnknownProvider
from truemeter.life.quiet import safely
from truemeter.life.recognise import Provider
from truemeter.life.request import Request
from truemeter.wrappers import tap as taps
from truemeter.wrappers.hooks import Hook, Library, Proxy
from truemeter.wrappers.http.urllib3 import target_of
from truemeter.wrappers.tap import Route, Tap
from truemeter.wrappers.watchers import listening, provider_at


def _run(run: Callable[..., Any], _: object, dispatch: Any, /, *args: Any, **options: Any) -> Any:
    if not listening() or (native := options.get("native")) is None:
        return run(*args, **options)

    def tapped(*given: Any) -> Any:
        found = _find(dispatch, given)
        if (tap := found and taps.start(found.route, found.request, may_change=False)) is None:
            return native(*given)
        try:
            result = native(*given)
        except BaseException as error:
            tap.finish(_ended(tap, error))
            raise
        tap.finish("completed")
        return result

    return run(*args, **options | {"native": tapped})


def _arun(run: Callable[..., Any], _: object, dispatch: Any, /, *args: Any, **options: Any) -> Any:
    if not listening() or (native := options.get("native")) is None:
        return run(*args, **options)

    async def tapped(*given: Any) -> Any:
        found = _find(dispatch, given)
        if found is None or (tap := await taps.astart(found.route, found.request, may_change=False)) is None:
            return await native(*given)
        try:
            result = await native(*given)
        except BaseException as error:
            await tap.afinish(_ended(tap, error))
            raise
        with safely("follow a response of LiteLLM"):
            if found.is_readable and _follow(result, tap):
                return result
        await tap.afinish("completed")
        return result

    return run(*args, **options | {"native": tapped})


class _Found(NamedTuple):
    route: Route
    request: Request
    is_readable: bool


def _find(dispatch: Any, given: tuple[Any, ...]) -> _Found | None:
    with safely("read a request of LiteLLM"):
        return _read(dispatch, given[1])
    return None


def _read(dispatch: Any, call: Any) -> _Found | None:
    given, named = call.resolved, dispatch.context(call).provider or ""
    if not (watchers := listening()) or given.get("mock_response"):
        return None
    # The real path stays inside the client. Its routes are named after the usual paths, such as `chat_completions`.
    base = given.get("api_base")
    target = target_of(str(base or f"//{named}"))._replace(path=f"/v1/{dispatch.route.value.replace('_', '/')}")
    provider = provider_at(watchers, target) if base else None
    if not base:
        with suppress(UnknownProvider):
            provider = Provider(*resolve(named))
    fields = {name: value for name, value in given.items() if isinstance(value, str | int | float | list | dict)}
    fields["model"] = str(given["model"]).removeprefix(f"{named}/")
    # With LiteLLM's cache switched on, an answer may be a free replay, and nothing in it says so.
    is_readable = named == "anthropic" and sys.modules["litellm"].cache is None
    return _Found(Route("litellm", target, provider, watchers), Request({}, None, fields), is_readable)


def _follow(result: Any, tap: Tap) -> bool:
    """Show the tap the result. Returns whether it is a stream, of which more is to come."""
    if hasattr(result, "completion_stream"):
        tap.head(200, {"content-type": "text/event-stream"})
        result.completion_stream = _Stream(result.completion_stream, tap)
        return True
    if isinstance(result, dict):
        tap.head(200, {"content-type": "application/json"})
        tap.feed(json.dumps(result, default=str).encode())
    return False


def _ended(tap: Tap, error: BaseException) -> Any:
    """LiteLLM reports most faults as a 500. The Rust client's own error, in the context, says what happened."""
    cause = error.__context__ or error
    if type(cause).__name__ == "RustUpstreamError" and cause.args:
        tap.head(cause.args[0], {})
    elif str(cause).startswith("could not reach the provider") or getattr(error, "status_code", None) in (400, 401):
        return "not_sent"
    return error


class _Stream(Proxy):
    def __init__(self, stream: Any, tap: Tap) -> None:
        super().__init__(stream)
        self._self_tap = tap
        tap.finish_with(self)

    def __aiter__(self) -> "_Stream":
        return self

    async def __anext__(self) -> Any:
        try:
            chunk = await anext(self.__wrapped__)
        except BaseException as error:
            await self._self_tap.afinish("completed" if isinstance(error, StopAsyncIteration) else error)
            raise
        self._self_tap.feed(chunk)
        return chunk

    async def aclose(self) -> None:
        try:
            await self.__wrapped__.aclose()
        finally:
            await self._self_tap.afinish("cancelled")


HOOKS = (
    Hook("litellm.rust_bridge.dispatch", "PublicDispatch.run", _run),
    Hook("litellm.rust_bridge.dispatch", "PublicDispatch.arun", _arun),
)
LIBRARIES = (Library(HOOKS),)
