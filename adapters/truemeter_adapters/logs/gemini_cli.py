"""Gemini CLI's sessions, in `~/.gemini/tmp/*/chats`, and what it prints with `--output-format json` or `stream-json`.

A message is written again, whole, at each change. A message that was rewound was paid for all the same.

A web tool makes a model call that only a printed run's totals hold. No log has a search's fee.
"""

import os
from functools import partial

from truemeter.adapter import (
    Gap,
    Json,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    Summary,
    UsageRecord,
    each,
    findings,
    flagged,
    is_unique,
    text,
    to_count,
    to_time,
    view,
)

# The program copies these from Gemini's `usageMetadata`, under other names in each of its three outputs.
_WIRE_NAMES = {
    # Beside either of the first two, `input` leaves out the cache.
    "promptTokenCount": ("prompt", "input_tokens", "input"),
    "candidatesTokenCount": ("candidates", "output_tokens", "output"),
    "cachedContentTokenCount": ("cached",),
    "thoughtsTokenCount": ("thoughts",),
    "toolUsePromptTokenCount": ("tool",),
    "totalTokenCount": ("total", "total_tokens"),
}
_KNOWN = {name for names in _WIRE_NAMES.values() for name in names}
_SEARCH = "google_web_search"


def _claims(line: Json) -> bool:
    kind = line.get("type")
    if kind is None:
        is_result = "session_id" in line and "models" in view(line.get("stats"))
        return is_result or "projectHash" in line or not line.keys().isdisjoint(("$set", "$patch", "$rewindTo"))
    if kind in ("init", "result"):
        return "timestamp" in line and ("session_id" in line if kind == "init" else "stats" in line)
    is_message = kind in ("user", "info", "warning", "error") and {"id", "timestamp", "content"} <= line.keys()
    return (
        kind == "gemini"
        or is_message
        or (kind in ("tool_use", "tool_result") and "tool_id" in line)
        or (
            kind == "message"
            and "timestamp" in line
            and type(line.get("content")) is str
            and "usage" not in line
            and "usage_metadata" not in line
        )
    )


class Session(LogReader):
    usage_keys = frozenset({"tokens", "stats", "messages", "$set", "$patch"})

    _session: str | None = None

    def read(self, line: Json) -> Said:
        header = view(line.get("$set")) or line
        self._session = text(header.get("sessionId") or header.get("session_id")) or self._session
        if "stats" in line:
            return self._run(view(line["stats"]), line) or NoCall.OTHER
        if line.get("tool_name") == _SEARCH:
            return self._web_tool(line.get("tool_id"), line)
        messages = each(view(line.get("$patch")).get("updates")) or each(header.get("messages")) or [line]
        calls = [self._call(message) for message in messages if view(message.get("tokens"))]
        for tool in (tool for message in messages for tool in each(message.get("toolCalls"))):
            if tool.get("name") in (_SEARCH, "web_fetch") and tool.get("status") == "success":
                calls.append(self._web_tool(tool.get("id"), tool))
        return calls or NoCall.OTHER

    def _web_tool(self, id: object, line: Json) -> LoggedCall:
        read = partial(self._record, {}, None, line.get("timestamp"))
        return LoggedCall(
            read, f"gemini tool {self._session} {id}", gap=Gap.WEB_TOOL, requests=0, session=self._session
        )

    def _call(self, message: Json) -> LoggedCall:
        id, tokens = message.get("id"), message["tokens"]
        read = partial(self._record, tokens, text(message.get("model")), message.get("timestamp"))
        key = f"gemini {id}" if is_unique(id) else f"gemini {self._session or self.log.name} {id}" if id else None
        return LoggedCall(read, key, scopes=[f"gemini {self._session} {message.get('model')}"], session=self._session)

    def _run(self, run: Json, line: Json) -> list[LoggedCall]:
        """A run's totals for each model, which the session's own file explains if that is read too."""
        searches = view(view(view(run.get("tools")).get("byName")).get(_SEARCH))
        calls = [self._web_tool(searches, line)] if searches.get("success") else []
        for model, stats in view(run.get("models")).items():
            tokens = view(view(stats).get("tokens")) or view(stats)
            requests = to_count(view(view(stats).get("api")).get("totalRequests"))
            read = partial(self._record, tokens, model, line.get("timestamp"), is_sum=requests != 1)
            scope = self._session and f"gemini {self._session} {model}"
            key, summary = scope and f"{scope} {line.get('timestamp')} {stats}", Summary(run_of=scope)
            calls.append(LoggedCall(read, key, requests=requests or 1, summary=summary, session=self._session))
        return calls

    def _record(self, tokens: Json, model: str | None, at: object, *, is_sum: bool = False) -> UsageRecord:
        usage = {
            wire: next((tokens[name] for name in names if name in tokens), None) for wire, names in _WIRE_NAMES.items()
        }
        # A count that the program has added since is passed on, so that it asks for review.
        usage |= {f"tokens.{name}": count for name, count in tokens.items() if name not in _KNOWN}
        body: Json = {"candidates": [], "modelVersion": model, "usageMetadata": usage}
        record = self.log.record(body, implied="google", created_at=to_time(at))
        return flagged(record, findings.REQUESTS_SUMMED("these are a run's totals")) if is_sum else record


log = LogFormat(
    "gemini-cli",
    claims=_claims,
    reader=Session,
    source="files written by Gemini CLI 0.72.0; services/chatRecordingService.js in @google/gemini-cli-core 0.61.0",
    not_usage=frozenset({"content", "toolCalls", "parameters", "output"}),
    usual_paths=lambda: [f"{os.getenv('GEMINI_CLI_HOME') or '~'}/.gemini/tmp/*/chats"],
)
