"""What Claude Code's transcripts and its `stream-json` output have in common.

Both have answers, and now and then a line of totals for each model. An answer gets a scope that is put inside the
scope of the next line of totals, so that those totals count only what the answers before them do not explain.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from truemeter.adapter import (
    Gap,
    Json,
    Log,
    LoggedCall,
    LogReader,
    UsageRecord,
    findings,
    flagged,
    is_unique,
    stated_in,
    text,
    to_amount,
    to_count,
    view,
)

NOT_USAGE = frozenset(
    {"content", "attachment", "toolUseResult", "tool_use_result", "mcpMeta", "params", "shape", "error", "snapshot"}
    | {"compactMetadata", "compact_metadata", "microcompactMetadata", "context_usage", "usage_report"}
)

Counts = Counter[str]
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
_STATED = frozenset({"model", "service_tier", "region", "via", "created_at"})
_CLOUD_OF_ID = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
_CLOUDS = {"bedrock": "bedrock", "mantle": "bedrock", "vertex": "vertex"}
_MISS_CAUSES = {"model_changed": "other-model"}


class ClaudeReader(LogReader):
    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.waiting: defaultdict[object, dict[str, str]] = defaultdict(dict)
        """By session and model: the scope of the answers since the latest totals."""

    def until_totals(self, session: str | None, model: str, key: object) -> str:
        """The scope is named after its first answer, so that copies of a log agree on it."""
        scopes = self.waiting[session]
        return scopes.get(model) or scopes.setdefault(model, f"{type(self).__name__} {session} {key or self.log.name}")

    def related(self, session: str | None, model: str) -> str:
        """The scope of the calls that a session's totals can hold. A fork's hold its parent's, and do not name it."""
        return f"claude related {session if self.log.no_forks else 'to any'} {model}"

    def close(self, session: str | None, totals: str, models: Iterable[str]) -> bool:
        """Put the waiting answers in the scope of these totals. False if some are under a name that the totals lack."""
        waiting = self.waiting.pop(session, {})
        self.parents |= {scope: f"{totals} {model}" for model, scope in waiting.items()}
        return waiting.keys() <= set(models)


def counts_in_totals(totals: Json) -> Counts:
    return Counter({name: count for name in _IN_USAGE if (count := to_count(totals.get(name))) is not None})


def counts_in_usage(usage: Json) -> Counts:
    found = {name: (view(usage.get(path[0])) if path[1:] else usage).get(path[-1]) for name, path in _IN_USAGE.items()}
    return counts_in_totals(found)


def inputs_of(usage: Json) -> list[int]:
    """The new, the cached and the written tokens."""
    return [to_count(usage.get(_IN_USAGE[name][0])) or 0 for name in INPUTS]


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


@lru_cache(maxsize=256)
def family(model: str | None) -> str:
    """A name that an answer shares with `modelUsage`, which has the name that was asked for, such as a cloud's id."""
    found = re.search(r"claude-[a-z0-9.-]{1,60}?(?=-\d{8}|-v\d|-latest|[@\[:]|$)", model or "")
    return found[0] if found else bare_model(model or "")


def by_family(by_model: object) -> dict[str, Json]:
    """The entries of `modelUsage`, each with its `model`. Those for two names of one model are added up."""
    found: dict[str, Json] = {}
    for model, totals in view(by_model).items():
        entry = {**view(totals), "model": model}
        if other := found.get(family(model)):
            entry = {"model": model, **counts_in_totals(other) + counts_in_totals(entry)}
        found[family(model)] = entry
    return found


def cloud_of(message: Json) -> str | None:
    return _CLOUD_OF_ID.get(str(message.get("id"))[:9])


