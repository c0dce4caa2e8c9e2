"""An ASGI proxy for OpenAI- and Anthropic-format traffic that meters, prices and caps each attempt.

It is an example: it trusts the `x-tenant` header, and passes the caller's key on to one upstream for each format.
"""

import json
import os
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import anyio
import httpx2
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

import truemeter as tm
from truemeter.ledger import BudgetExceeded, Ledger, LedgerUnavailable

PATHS = {"/v1/chat/completions": "openai", "/v1/responses": "openai", "/v1/messages": "anthropic"}
HOP_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "content-encoding", "accept-encoding"}
OWN_HEADERS = {"x-tenant", "x-task-id", "date", "server"}
UNLIMITED_OUTPUT = 128_000  # reserved for a request that sets no limit
STORED_INPUT = 1_000_000  # and for one that brings in context that the provider keeps


class Gateway:
    def __init__(self, upstreams, ledger, log, rates=None):
        """`upstreams` maps "openai" and "anthropic" to a base URL and the provider's name."""
        self.upstreams, self.ledger, self.log, self.rates = upstreams, ledger, log, rates
        routes = [Route(path, self.forward, methods=["POST"]) for path in PATHS]
        self.app = Starlette(routes=routes, lifespan=self.lifespan)

    @asynccontextmanager
    async def lifespan(self, _):
        async with httpx2.AsyncClient(timeout=600) as self.http:
            yield

    async def forward(self, request):
        base_url, provider = self.upstreams[PATHS[request.url.path]]
        body, attempt_id = await request.body(), uuid.uuid4().hex
        names = {
            "task_id": request.headers.get("x-task-id", attempt_id),
            "tenant": request.headers.get("x-tenant", "default"),
        }
        try:
            asked = json.loads(body)
            model, ceiling = asked["model"], self.ceiling(provider, asked, len(body))
            await self.ledger.aio.reserve(attempt_id, **names, amount=ceiling, provider=provider, model=model)
        except BudgetExceeded as error:
            return refusal(402, error)
        except LedgerUnavailable:
            return refusal(503, "the ledger is unavailable")
        except (tm.TruemeterError, ValueError, KeyError, TypeError) as error:
            return refusal(400, f"this request cannot be priced: {error}")

        attempt = {"attempt_id": attempt_id, **names}
        meter = tm.StreamMeter(provider=provider, model=model, created_at=datetime.now(UTC))
        url = httpx2.URL(base_url + request.url.path, query=request.url.query.encode() or None)
        try:
            outgoing = self.http.build_request("POST", url, content=body, headers=passed(request.headers))
            upstream = await self.http.send(outgoing, stream=True)
        except httpx2.HTTPError as error:
            never_sent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            await self.book(attempt, None if never_sent else meter)
            return refusal(502, type(error).__name__)
        attempt["request_id"] = upstream.headers.get("x-request-id") or upstream.headers.get("request-id")
        return Relay(upstream, meter, lambda billed: self.book(attempt, meter if billed else None))

    def ceiling(self, provider, asked, size):
        """No token is shorter than a byte. Images by URL and hosted tools can cost more; that is still booked."""
        card = tm.rates(provider, asked["model"], cards=self.rates)
        limits = (asked.get(name) or 0 for name in ("max_tokens", "max_completion_tokens", "max_output_tokens"))
        output = (max(limits) or UNLIMITED_OUTPUT) * (asked.get("n") or 1)
        if any(asked.get(name) for name in ("previous_response_id", "conversation", "prompt")):
            size += STORED_INPUT
        tiers = {None, asked.get("service_tier")} - {"standard_only"}  # any request may be served at the ordinary one
        return max(tm.estimate(card, input_tokens=size, max_output_tokens=output, service_tier=tier) for tier in tiers)

    async def book(self, attempt, meter):
        usage = meter and meter.record()
        bill = usage and tm.price(usage, self.rates)
        stored = {name: value and value.model_dump(mode="json") for name, value in (("usage", usage), ("bill", bill))}
        self.log(json.dumps({**attempt, "outcome": usage.status if usage else "rejected", **stored}))
        if usage:
            await self.ledger.aio.settle(attempt["attempt_id"], usage, bill, request_id=attempt.get("request_id"))
        else:
            await self.ledger.aio.release(attempt["attempt_id"])


class Relay(StreamingResponse):
    """Passes each chunk on as it comes, and books the attempt however the response ends."""

    def __init__(self, upstream, meter, book):
        super().__init__(self.chunks(), upstream.status_code, passed(upstream.headers))
        self.upstream, self.meter, self.book = upstream, meter, book

    async def chunks(self):
        async for chunk in self.upstream.aiter_bytes():
            if self.upstream.is_success:
                self.meter.feed(chunk)
            yield chunk

    async def __call__(self, scope, receive, send):
        try:
            await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                await self.upstream.aclose()
                # A timeout on the way may have been billed all the same.
                await self.book(
                    self.upstream.is_success or self.upstream.status_code in (408, 502, 504, *range(520, 528))
                )


def passed(headers):
    return {name: value for name, value in headers.items() if name not in HOP_HEADERS | OWN_HEADERS}


def refusal(status, message):
    return JSONResponse({"type": "error", "error": {"type": "gateway_error", "message": str(message)}}, status)


def from_environment():
    """For `uvicorn --factory examples.gateway.app:from_environment`."""
    upstreams = {
        name: (
            os.getenv(f"{name.upper()}_UPSTREAM", f"https://api.{name}.com"),
            os.getenv(f"{name.upper()}_PROVIDER", name),
        )
        for name in ("openai", "anthropic")
    }
    rates = tm.load_rates(os.environ["RATE_CARD"]) if "RATE_CARD" in os.environ else None
    ledger = Ledger(os.getenv("TRUEMETER_LEDGER", "usage.db"))
    return Gateway(upstreams, ledger, lambda line: print(line, flush=True), rates).app
