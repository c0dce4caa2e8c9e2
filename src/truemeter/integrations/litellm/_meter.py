"""LiteLLM's hooks. An attempt is reserved in the hook before its deployment is called, or on a pass-through route, in
the request's own hook. It is closed by the first of these that happens:

    a whole response, or an error      the deployment's own hooks
    a stream's end, or a cache hit     the success event
    a stream that breaks               the request's failure hook, or its next attempt
    none of those                      its cancellation, or the collection of LiteLLM's logging object
"""

import asyncio
import weakref
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import Any, final

import anyio
import litellm  # type: ignore[import-not-found, unused-ignore]
from litellm.integrations.custom_logger import CustomLogger  # type: ignore[import-not-found, unused-ignore]

from truemeter._base.money import digits
from truemeter._base.values import Json, view
from truemeter.attempt import Attempt
from truemeter.errors import BudgetExceeded, NoRates
from truemeter.integrations._relay import Relay
from truemeter.integrations._ticket import Gateway
from truemeter.integrations.litellm import _call_types as call_types
from truemeter.integrations.litellm._call_types import PASS_THROUGH, PASS_TO_DEPLOYMENT
from truemeter.integrations.litellm._deployment import Deployment, request_of
from truemeter.integrations.litellm._pass_through import Route
from truemeter.integrations.litellm._prices import Prices, list_prices, prices_at
from truemeter.integrations.litellm._task import (
    Task,
    noting_the_end,
    open_ticket,
    own_ticket,
    task_for,
    this_task,
    this_ticket,
    watch_streams,
)
from truemeter.integrations.litellm._ticket import CallTicket
from truemeter.ledger import Ledger, LedgerUnavailable
from truemeter.life.admission import Cap, CapKind
from truemeter.life.flight import Labels
from truemeter.life.quiet import warn_once
from truemeter.life.recognise import Endpoint, Provider, recognise
from truemeter.life.request import Request
from truemeter.pricing import RateBook, RateCard