def records(log: Log, message: Json, line: Json, cloud: str | None = None) -> Sequence[UsageRecord]:
    """The possible records of a message. There are two on a cloud, where the log does not say which endpoint it was."""
    # Claude Code's own lines have only a time, and a body that carries it is quicker to read than an option.
    given = {} if _STATED.isdisjoint(line) else stated_in(line)
    message, cloud = {**message, "created": line.get("timestamp")}, cloud_of(message) or cloud
    if cloud == "bedrock" and "anthropic." in (requested := str(line.get("requestedModel"))):
        given["model"] = bare_model(requested)
    implied = "anthropic" if "claude" in str(message.get("model") or "claude") else "anthropic-compatible"
    record = log.record(message, named=cloud or line.get("provider"), implied=implied, **given)
    return log.in_any_region(record) if record.provider in _CLOUDS else [record]


def unfinished(log: Log, message: Json, line: Json, most: int | None, cloud: str | None = None) -> list[UsageRecord]:
    """The possible records of a message whose output count is a placeholder, and is really at most `most`."""
    known = records(log, message, line, cloud)
    most = min(filter(None, (most, log.output_limit(known[0]))), default=None)
    if most is None or known[0].parts or not known[0].total_input_tokens:
        return at_least(known)
    return [*known, *(flagged(each, reported_output_tokens=max(most, each.total_output_tokens or 0)) for each in known)]


def at_least(known: Sequence[UsageRecord]) -> list[UsageRecord]:
    """These records, and one with no upper bound."""
    return [*known, flagged(known[0], status="partial")]


def summed(log: Log, totals: Json, line: Json, **stated: Any) -> Sequence[UsageRecord]:
    """The possible records of an entry of `modelUsage`. `stated` are more fields of its usage."""
    model, counts = totals["model"], counts_in_totals(totals)
    found = [findings.REQUESTS_SUMMED("these are a session's totals")]
    if counts["cacheCreationInputTokens"] > sum(count for name, count in counts.items() if "Ephemeral" in name):
        found.append(findings.LIFETIMES_DROPPED("the totals do not say how long the writes live"))
    known = (*_IN_USAGE, "thinkingTokens", "maxOutputTokens")  # thinking is inside the output
    if any(name.endswith(("Tokens", "Requests")) and name not in known and totals[name] for name in totals):
        found.append(findings.UNKNOWN_COUNT("modelUsage has a count that this release does not know"))
    by_form = "bedrock" if "anthropic." in model else "vertex" if "@" in model else None
    message = {"type": "message", "model": bare_model(model), "usage": as_usage(totals) | stated}
    cloud = _CLOUDS.get(str(totals.get("provider")), by_form)
    return [flagged(each, *found) for each in records(log, message, line, cloud)]


def own_cost(totals: Json, line: Json) -> Decimal | None:
    """Claude Code gives a cost for a model that it does not know too, at another model's rates."""
    is_known = "claude" in totals["model"] and totals.get("costBasis") != "unknown"
    return to_amount(totals.get("costUSD")) if is_known and not line.get("hasUnknownModelCost") else None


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
    # The line with more output wins, and of two with the same, the original wins over a sidechain's copy.
    rank = (to_count(usage.get("output_tokens")) or 0) - (0.5 if is_copy else 0)
    call = LoggedCall(partial(records, log, message, line), id, rank, session=session)
    if is_open(message):
        call.read, call.gap = partial(unfinished, log, message, line, None), Gap.OUTPUT_LIMIT
        call.rank -= 2**50  # any finished line wins over it
    if not is_unique(id):
        # Only a proxy gives such ids. The request's id cannot be used otherwise: a sidechain's copy has a new one.
        request = line.get("requestId") or line.get("request_id")
        call.key = f"claude {id} {request or (session, inputs_of(usage))}" if id or request else None
        call.guess = not request
    if diagnostics := message.get("diagnostics"):
        stated = text(view(view(diagnostics).get("cache_miss_reason")).get("type"))
        call.miss_cause = stated and _MISS_CAUSES.get(stated, stated.replace("_", "-"))
    call.tenant, call.task = line.get("tenant"), line.get("task_id")
    return call
