"""An application's own log: responses or stored records, bare or in a line that says more about them.

This reader gets each line that no other claims.
"""

import marshal
from collections import Counter
from datetime import datetime
from hashlib import blake2s

from truemeter.adapter import (
    Json,
    Log,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    UnrecognizedPayload,
    UsageRecord,
    is_unique,
    stated_in,
    text,
    view,
)

_ABOUT_A_CALL = ("usage", "usageMetadata", "usage_metadata", "message", "response", "error")


def _is_record(value: object) -> bool:
    return type(value) is dict and "schema_version" in value and "cache_convention" in value


def _unwrapped(line: Json) -> tuple[object, str | None] | None:
    """The response or record, and the provider that its place implies. None for a line about no billed call."""
    for stored in (line, line.get("usage"), line.get("record")):
        if _is_record(stored):
            return stored, None
    if line.get("outcome") in ("rejected", "not_sent"):
        return None
    if "done" in line and "name" in line:  # one of Google's operations, whose own result is under `response`
        return line, None
    if type(line.get("response")) is dict or ("provider" in line and "response" in line and "done" not in line):
        return line["response"], None
    message = line.get("message")
    # Cohere's and Ollama's own bodies have a `message` too, with the usage beside it.
    if type(message) is dict and line.keys().isdisjoint(("usage", "done")):
        model = text(message.get("model")) or ""
        if message.get("role") in ("user", "system", "tool") or model == "<synthetic>":
            return None
        return message, "anthropic" if model.startswith("claude") and "choices" not in message else None
    return line, None


class Responses(LogReader):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._moment: object = None
        self._alike: Counter[str] = Counter()
        """How many calls with no id, at that moment, have had each content."""

    def read(self, line: Json) -> Said:
        if (unwrapped := _unwrapped(line)) is None:
            return NoCall.OTHER
        response, implied = unwrapped
        # A bare body's own keys say nothing more. OpenRouter's `provider`, for one, names its upstream.
        outer = {} if response is line else line
        given, is_stored = stated_in(outer), _is_record(response)
        if is_stored and view(response).get("model"):
            given.pop("model", None)
        if not is_stored and text(outer.get("provider")):
            given["provider"] = outer["provider"]
        try:
            usage = self.log.record(response, implied=implied, **given)
        except UnrecognizedPayload:
            # An agent's log has typed lines about other things, such as summaries.
            if type(line.get("type")) is str and line.keys().isdisjoint(_ABOUT_A_CALL):
                return NoCall.OTHER
            raise
        call = LoggedCall(lambda: usage, rank=usage.total_output_tokens or -1, tenant=line.get("tenant"))
        call.session, call.task = line.get("session_id") or line.get("session"), line.get("task_id") or line.get("task")
        call.project, call.branch = line.get("project"), line.get("branch")
        call.bill = line.get("bill") if is_stored else None
        if implied:
            call.scopes = [f"file {self.log.name}"]  # an agent's `result` line repeats these
        # A stored record's time may be that of logging, and a line's `timestamp` always is.
        has_own_time = not is_unique(usage.response_id) if is_stored else usage.created_at != given["created_at"]
        self._identify(call, usage, line if is_stored else outer, has_own_time=has_own_time)
        if call.key is None and usage.created_at:
            call.key, call.guess = self._key_of_content(line, usage.created_at), True
        return call

    def _key_of_content(self, line: Json, at: datetime) -> str:
        """For a call with no id. Equal lines in a row are separate calls. Found again later, they may be a copy."""
        if at != self._moment:
            self._moment, self._alike = at, Counter()
        content = blake2s(marshal.dumps(line, 2)).hexdigest()  # `repr` is slow on an embedding's numbers
        self._alike[content] += 1
        return f"response {content} {self._alike[content]}"

    def beside(self, line: Json) -> Json:
        response, _ = _unwrapped(line) or (line, None)
        if response is line:
            return {}
        return {key: value for key, value in line.items() if value is not response and key not in ("bill", "request")}

    def _identify(self, call: LoggedCall, usage: UsageRecord, line: Json, *, has_own_time: bool) -> None:
        if usage.response_id is None and not line.get("attempt_id"):
            return
        # An application's own `request_id` can cover several calls, so it can only tell calls apart.
        upstream = text(line.get("attempt_id") or line.get("requestId"))
        ids = usage.response_id, upstream or text(line.get("request_id")), text(line.get("custom_id"))
        created = usage.created_at.timestamp() if usage.created_at and has_own_time and not upstream else None
        call.key = f"response {usage.provider} {usage.model} {call.tenant} {ids} {created}"
        if not upstream and not is_unique(usage.response_id):
            # Local servers reuse short ids, such as `chatcmpl-12`, so even with the same input this is only a guess.
            call.key += f" {call.session} {call.task} {usage.total_input_tokens} {usage.fresh_input_tokens}"
            call.guess = True


log = LogFormat(
    "responses",
    claims=lambda _: True,
    reader=Responses,
    source="docs/logs.md",
    not_usage=frozenset({"content"}),
)
