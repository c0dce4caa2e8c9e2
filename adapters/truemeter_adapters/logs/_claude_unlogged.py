"""Bounds the paid work that a Claude Code transcript mentions and gives no usage for.

Each function gives the possible records of one piece of such work, from the cheapest to the dearest.
"""

from collections.abc import Sequence

from truemeter.adapter import Json, Log, UsageRecord, to_count, view
from truemeter_adapters.logs import _claude

_PROMPT = 5000  # tokens, which is several times the request for a summary that follows a conversation or a page
_LONGEST_PAGE = 100_000  # characters, at which Claude Code cuts a page off
_LONGEST_RECAP = 5000  # tokens: Claude Code asks for under 40 words, and the rest is our allowance for thinking


def stand_in(answer: Json, model: str | None, usage: Json) -> Json:
    """A message with these counts, on the terms of a logged answer: its tier, speed and region."""
    terms = {name: view(answer.get("usage")).get(name) for name in ("service_tier", "speed", "inference_geo")}
    return {"type": "message", "model": model, "usage": {"input_tokens": 0, "output_tokens": 0, **terms, **usage}}


def unbounded(log: Log, answer: Json, line: Json, model: str | None, searches: int = 0) -> Sequence[UsageRecord]:
    usage = {"server_tool_use": {"web_search_requests": searches}}
    return _claude.at_least(_claude.records(log, stand_in(answer, model, usage), line, _claude.cloud_of(answer)))


def compaction(log: Log, answer: Json, line: Json, model: str | None) -> Sequence[UsageRecord]:
    """One call that reads the whole conversation, and gives at most the model's limit of output."""
    least = unbounded(log, answer, line, model)
    sent, limit = to_count(view(line.get("compactMetadata")).get("preTokens")), log.output_limit(least[0])
    if not sent or not limit:
        return least
    return [least[0], *_dearest(log, answer, line, model, sent + _PROMPT, limit)]


def recap(log: Log, answer: Json, line: Json, model: str | None) -> Sequence[UsageRecord]:
    """One call that goes on from the latest answer. Claude Code makes it only while that call's cache is warm."""
    least, usage = unbounded(log, answer, line, model), view(answer.get("usage"))
    (new, cached, written), output = _claude.inputs_of(usage), to_count(usage.get("output_tokens"))
    if _claude.is_open(answer):
        output = log.output_limit(least[0])
    if output is None:
        return least
    return [least[0], *_dearest(log, answer, line, model, new + output + _PROMPT, _LONGEST_RECAP, cached + written)]


def fetch(log: Log, answer: Json, line: Json, model: str | None, page: int, summary: int) -> Sequence[UsageRecord]:
    """A small model, which is no dearer than the conversation's, sums a page up. A token has at least one byte."""
    least = unbounded(log, answer, line, model)
    return [least[0], *_dearest(log, answer, line, model, min(page, _LONGEST_PAGE) + _PROMPT, summary)]


def earlier_calls(
    log: Log, answer: Json, line: Json, model: str | None, calls: int | None, size: int
) -> Sequence[UsageRecord]:
    """A subagent's calls before its last, whose input had `size` tokens.

    None of them had more input than that, and the output of them all is a part of that input.
    """
    least = unbounded(log, answer, line, model)
    return [least[0], *_dearest(log, answer, line, model, calls * size, size)] if calls and size else least


def _dearest(
    log: Log, answer: Json, line: Json, model: str | None, sent: int, output: int, cached: int = 0
) -> Sequence[UsageRecord]:
    """Input costs most when it misses the cache, and is written to it for an hour."""
    usage = {"cache_creation_input_tokens": sent, "cache_creation": {"ephemeral_1h_input_tokens": sent}}
    message = stand_in(answer, model, usage | {"cache_read_input_tokens": cached, "output_tokens": output})
    return _claude.records(log, message, line, _claude.cloud_of(answer))
