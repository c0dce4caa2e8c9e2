"""`Gate`: one context manager for the life of an attempt, from its reservation to its entry in the ledger."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from urllib.parse import urlsplit

from truemeter._base.jsontext import parse_json
from truemeter._base.values import quoted
from truemeter.adapter.registry import at_host
from truemeter.attempt import Attempt, new_id
from truemeter.errors import InvalidInput
from truemeter.integrations._calls import AsyncCall, Call
from truemeter.integrations._ticket import Gateway, Ticket
from truemeter.ledger import Ledger
from truemeter.life import recognise
from truemeter.life.admission import Cap, CapKind
from truemeter.life.flight import Labels
from truemeter.life.request import Request, Target
from truemeter.pricing import RateBook, RateCard
from truemeter.pricing.ceiling import Ceiling


class Gate:
    """Admits, meters and books the attempts that a gateway forwards. Make one, and share it.

    Args:
        ledger: Holds the budgets, and gets each attempt.
        cap: `hard` sends a request only if its ceiling fits. `soft` sends it while anything is left.
        wait: For how many seconds a request may wait, if only the money held for other calls keeps it out.
        rates: Your own rates, as for `price`.
        costs: What each request costs at a path that no adapter reads, as for `tally`.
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
        cap: CapKind = "hard",
        wait: float = 60,
        rates: RateCard | RateBook | None = None,
        costs: Mapping[str, Decimal | int | float | str] | None = None,
        read_on: float = 60,
        include_usage: bool | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
    ) -> None:
        self._gateway = Gateway(
            ledger, cap=Cap(cap, wait), rates=rates, read_on=read_on, costs=costs, on_attempt=on_attempt
        )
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
        method: str = "POST",
        headers: Mapping[str, str] | None = None,
    ) -> "Admission":
        """Work out one request's ceiling. Enter the result, with `with` or `async with`, to reserve it and send.

        Args:
            body: The request's JSON or multipart form, as the client sent it.
            provider: Who charges for it: a name, the upstream's base URL, or `by-model`.
            path: The upstream's path or URL. It gives the format, and can give the model and the region.
            tenant: Who pays.
            scopes: Other names whose budgets it counts against, such as a team and a key.
            task_id: Give the retries and fallbacks of one request the same id.
            application: A label for `totals`.
            model: The real model, where the request names a deployment or an alias.
            method: The request's. A GET can be a job's poll, which settles the job and reserves nothing.
            headers: The request's, by lower-case name. Some raise its ceiling, and a signed body is never changed.

        Raises:
            InvalidInput: The body is not a JSON object, or the request is one that `is_free`.
        """
        if not isinstance(body, bytes):
            raise InvalidInput("the request's body must be bytes, such as those of a JSON object")
        host, target = _provider_at(provider, path)
        request = Request(headers or {}, body)
        if (endpoint := recognise.recognise(host, method.upper(), target, request)) is None:
            name = host.adapter.name if host.adapter else recognise.BY_MODEL
            raise InvalidInput(f"{name} reports no usage at {quoted(target.path)}: forward it without the gate")
        takes_json = endpoint.kind == "billed" and endpoint.served and endpoint.served.format.request_keys
        if takes_json and not request.fields and not isinstance(parse_json(body), dict):
            raise InvalidInput("the request's body must be the bytes of a JSON object")
        ask = self._include_usage
        # A stream with no usage holds its whole ceiling, so an unknown server is asked too.
        if ask is None and host.adapter and host.adapter.name == "openai-compatible":
            ask = True
        endpoint = endpoint._replace(model=model or endpoint.model)
        labels = Labels(task_id or new_id(), tenant, application)
        return Admission(Ticket(self._gateway, endpoint, request, labels, scopes, ask=ask))

    def is_free(self, *, provider: object, path: str, method: str = "POST") -> bool:
        """Whether a request costs nothing and settles nothing, and so is to be forwarded without the gate."""
        host, target = _provider_at(provider, path)
        return not recognise.may_be_paid(host, method.upper(), target.path)


def _provider_at(provider: object, path: str) -> tuple[recognise.Provider, Target]:
    named, url = recognise.provider_named(provider), urlsplit(str(path))
    target = Target(url.hostname or "", url.port, url.path)
    if not named.region and (there := at_host(target.host, target.port)) and there.adapter is named.adapter:
        named = named._replace(region=there.region)
    return recognise.behind(named, target), target


class Admission:
    """A request whose ceiling is known. Entering it reserves money for it, and leaving it books the attempt.

    Entering raises `BudgetExceeded`, `LedgerUnavailable`, or `NoRates` for a request whose cost cannot even be guessed
    if the tenant or a scope has a budget. Nothing is held after any of those.
    """

    def __init__(self, ticket: Ticket) -> None:
        self._ticket, self._entered = ticket, False

    @property
    def ceiling(self) -> Ceiling:
        """The most that the request can cost. A hard cap reserves this."""
        return self._ticket.ceiling

    def __enter__(self) -> Call:
        self._enter_once()
        self._ticket.reserve()
        self._call = Call(self._ticket)
        return self._call

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._call._leave(error)

    async def __aenter__(self) -> AsyncCall:
        self._enter_once()
        await self._ticket.areserve()
        self._async_call = AsyncCall(self._ticket)
        return self._async_call

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self._async_call._leave(error)

    def _enter_once(self) -> None:
        if self._entered:
            raise InvalidInput("an attempt can be entered only once: call gate.attempt again for a retry")
        self._entered = True