@final  # LiteLLM finds some hooks only in a callback's own class
class Meter(CustomLogger):  # type: ignore[misc, unused-ignore]
    """Reserves and books every call of LiteLLM's proxy.

    Args:
        ledger: Gets each attempt, and holds the budgets of `org:ID`, `team:ID`, `user:ID`, `key:HASH`, `end_user:ID`.
        cap: `hard` sends a request only if its ceiling fits. `soft` sends it while anything is left.
        wait: For how many seconds a request may wait for money that calls in flight hold.
        rates: Your own rates, as for `price`. A deployment's prices in LiteLLM's config come first.
        costs: What each piece of unreadable work costs, by the start of its place, such as `tavily/asearch`.
        on_attempt: Called with each `Attempt` as it is booked. It may be async, and must not block.
        read_on: For how many seconds to go on reading a stream after its client has left, to get its real usage.
    """

    def __init__(
        self,
        ledger: Ledger,
        *,
        cap: CapKind = "hard",
        wait: float = 60,
        rates: RateCard | RateBook | None = None,
        costs: Mapping[str, object] | None = None,
        on_attempt: Callable[[Attempt], object] | None = None,
        read_on: float = 60,
    ) -> None:
        super().__init__()
        self._gateway = Gateway(
            ledger, cap=Cap(cap, wait), rates=rates, read_on=read_on, costs=costs, on_attempt=on_attempt
        )
        watch_streams()

    # Opening an attempt.

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Json, call_type: str) -> None:
        if call_type in call_types.MCP:  # a tool can be called in the middle of a request, whose task must go on
            return
        this_task.set(task := task_for(user_api_key_dict, data))
        this_ticket.set(None)
        if call_type != PASS_THROUGH:
            return
        logging = data.get("litellm_logging_obj")  # a websocket has none
        task.passed_call, request = getattr(logging, "litellm_call_id", None), request_of(data)
        task.logging = None if logging is None else weakref.ref(logging)
        # This hook shows no method and no form. A request with JSON is taken for a POST. Others are opened later.
        route = Route(task.route, self._gateway.costs)
        endpoint = route.endpoint("POST", request)
        if endpoint and request.fields:
            await _admit(task, self._passed_ticket(task, route, endpoint, request), task.passed_call, logging)
        elif not route.is_built_in or (endpoint and endpoint.kind != "poll"):
            await self._refuse_if_used_up(task)

    async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> None:
        name, call_id = call_types.name_of(call_type, kwargs), kwargs.get("litellm_call_id")
        if name in call_types.FREE:
            return
        # The proxy's own calls, such as health checks, belong to no request. Each is a task of its own.
        if (task := this_task.get()) is None or task.own_call not in (None, call_id):
            this_task.set(task := Task(own_call=call_id))
        # To serve /v1/messages from a chat model, LiteLLM makes a chat call inside the Messages call.
        if (outer := own_ticket(kwargs)) and outer.attempt is None and (outer.call_type != name or call_type is None):
            return
        # A stream that broke reports no failure before its fallback starts.
        if (earlier := open_ticket(kwargs)) and earlier.is_stream:
            earlier.book(earlier.unanswered("interrupted"))
        if ticket := self._ticket_at_deployment(task, name, kwargs):
            ticket.is_stream = bool(kwargs.get("stream")) or name.endswith("_stream")
            await _admit(task, ticket, call_id, kwargs.get("litellm_logging_obj"))

    def log_pre_api_call(self, model: Any, messages: Any, kwargs: Json) -> None:
        task = this_task.get()
        if task and task.passed_call and task.passed_call == kwargs.get("litellm_call_id"):
            self._open_unreserved(task, kwargs)
        if ticket := this_ticket.get():
            ticket.is_sent = True

    def _ticket_at_deployment(self, task: Task, name: str, kwargs: Json) -> CallTicket | None:
        deployment, call_type = Deployment(kwargs), call_types.METERED.get(name, call_types.UNREADABLE)
        endpoint, request = deployment.endpoint(name, call_type), request_of(kwargs)
        if name == call_types.INTERACTION and endpoint.reader is not endpoint.provider:
            return None  # LiteLLM serves it with a Responses call, which is booked by itself
        if name == PASS_TO_DEPLOYMENT:
            request = request_of(view(kwargs.get("json") or kwargs.get("data")))
            target = endpoint.target._replace(path=f"/{str(kwargs.get('endpoint')).removeprefix('/')}")
            passed = recognise(Provider(endpoint.provider, endpoint.region), str(kwargs.get("method")), target, request)
            if passed is None:
                return None
            endpoint = passed._replace(model=endpoint.model)
        return self._ticket(task, endpoint, request, prices_at(deployment, call_type.mode, self._gateway.rates), name)

    def _open_unreserved(self, task: Task, kwargs: Json) -> None:
        """Open the attempt of a pass-through request that could not be reserved, now that its method and URL show."""
        if task.tickets or not (payload := kwargs.get("passthrough_logging_payload")):
            return
        route = Route(task.route, self._gateway.costs)
        endpoint, request = route.as_sent(payload)
        if endpoint:
            ticket = self._passed_ticket(task, route, endpoint, request)
            _follow(task, ticket, kwargs.get("litellm_call_id"), task.logging and task.logging())

    def _passed_ticket(self, task: Task, route: Route, endpoint: Endpoint, request: Request) -> CallTicket:
        prices = list_prices(route.named, endpoint.model or request.model, self._gateway.rates)
        return self._ticket(task, endpoint, request, prices, PASS_THROUGH)

    def _ticket(self, task: Task, endpoint: Endpoint, request: Request, prices: Prices, call_type: str) -> CallTicket:
        labels = Labels(task.id, task.tenant, "litellm")
        ticket = CallTicket(self._gateway, endpoint, request, labels, task.scopes, rates=prices.own or prices.ordinary)
        ticket.call_type, ticket.ordinary_rates = call_type, prices.ordinary
        return ticket

    async def _refuse_if_used_up(self, task: Task) -> None:
        for name in (task.tenant, *task.scopes):
            with _as_litellms_errors():
                balance = await self._gateway.ledger.aio.balance(name)
            if balance.budget is not None and balance.available is not None and balance.available <= 0:
                message = f"{name!r} has used up its budget of {digits(balance.budget)} {balance.currency}"
                raise _over_budget(message, balance.budget, balance.available)

    # Closing it.

    async def async_post_call_success_deployment_hook(self, request_data: Json, response: Any, call_type: Any) -> None:
        # This comes before the proxy puts its alias in the response, and before a guardrail can refuse the answer.
        if (ticket := _attempt_of(request_data, call_type)) is None or ticket.is_stream:
            return
        if ticket.call_type != PASS_TO_DEPLOYMENT:
            await ticket.close(ticket.answered(response))
        elif getattr(response, "is_closed", False):  # otherwise it is a stream
            await ticket.close(ticket.answered_over_http(response))

    async def async_post_call_response_headers_hook(
        self, data: Json, user_api_key_dict: Any, response: Any, *more: Any, **options: Any
    ) -> None:
        # On a pass-through route, this hook gets the provider's own response. A stream is still open.
        ticket = this_ticket.get()
        if ticket and ticket.call_type == PASS_THROUGH and not ticket.attempt and getattr(response, "is_closed", False):
            await ticket.close(ticket.answered_over_http(response))

    async def async_post_call_failure_deployment_hook(
        self, request_data: Json, exception: Exception, call_type: Any, fallback_depth: int | None = None
    ) -> None:
        if ticket := _attempt_of(request_data, call_type):
            await ticket.close(ticket.failed(exception))

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Json
    ) -> AsyncIterator[Any]:
        # The proxy closes the upstream's stream as soon as this generator ends, so the generator waits for the usage.
        relay = Relay(noting_the_end(response))
        try:
            async for chunk in relay:
                yield chunk
        except (asyncio.CancelledError, GeneratorExit):
            relay.stop_after(self._gateway.read_on)
            with anyio.CancelScope(shield=True):  # Starlette would cancel every wait once the client has left
                await asyncio.wait([relay.task])
            # LiteLLM sends no event for a stream that a guardrail has ended early.
            if (relay.task.cancelled() or relay.task.exception()) and (ticket := open_ticket(request_data)):
                ticket.abandon()
            raise

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        if (task := this_task.get()) is None:
            return
        self._open_unreserved(task, kwargs)  # a websocket is logged as sent before the request's own hook runs
        if (ticket := open_ticket(kwargs)) is None:
            return
        stream = task.streams[ticket.call_id]
        was_stopped = _client_left(kwargs) if task.is_read_to_end is None else not task.is_read_to_end
        is_cut = was_stopped and getattr(response_obj, "status", None) != "completed"
        if kwargs.get("cache_hit"):
            ended = ticket.unanswered("not_sent")
        elif is_cut or stream.is_unsure:
            ended = ticket.unanswered("cancelled" if is_cut else "interrupted")
        elif ticket.call_type not in (PASS_THROUGH, PASS_TO_DEPLOYMENT):
            ended = ticket.answered(response_obj, stream.usage)
        elif getattr(response_obj, "usage", None):
            ended = ticket.rewritten(response_obj, model=ticket.flight.endpoint.model)
        else:  # LiteLLM passed on speech, or a stream that it does not read
            ended = ticket.answered_unread()
        await ticket.close(ended)

    async def async_post_call_failure_hook(
        self, request_data: Json, original_exception: Exception, user_api_key_dict: Any, traceback_str: Any = None
    ) -> None:
        if (ticket := this_ticket.get()) and ticket.call_type == PASS_THROUGH:
            await ticket.close(ticket.failed_passing_through(original_exception))
        elif ticket := open_ticket(request_data):
            ticket.is_sent = True  # the deployment's own hook has closed every attempt that was not
            await ticket.close(ticket.failed(original_exception, had_begun=ticket.is_stream))


