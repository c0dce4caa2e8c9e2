"""`Flight`: one request, from the moment that it is recognised until it is an `Attempt`.

A driver makes a flight, has it admitted, and sends `body` if that is set. It passes the response through `head` and
`feed`, and then calls `end` and `attempt`.
"""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from truemeter import findings, jobs, unseen
from truemeter._base.money import ZERO
from truemeter._base.stored import assemble
from truemeter._stream.meter import Options
from truemeter.adapter.demand import Demand, demand_of
from truemeter.attempt import UNBILLED, Attempt, Outcome, new_id
from truemeter.life import include_usage
from truemeter.life.completion import with_request
from truemeter.life.history import Chain, History, Sizes
from truemeter.life.quiet import bill_of, safely
from truemeter.life.recognise import Endpoint
from truemeter.life.request import Headers, Request
from truemeter.life.response import Ended, Response
from truemeter.limits import MAX_COUNT
from truemeter.pricing import Bill, RateBook, RateCard
from truemeter.pricing.ceiling import Ceiling, ceiling_of
from truemeter.pricing.guesses import guess
from truemeter.pricing.tops import bounded
from truemeter.record import UsageRecord

Rates = RateCard | RateBook | None
_USUAL_ANSWER_TOKENS = 1_000


class Labels(NamedTuple):
    """Whose an attempt is. With no `task_id`, it is a task of its own."""

    task_id: str | None = None
    tenant: str | None = None
    application: str | None = None


class Claim(Protocol):
    """What a budget needs to know of a request. A `Flight` has it, and so has a worker process's copy of one."""

    @property
    def id(self) -> str: ...
    @property
    def kind(self) -> object:
        """Equal for requests that are likely to cost alike for their size."""

    @property
    def sizes(self) -> Sizes: ...
    @property
    def is_named(self) -> bool: ...
    @property
    def unread_since(self) -> float | None: ...
    def ceiling(self, rates: Rates) -> Ceiling: ...
    def usual_cost(self, rates: Rates) -> Decimal: ...


