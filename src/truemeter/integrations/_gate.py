"""`Gate`: one context manager for the life of an attempt, from its reservation to its entry in the ledger."""

from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from truemeter._base.jsontext import parse_json
from truemeter._base.values import quoted, text
from truemeter.adapter.registry import at_host, resolve
from truemeter.attempt import Attempt, new_id
from truemeter.errors import InvalidInput
from truemeter.integrations._calls import AsyncCall, Call
from truemeter.integrations._ceiling import Ceiling
from truemeter.integrations._ticket import Books, Ticket
from truemeter.ledger import Ledger
from truemeter.pricing import RateBook, RateCard
from truemeter.wrappers.include_usage import ask
from truemeter.wrappers.request import about_path


class Gate:
    """Admits, meters and books the attempts that a gateway forwards. Make one, and share it.

    Args:
        ledger: Holds the budgets, and gets each attempt.
        rates: Your own rates, as for `price`.
        read_on: For how many seconds to go on reading a response after the client has left, to get its real usage.
            With 0 the response is closed at once, and the attempt stays provisional.
        include_usage: Whether to ask chat streams for their usage. By default they are asked where the provider is
            known to need that, and on `openai-compatible`.
        on_attempt: Is also given each `Attempt`, for a log. It may be async. Its errors are logged, not raised.
    """

    def __init__(
        self,
        ledger: Ledger,
        *,
        rates: RateCard | RateBook | None = None,
        read_on: float = 60,
        include_usage: bool | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
    ) -> None:
        self._books = Books(ledger, rates, read_on, on_attempt)
        self._include_usage = include_usage

    def attempt(
        self,
        body: bytes,
        *,
        provider: object,
        path: str,
        tenant: str,
        scopes: Iterable[str] = (),
        task_id: str | None = None,
        application: str | None = None,
        model: str | None = None,
    ) -> "Admission":
        """Work out one request's ceiling. Enter the result, with `with` or `async with`, to reserve it and send.

        Args:
            body: The request's JSON, as the client sent it.
            provider: Who charges for it: a name, or the upstream's base URL.
            path: The upstream's path or URL. It gives the format, and can give the model and the region.
            tenant: Who pays.
            scopes: Other names whose budgets it counts against, such as a team and a key.
            task_id: Give the retries and fallbacks of one request the same id.
            application: A label for `totals`.
            model: The real model, where the request names a deployment or an alias.

        Raises:
            InvalidInput: The body is not a JSON object, or the provider bills nothing at this path.
        """
        (adapter, region), url = resolve(provider), urlsplit(str(path))
        path = url.path
        if (served := adapter.billed(path)) is None:
            raise InvalidInput(f"{adapter.name} reports no usage at {quoted(path)}: forward it without the gate")
        if not isinstance(body, bytes) or not isinstance(request := parse_json(body), dict):
            raise InvalidInput("the request's body must be the bytes of a JSON object")
        if url.hostname and (there := at_host(url.hostname, url.port)) and there[0] is adapter:
            region = region or there[1]
        model_in_path, region_in_path, needs_asking = about_path(adapter, None, path)
        ticket = Ticket(
            books=self._books,
            adapter=adapter,
            model=model or model_in_path or text(request.get("model")),
            region=region or region_in_path,
            task_id=task_id or new_id(),
            tenant=tenant,
            scopes=(scopes,) if isinstance(scopes, str) else tuple(scopes),
            application=application,
        )
        ticket.set_ceiling(served.format.name, request, len(body))
        # A stream with no usage holds its whole ceiling, so an unknown server is asked too.
        by_default = needs_asking or adapter.name == "openai-compatible"
        wanted = by_default if self._include_usage is None else self._include_usage
        asking = ask(body) if wanted and served.format.name in ("openai.chat", "openai.completions") else None
        return Admission(ticket, asking or body, hides_usage=asking is not None)


class Admission:
    """A request whose ceiling is known. Entering it reserves the ceiling, and leaving it books the attempt.

    Entering raises `BudgetExceeded`, `LedgerUnavailable`, or `NoRates` for a request that cannot be priced if the
    tenant or a scope has a budget. Nothing is held after any of those.
    """

    def __init__(self, ticket: Ticket, body: bytes, *, hides_usage: bool) -> None:
        self._ticket, self._body, self._hides_usage, self._entered = ticket, body, hides_usage, False

    @property
    def ceiling(self) -> Ceiling:
        """What entering will reserve."""
        return self._ticket.ceiling

    def __enter__(self) -> Call:
        self._enter_once()
        self._ticket.reserve()
        self._call = Call(self._ticket, self._body, self._hides_usage)
        return self._call

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._call._leave(error)

    async def __aenter__(self) -> AsyncCall:
        self._enter_once()
        await self._ticket.areserve()
        self._async_call = AsyncCall(self._ticket, self._body, self._hides_usage)
        return self._async_call

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self._async_call._leave(error)

    def _enter_once(self) -> None:
        if self._entered:
            raise InvalidInput("an attempt can be entered only once: call gate.attempt again for a retry")
        self._entered = True