# A client can send `"no-log": true`. LiteLLM then skips every callback whose class lacks this prefix.
Meter.__name__ = "_PROXY_Meter"


async def _admit(task: Task, ticket: CallTicket, call_id: object, logging: object) -> None:
    with _as_litellms_errors(ticket):
        await ticket.areserve()
    _follow(task, ticket, call_id, logging)


def _follow(task: Task, ticket: CallTicket, call_id: object, logging: object) -> None:
    """Make it the task's attempt, and make sure that it is booked even if LiteLLM reports no end."""
    ticket.call_id = call_id
    task.tickets.append(ticket)
    task.streams.pop(ticket.call_id, None)
    this_ticket.set(ticket)
    if (running := asyncio.current_task()) is not None:
        running.add_done_callback(lambda ended: ticket.abandon() if ended.cancelled() else None)
    if logging is not None:
        ticket.abandon_with(logging)
    if advice := _how_to_price(ticket):
        warn_once(advice)


def _attempt_of(kwargs: Json, call_type: Any) -> CallTicket | None:
    """The open attempt that a deployment's answer or error ends. A free call inside an attempt shares its call id."""
    ticket = None if call_types.name_of(call_type, kwargs) in call_types.FREE else own_ticket(kwargs)
    return ticket if ticket and ticket.attempt is None else None


def _how_to_price(ticket: CallTicket) -> str | None:
    endpoint = ticket.flight.endpoint
    if endpoint.kind != "unreadable" or endpoint.stated_cost is not None:
        return None
    where = endpoint.where
    return f"truemeter cannot read what {where} costs. State it, or 0 if it is free: TRUEMETER_COSTS={where}=0.10"


def _client_left(kwargs: Json) -> bool:
    params = view(kwargs.get("litellm_params"))
    return any(view(params.get(name)).get("client_disconnected") for name in ("metadata", "litellm_metadata"))


@contextmanager
def _as_litellms_errors(ticket: CallTicket | None = None) -> Iterator[None]:
    model, provider = (ticket.flight.model, ticket.flight.provider) if ticket else (None, None)
    try:
        yield
    except BudgetExceeded as error:
        assert error.budget is not None and error.available is not None
        raise _over_budget(str(error), error.budget, error.available) from None
    except NoRates as error:
        advice = ticket and _how_to_price(ticket)
        message = f"this request is under a budget, and cannot be priced: {advice}" if advice else str(error)
        raise litellm.BadRequestError(message, model=model, llm_provider=provider) from None
    except LedgerUnavailable:  # its message names the database, which is not for the proxy's clients
        message = "truemeter's ledger is unavailable"
        raise litellm.ServiceUnavailableError(message, model=model, llm_provider=provider) from None


def _over_budget(message: str, cap: Decimal, left: Decimal) -> Exception:
    error: Exception = litellm.BudgetExceededError(float(cap - left), float(cap), message=message)  # it only logs these
    return error