class Flight:
    """
    Args:
        ask: Whether to ask a chat stream for its usage. None asks where the provider is known to need that.
        history: Gives the size of a stored response that the request continues.
        tenant: Whose earlier calls show what this one will likely cost, where a cap has many tenants.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        request: Request,
        *,
        ask: bool | None = None,
        history: History | None = None,
        tenant: str | None = None,
    ) -> None:
        self.endpoint, self.request, self._history, self._tenant = endpoint, request, history, tenant
        self.id, self.started_at = new_id(), datetime.now(UTC)
        self.body = _asking(endpoint, request, ask)
        """What to send in place of the request's own body, if the flight asks for the usage."""
        self.hider: include_usage.Hider | None = None
        """Set where the caller gets fewer bytes than the provider sent."""
        self.response = Response(endpoint, self._options())
        self.has_ended = False
        """Its driver sets this once the attempt is counted, and its hold is gone."""
        self._ceilings: dict[int, Ceiling] = {}
        self._chain: Chain | None = None

    @property
    def provider(self) -> str:
        return self.endpoint.provider_name

    @property
    def model(self) -> str | None:
        """The model that was asked for."""
        return self.endpoint.model or self.request.model

    @cached_property
    def kind(self) -> object:
        served = self.endpoint.served
        return self._tenant, self.provider, served.format.name if served else self.endpoint.where, self.model

    @cached_property
    def sizes(self) -> Sizes:
        demand = self._demand or Demand(0)
        output = (demand.output_tokens or MAX_COUNT) * demand.answers
        return Sizes(self.request.size or 0, output, int(sum(demand.units.values())) + len(demand.doubts))

    @property
    def is_named(self) -> bool:
        return self.endpoint.is_named

    @property
    def unread_since(self) -> float | None:
        return self.response.unread_since

    def _options(self) -> Options:
        endpoint = self.endpoint
        options: Options = {"model": endpoint.model}
        if endpoint.region or endpoint.via:  # `normalize` is quickest with no such option
            options |= {"region": endpoint.region, "via": endpoint.via}
        if served := endpoint.served:
            options["api"] = served.format.name
            if served.all_from_request and endpoint.kind == "billed":
                options["request"] = self.request.only(served.all_from_request)
        return options

    # Bound it.

    @cached_property
    def _demand(self) -> Demand | None:
        served, size = self.endpoint.served, self.request.size
        if served is None or (demand := demand_of(served, self.request.fields, size or 0, self.request.header)) is None:
            return None
        if size is None:
            demand.doubts.append("its body is sent as a stream, and could not be read")
        self._chain = None if demand.continues or demand.doubts else Chain()
        if demand.continues and self._history and (chain := self._history.chain(self.provider, demand.continues)):
            demand.input_tokens += chain.last_input + chain.all_output
            demand.continues, self._chain = None, None if demand.doubts else chain
        return demand

    def ceiling(self, rates: Rates) -> Ceiling:
        """The most that the request can cost. The request is read when this is first asked for."""
        if id(rates) not in self._ceilings:
            self._ceilings[id(rates)] = self._ceiling_of(self._demand, rates)
        return self._ceilings[id(rates)]

    def usual_cost(self, rates: Rates) -> Decimal:
        """The most that the request can cost if its answer is of the usual length."""
        demand = self._demand and replace(self._demand, output_tokens=_USUAL_ANSWER_TOKENS, extra_output_tokens=0)
        return min(self._ceiling_of(demand, rates).amount, self.ceiling(rates).amount)

    def _ceiling_of(self, demand: Demand | None, rates: Rates) -> Ceiling:
        endpoint = self.endpoint
        if endpoint.stated_cost is not None:
            return Ceiling(endpoint.stated_cost)
        if endpoint.reader is None:
            why = str(self._unreadable())
            return Ceiling(ZERO, doubts=(why,), unpriced=why)
        provider = endpoint.provider or endpoint.reader
        return ceiling_of(
            demand, provider=provider, model=self.model, region=endpoint.region, at=self.started_at, rates=rates
        )

    def depart(self) -> None:
        """Call this if the request had to wait. Its start picks its prices, and is when it is really sent."""
        self.started_at = datetime.now(UTC)

    # Read the response.

    def may_object(self, status: int) -> bool:
        """Whether the body of an error with this status is needed. If so, give it to `objects` before `head`."""
        return (self.body is not None and status in (400, 422)) or self.response.may_be_billed(status)

    def objects(self, status: int, error: bytes) -> bool:
        """Whether the server objects to being asked for the usage. The caller's own request is then to be sent."""
        if self.body is not None and include_usage.is_objection(error):
            self.body = None
            return True
        self.response.error_body(status, error)
        return False

    def head(self, status: int, headers: Headers) -> bool:
        """Take the response's status and headers. Returns whether its body is wanted."""
        self.response.head(status, headers)
        if self.body is not None and status < 300 and "json" not in (headers.get("content-type") or ""):
            self.hider = include_usage.Hider()
        return status < 300 and self.endpoint.reader is not None

    def head_in(self, error: BaseException | Outcome) -> None:
        """Take the head from the error of a client that is set to `raise_for_status`. Any other error has none."""
        # aiohttp gives the status 400, with a cause, to a response that it cannot parse. That one may have been billed.
        if isinstance(error, Exception) and error.__cause__ is None:
            status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
            if isinstance(status, int) and status >= 300:
                headers: Any = getattr(error, "headers", None)
                self.head(status, headers if hasattr(headers, "get") else {})

    def feed(self, chunk: bytes) -> bytes:
        """Take a decompressed chunk of the body, and return what the caller is to see. That can be nothing."""
        self.response.feed(chunk)
        return self.hider.feed(chunk) if self.hider else chunk

    def flush(self) -> bytes:
        """The rest of what the caller is to see, at the end of the body."""
        return self.hider.flush() if self.hider else b""

    def end(self, ended: BaseException | Outcome) -> Ended:
        """How the request ended, and what it used. It can also be asked for midway."""
        end = self.response.end(ended)
        # At an unknown host, a request with no model can be any service's. Its answer then settles the matter.
        if not self.is_named and end.outcome == "completed" and not self.model and self.response.is_foreign():
            return end._replace(outcome="rejected", usage=None)
        return self.completed(end)

    def completed(self, ended: Ended) -> Ended:
        """The same, with what the request knows and the response does not: the start, the model, who charges."""
        endpoint, usage = self.endpoint, ended.usage
        if usage is None:
            if ended.outcome in UNBILLED:
                return ended
            record = unseen.record_of(self._unreadable(), self.provider, self.started_at, endpoint.stated_cost)
            if endpoint.stated_cost is not None and ended.outcome != "completed":
                lost = findings.USAGE_MISSING("the request did not end well, and may not have been billed")
                record = record.model_copy(update={"status": "missing", "reported_cost": None, "findings": (lost,)})
            return ended._replace(usage=record)
        return ended._replace(usage=with_request(usage, endpoint, self.request, self.started_at))

    def _unreadable(self) -> unseen.Unseen:
        where, why = self.endpoint.where, "no adapter reads what is billed there"
        return self.endpoint.unseen or unseen.Unseen(where, why, unseen.stating_its_cost(where))

    # Bill it.

    def attempt(self, ended: Ended, labels: Labels, rates: Rates) -> Attempt:
        usage = ended.usage
        fields = {
            "schema_version": 1,
            "attempt_id": (usage and usage.findings and jobs.job_id(usage)) or self.id,
            "task_id": labels.task_id or self.id,
            "provider": usage.provider if usage else self.provider,
            "outcome": ended.outcome,
            "usage": usage,
            "started_at": (usage and usage.created_at) or self.started_at,
            "bill": usage and self._bill(usage, rates),
            "request_id": ended.request_id,
            "status_code": ended.status_code,
            "tenant": labels.tenant,
            "application": labels.application,
            "is_poll": self.endpoint.kind == "poll",
        }
        return assemble(Attempt, fields)

    def settles_a_job(self, poll: Attempt) -> bool:
        """Whether a poll is worth booking. It is not if it failed, read no job, or found its job still running."""
        codes = [finding.code for finding in poll.usage.findings] if poll.usage else []
        return poll.attempt_id != self.id and poll.outcome == "completed" and findings.STILL_RUNNING.code not in codes

    def _bill(self, usage: UsageRecord, rates: Rates) -> Bill:
        if (stated := self.endpoint.stated_cost) is not None:
            return bill_of(usage, None).model_copy(update={"high": stated})
        bill = bill_of(usage, rates)
        if self._history and self._chain is not None:
            self._history.extend_chain(self._chain, usage)
        if bill.high is None and self.endpoint.kind == "billed" and self.endpoint.is_named:
            with safely("bound a call"):  # the attempt must still be reported, with no top
                return bounded(bill, usage, self.ceiling(rates))
        return bill


