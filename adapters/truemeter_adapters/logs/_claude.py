"""What Claude Code's transcripts and its `stream-json` output have in common."""

import re
from collections.abc import Sequence
from functools import partial

from truemeter.adapter import (
    Json,
    Log,
    LoggedCall,
    UsageRecord,
    findings,
    flagged,
    is_unique,
    stated_in,
    to_count,
    view,
)

NOT_USAGE = frozenset(
    {"content", "attachment", "toolUseResult", "tool_use_result", "mcpMeta", "params", "shape", "error"}
    | {"compactMetadata", "compact_metadata", "microcompactMetadata", "context_usage", "usage_report"}
)

Counts = dict[str, int]
"""By the names in `modelUsage`, which has the totals of a session for each model."""

_IN_USAGE = {
    "inputTokens": ("input_tokens",),
    "outputTokens": ("output_tokens",),
    "cacheReadInputTokens": ("cache_read_input_tokens",),
    "cacheCreationInputTokens": ("cache_creation_input_tokens",),
    "cacheCreationEphemeral5mInputTokens": ("cache_creation", "ephemeral_5m_input_tokens"),
    "cacheCreationEphemeral1hInputTokens": ("cache_creation", "ephemeral_1h_input_tokens"),
    "webSearchRequests": ("server_tool_use", "web_search_requests"),
}
INPUTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
LIFETIMES = ("cacheCreationEphemeral5mInputTokens", "cacheCreationEphemeral1hInputTokens")
_STATED = frozenset({"model", "service_tier", "region", "via", "created_at"})
_CLOUD_OF_ID = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
_CLOUDS = {"bedrock": "bedrock", "mantle": "bedrock", "vertex": "vertex"}


def counts_in_totals(totals: Json) -> Counts:
    return {name: count for name in _IN_USAGE if (count := to_count(totals.get(name))) is not None}


def counts_in_usage(usage: Json) -> Counts:
    found = {name: (view(usage.get(path[0])) if path[1:] else usage).get(path[-1]) for name, path in _IN_USAGE.items()}
    return counts_in_totals(found)


def as_usage(counts: Json) -> Json:
    """Counts from `modelUsage`, as the API's own usage object."""
    usage: Json = {}
    for name, path in _IN_USAGE.items():
        if name in counts:
            (usage.setdefault(path[0], {}) if path[1:] else usage)[path[-1]] = counts[name]
    return usage


def bare_model(name: str) -> str:
    """Without the `[1m]` by which Claude Code asks for the long context window."""
    return re.sub(r"\[\w+\]$", "", name)


def cloud_of(model: str, totals: Json) -> str | None:
    """The cloud that served a model of `modelUsage`, as the entry says, or else as the form of the model's id shows."""
    by_form = "bedrock" if "anthropic." in model else "vertex" if "@" in model else None
    return _CLOUDS.get(str(totals.get("provider")), by_form)


def records(log: Log, message: Json, line: Json, cloud: str | None = None) -> Sequence[UsageRecord]:
    """The possible records of a message. There are two on a cloud, where the log does not say which endpoint it was."""
    # Claude Code's own lines have only a time, and a body that carries it is quicker to read than an option.
    given = {} if _STATED.isdisjoint(line) else stated_in(line)
    message = {**message, "created": line.get("timestamp")}
    cloud = _CLOUD_OF_ID.get(str(message.get("id"))[:9], cloud)
    if cloud == "bedrock" and "anthropic." in (requested := str(line.get("requestedModel"))):
        given["model"] = bare_model(requested)
    implied = "anthropic" if "claude" in str(message.get("model") or "claude") else "anthropic-compatible"
    record = log.record(message, named=cloud or line.get("provider"), implied=implied, **given)
    if is_open(message) and record.status == "complete":
        said = "no line of this call has a stop reason, so its output count is a placeholder"
        record = flagged(record, findings.PLACEHOLDER_USAGE(said), status="partial")
    return log.in_any_region(record) if record.provider in _CLOUDS else [record]


def summed(log: Log, model: str | None, totals: Json, line: Json) -> Sequence[UsageRecord]:
    """The possible records of an entry of `modelUsage`."""
    message = {"type": "message", "model": model and bare_model(model), "usage": as_usage(totals)}
    found = [findings.REQUESTS_SUMMED("these are a session's totals"), *unknown_lifetimes(counts_in_totals(totals))]
    found += unknown_counts(totals)
    return [flagged(each, *found) for each in records(log, message, line, cloud_of(model or "", totals))]


def running_totals(
    log: Log, by_model: object, line: Json, session: object, *, key: str, sum_of: str
) -> list[LoggedCall]:
    """A summing line for each model in `modelUsage`. Such totals only grow, so the line with the most output counts."""
    return [
        LoggedCall(
            partial(summed, log, model, view(totals), line),
            f"{key} {model}",
            to_count(view(totals).get("outputTokens")) or -1,
            sum_of=sum_of,
            session=session,
        )
        for model, totals in view(by_model).items()
    ]


def unknown_lifetimes(counts: Counts) -> list[findings.Finding]:
    unstated = counts.get("cacheCreationInputTokens", 0) - sum(counts.get(name, 0) for name in LIFETIMES)
    return [findings.LIFETIMES_DROPPED("the totals do not say how long the writes live")] if unstated > 0 else []


def unknown_counts(totals: Json) -> list[findings.Finding]:
    known = (*_IN_USAGE, "thinkingTokens", "maxOutputTokens")  # thinking is inside the output
    new = [name for name in totals if name.endswith(("Tokens", "Requests")) and name not in known and totals[name]]
    return [findings.UNKNOWN_COUNT("modelUsage has a count that this release does not know")] if new else []


def is_open(message: Json) -> bool:
    """The line was written while the answer was streaming, with the output count of the stream's first event."""
    return message.get("stop_reason", "") is None


def is_own_text(message: Json) -> bool:
    """Claude Code logs its own error messages as answers, with counts of zero."""
    return message.get("model") == "<synthetic>"


def call_of(log: Log, line: Json, session: object, *, is_copy: bool = False) -> LoggedCall:
    """The call of an `assistant` line. An answer has a line for each content block, all with the message's id."""
    message = line["message"]
    usage, id = view(message.get("usage")), message.get("id")
    output = to_count(usage.get("output_tokens"))
    # A finished line wins over an open one, then the larger output, then the original over a sidechain's copy.
    rank = (0 if output is None else output * 2) + (not is_copy) - is_open(message) * 2**50
    call = LoggedCall(partial(records, log, message, line), f"claude {id}", rank, session=session)
    if not is_unique(id):
        # Only a proxy gives such ids. The request's id cannot be used otherwise: a sidechain's copy has a new one.
        request = line.get("requestId") or line.get("request_id")
        sent = [usage.get(_IN_USAGE[name][0]) for name in INPUTS]
        call.key, call.guess = f"claude {id} {request or (session, sent)}" if id or request else None, not request
    call.tenant, call.task = line.get("tenant"), line.get("task_id")
    return call
