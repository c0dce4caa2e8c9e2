"""Bounds the compactions that a Codex rollout mentions and gives no counts for.

OpenAI's server compacts a thread in one paid call. Codex 0.118 and 0.147 log only that call's result, and 0.177 writes
a record for it. None of them adds it to the events' totals: github.com/openai/codex/issues/47003
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from truemeter.adapter import Gap, Json, Log, LoggedCall, UsageRecord, each, flagged, to_time
from truemeter_adapters.logs._codex_thread import Thread, rank


class Compactions:
    """Holds each back until the next call, since a new model or tier can be in use before any line names it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._held: list[tuple[Json, Thread]] = []

    def note(self, line: Json, before: Thread) -> None:
        if _lacks_counts(line["payload"]):
            self._held.append((line, replace(before)))

    def release(self, after: Thread, *, is_followed: bool) -> list[LoggedCall]:
        """`is_followed` is False where the file ends, or another begins. A copy that goes on knows more."""
        held, self._held = self._held, []
        return [self._call(line, before, replace(after), is_followed=is_followed) for line, before in held]

    def _call(self, line: Json, before: Thread, after: Thread, *, is_followed: bool) -> LoggedCall:
        at, thread = to_time(line.get("timestamp")), before if before.id else after
        return LoggedCall(
            lambda: [*self._records(before, at), *self._records(after, at)],
            f"codex compaction {line['payload']}",  # a fork's copy has a new time, and the same encrypted summary
            rank(4 * before.is_certain + 2 * is_followed + after.is_certain, at),
            gap=Gap.COMPACTION,
            requests=0,
            session=thread.id,
            project=thread.project,
            branch=thread.branch,
        )

    def _records(self, thread: Thread, at: datetime | None) -> Iterator[UsageRecord]:
        """From nothing, to a full context window that misses the cache and the model's limit of output."""

        def record(sent: int, output: int, tier: str | None) -> UsageRecord:
            usage = {"input_tokens": sent, "cached_input_tokens": 0, "output_tokens": output}
            return self._log.record({"last_token_usage": usage}, service_tier=tier, **thread.terms(self._log, at))

        yield (least := record(0, 0, None))
        if thread.window and (limit := self._log.output_limit(least)):
            yield from (record(thread.window, limit, tier) for tier in thread.tiers())
        else:
            yield flagged(least, status="partial")


def _lacks_counts(compacted: Json) -> bool:
    """A summary in plain text came from an ordinary call, which has its own event."""
    if "compaction_response_id" not in compacted:
        return compacted.get("message") == ""
    # With an id, a record has the counts. With no encrypted summary either, the history was dropped without a call.
    has_summary = any(item.get("type") == "compaction" for item in each(compacted.get("replacement_history")))
    return has_summary and not compacted["compaction_response_id"]