def counted_at(usage: UsageRecord, bill: Bill, rates: Rates, claim: Claim | None = None) -> Decimal | None:
    """What an ended call uses up of a budget: its `high`, or else a guess. None where nothing allows a guess."""
    if bill.high is not None:
        return bill.high
    with safely("guess what a call cost"):  # the attempt must still be counted
        guesses = [guess(usage, bill, rates)]
        if claim and (usage.status != "complete" or jobs.is_open(usage) or guesses == [None]):
            ceiling = claim.ceiling(rates)
            # No stream to an unknown host is asked for its usage, so ordinary calls there would each count a ceiling.
            guesses.append(None if ceiling.unpriced else ceiling.amount if claim.is_named else claim.usual_cost(rates))
        return max((max(each, bill.low) for each in guesses if each is not None), default=None)
    return None


def _asking(endpoint: Endpoint, request: Request, ask: bool | None) -> bytes | None:
    """A request to an unknown host is never changed, and neither is a signed one."""
    served, via = endpoint.served, endpoint.via
    if ask is False or served is None or not endpoint.is_named or not request.body:
        return None
    if not endpoint.target.path.endswith("/completions") and not served.include_usage:
        return None
    is_needed = any(each.include_usage for each in via.serves) if via else served.include_usage or endpoint.by_model
    asking = include_usage.ask(request.body) if ask or is_needed else None
    return None if asking is None or request.is_signed() else asking
