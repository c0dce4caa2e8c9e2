"""One attempt of LiteLLM's, and how it ended, told from the response or the error that a hook gets."""

import json
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

from truemeter import findings
from truemeter._base.values import Json, view
from truemeter._normalize.build import with_findings
from truemeter._normalize.response import normalize
from truemeter._stream.meter import Options
from truemeter.attempt import Outcome
from truemeter.integrations._ticket import Ticket
from truemeter.integrations.litellm._deployment import providers_id
from truemeter.life.quiet import QuietMeter, log
from truemeter.life.request import Headers
from truemeter.life.response import Ended
from truemeter.pricing import RateBook
from truemeter.wrappers.refusals import chain_of

_JSON = {"content-type": "application/json"}
_SPILLED_OVER = "llm_provider-x-ms-is-spilled-over"


_P = ParamSpec("_P")


def _or_unknown(
    read: Callable[Concatenate["CallTicket", _P], Ended],
) -> Callable[Concatenate["CallTicket", _P], Ended]:
    """An error in a hook would keep a paid answer from its client, so an answer that cannot be read has no usage."""

    @wraps(read)
    def quietly(ticket: "CallTicket", /, *args: _P.args, **options: _P.kwargs) -> Ended:
        try:
            return read(ticket, *args, **options)
        except Exception as error:  # noqa: BLE001 - logged
            log.warning("truemeter cannot read this response of LiteLLM's, so its cost is unknown: %s", error)
            return ticket.unanswered("completed")

    return quietly


class CallTicket(Ticket):
    call_id: object = None
    """LiteLLM's id, which a request's retries and fallbacks share."""
    call_type = ""
    is_stream = False
    is_sent = False
    ordinary_rates: RateBook | None = None
    """The rates without the deployment's own card."""
    _finalizer: "weakref.finalize[[], object] | None" = None

    async def close(self, ended: Ended) -> None:
        if self._finalizer:
            self._finalizer.detach()  # it would keep the request in memory
        if (committed := self.book(ended)) is not None:
            await committed

    def abandon(self) -> None:
        if self.attempt is None:
            self.book(self.unanswered("cancelled"))

    def abandon_with(self, logging: object) -> None:
        """Once LiteLLM has let go of the call's logging object, no hook can report the call's end."""
        self._finalizer = weakref.finalize(logging, self.abandon)

    def unanswered(self, ended: BaseException | Outcome, status: int | None = None) -> Ended:
        if status is not None:
            self.flight.head(status, {})
        return self.flight.end(ended)

    @_or_unknown
    def answered(self, response: Any, sent_usage: Json | None = None) -> Ended:
        """The end of a call that LiteLLM has turned into an object. `sent_usage` is that of the stream's last chunk."""
        endpoint = self.flight.endpoint
        headers = view(view(getattr(response, "_hidden_params", None)).get("additional_headers"))
        if str(headers.get(_SPILLED_OVER)).lower() == "true":
            self._rates = self.ordinary_rates  # Azure served it outside the deployment's reserved capacity
        if isinstance(response, list):
            return self._session(response)
        if endpoint.via is None:
            body = response.model_dump(mode="json") if hasattr(response, "model_dump") else response
            is_json = isinstance(body, dict)
            return self._read(200, _JSON, json.dumps(body, default=str).encode()) if is_json else self.answered_unread()
        if sent_usage and (usage := getattr(response, "usage", None)) and hasattr(usage, "model_copy"):
            dropped = {name: value for name, value in sent_usage.items() if name not in view(usage)}
            response = response.model_copy(update={"usage": usage.model_copy(update=dropped)})
        asked = self.flight.request.only(endpoint.served.all_from_request if endpoint.served else ())
        return self.rewritten(response, model=endpoint.model, request=asked)

    @_or_unknown
    def rewritten(self, response: Any, *, model: str | None = None, request: Json | None = None) -> Ended:
        """The end of a call whose usage LiteLLM wrote."""
        endpoint = self.flight.endpoint
        if endpoint.reader is None:
            return self.unanswered("completed")
        options: Options = {"via": "litellm", "model": model, "region": endpoint.region, "request": request}
        usage = normalize(response, provider=endpoint.reader, **options)
        if usage.response_id:
            usage = usage.model_copy(update={"response_id": providers_id(usage.response_id)})
        return self.flight.completed(Ended("completed", usage, usage.response_id))

    @_or_unknown
    def answered_over_http(self, response: Any) -> Ended:
        """The end of a call whose whole HTTP response is the provider's own."""
        return self._read(response.status_code, response.headers, response.content)

    def answered_unread(self) -> Ended:
        """The end of a call whose answer holds no usage, or is not shown. Speech is still priced from its request."""
        return self._read(200, {"content-type": "audio/*"}, b"")

    def _read(self, status: int, headers: Headers, body: bytes) -> Ended:
        if self.flight.head(status, headers):
            self.flight.feed(body)
        return self.flight.end("completed")

    def _session(self, events: list[object]) -> Ended:
        endpoint = self.flight.endpoint
        if endpoint.reader is None:
            return self.unanswered("completed")
        meter = QuietMeter(endpoint.reader, model=endpoint.model, region=endpoint.region)
        for event in events:
            meter.feed(event)
        gap = findings.EARLIER_CALLS_MISSING("LiteLLM logs only some of a session's events")
        return self.flight.completed(Ended("completed", with_findings(meter.record(), gap)))

    def failed(self, error: BaseException, *, had_begun: bool = False) -> Ended:
        """LiteLLM calls a dropped connection a 500, which would pass for unbilled, so the HTTP library's error decides.

        Args:
            had_begun: The provider may have answered already, as when LiteLLM has returned a stream.
        """
        for cause in chain_of(error):
            kinds = {kind.__name__ for kind in type(cause).__mro__}
            if kinds.isdisjoint(("HTTPStatusError", "TransportError")):
                continue
            # A fallback runs while the first attempt's error is being handled, so its own errors lead back to that
            # error. Each error is marked with the attempt that it ended, so that it cannot decide a second one.
            if vars(cause).setdefault("truemeter_attempt", self.flight.id) != self.flight.id:
                break
            if "TransportError" in kinds:
                return self.unanswered(cause)
            return self.unanswered(error, vars(cause)["response"].status_code)
        if not self.is_sent:  # LiteLLM failed while it was still building the request
            return self.unanswered("not_sent")
        # A 4xx is a refusal, with two exceptions: LiteLLM gives 422 for an answer that it cannot parse, and a guardrail
        # can stop a stream with any status.
        status = getattr(error, "status_code", None)
        is_refusal = status in range(400, 499) and status != 422 and not had_begun
        return self.unanswered(error, status if is_refusal else None)

    def failed_passing_through(self, error: Exception) -> Ended:
        """Only an error with this wording has the provider's own status. A guardrail's 400 can follow a paid answer."""
        if str(getattr(error, "detail", "")).startswith("Upstream passthrough request failed"):
            return self.unanswered(error, vars(error)["status_code"])
        return self.failed(error, had_begun=True)
