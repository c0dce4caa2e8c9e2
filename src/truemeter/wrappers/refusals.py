"""Gets `BudgetExceeded` past an SDK, which would take it for a connection error and try again."""

import sys
from collections.abc import Callable, Iterator
from copy import copy
from functools import cache, partial
from typing import Any, NoReturn

from truemeter.errors import BudgetExceeded, TruemeterError
from truemeter.life.quiet import safely
from truemeter.wrappers.hooks import Hook, Library


def through_sdk(refusal: BudgetExceeded, request: Any, httpx: Any) -> Any:
    """Raise the refusal, or return a response that makes the SDK that sent this httpx request raise it."""
    if "x-stainless-lang" not in request.headers:
        raise refusal

    def refuse(_: object) -> NoReturn:
        raise refusal

    # The SDKs that Stainless generates use one of these two on an error response, outside their catch-all.
    kind = type("Refused", (httpx.Response,), {"raise_for_status": refuse, "text": property(refuse)})
    body = {"error": {"type": "budget_exceeded", "message": str(refusal)}}
    return kind(402, headers={"x-should-retry": "false"}, json=body, request=request)


@cache
def _also_a(base: type[BaseException]) -> type[BudgetExceeded]:
    """A `BudgetExceeded` that is also another error. It pickles as a plain one, since no module has this class."""
    members = {
        "__module__": BudgetExceeded.__module__,
        "__str__": lambda self: self._text,
        "__reduce__": lambda self: (BudgetExceeded, (self._text,), vars(self)),
    }
    return type("BudgetExceeded", (BudgetExceeded, base), members)


def behind(error: BaseException, groups: tuple[BaseException, ...] = ()) -> BudgetExceeded | None:
    """The refusal that `error` was raised in place of, or `error` itself if it is a refusal.

    Code that catches `BudgetExceeded` by name has dealt with it, so whatever that code raises is another error.
    `groups` are those being searched already: a member that is raised again has its own group as its context.
    """
    for link in chain_of(error):
        if link in groups or (link is not error and _caught_by_name(link)):
            break
        if isinstance(link, BudgetExceeded):
            return link if link.scope is None else None  # a refusal with a scope is a ledger's
        if isinstance(link, BaseExceptionGroup):
            refusals = [behind(each, (*groups, link)) for each in link.exceptions]
            return refusals[0] if all(refusals) else None
    return None


def unwrapped(error: Exception) -> BudgetExceeded | None:
    """What a tally raises in place of an error that hides a refusal. None if the error is to go on as it is.

    A framework's `except Exception` looks just like the application's. So the result is a `BudgetExceeded` and also of
    the error's own class, with both messages, and a handler for either still catches it.
    """
    if isinstance(error, BudgetExceeded) or (refusal := behind(error)) is None:
        return None
    if isinstance(error, ExceptionGroup):
        return copy(refusal)
    try:
        own_class: type = type(error)
        kind = _also_a(own_class)
        both = kind.__new__(kind)
        both.args, said = error.args, str(error)
    except (TypeError, AttributeError):  # the class allows no subclass, or is frozen
        return None
    text = said if str(refusal) in said else ": ".join(filter(None, (said, str(refusal))))
    vars(both).update(vars(refusal) | vars(error), _text=text)
    return both


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that it was raised from, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _caught_by_name(error: BaseException) -> bool:
    caught = error.__traceback__  # a traceback starts at the frame that caught the error
    names = caught.tb_frame.f_code.co_names if caught else ()
    return BudgetExceeded.__name__ in names or TruemeterError.__name__ in names


def _instead_of_wrapping(
    catcher: str, init: Callable[..., None], _: object, __: object, /, *args: Any, **options: Any
) -> None:
    """Stands in for an error's `__init__`. If `catcher` makes the error to wrap a refusal, raise the refusal itself."""
    refusal = None
    with safely("look for a refusal behind an error"):
        found = (handled := sys.exception()) and behind(handled)
        if found and found.__traceback__:
            module = str(found.__traceback__.tb_frame.f_globals.get("__name__"))
            refusal = found if module.partition(".")[0] == catcher else None
    if refusal:
        raise refusal
    init(*args, **options)


# LiteLLM and aiobotocore turn whatever they catch into one of these errors, and then retry.
_LITELLM = ("APIError", "APIConnectionError", "InternalServerError", "ServiceUnavailableError", "BadRequestError")
HOOKS = (
    *(Hook("litellm.exceptions", f"{kind}.__init__", partial(_instead_of_wrapping, "litellm")) for kind in _LITELLM),
    Hook("botocore.exceptions", "HTTPClientError.__init__", partial(_instead_of_wrapping, "aiobotocore")),
)
LIBRARIES = (Library(HOOKS),)
