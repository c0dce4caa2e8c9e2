"""Builds the lines of logs."""

NOON = "2026-12-01T12:00:00Z"
CHAT = {"gen_ai.operation.name": "chat"}


def has(report, **wanted):
    found = {name: report.get(name) for name in wanted}
    assert found == wanted, (found, report["err"])


def message(number, output=100, *, new=1000, read=0, written=0, stop="end_turn", prefix="msg_01", model="claude-a"):
    usage = {"input_tokens": new, "output_tokens": output}
    usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    head = {"id": f"{prefix}{number:022}", "type": "message", "role": "assistant", "model": model}
    return {**head, "content": [], "stop_reason": stop, "usage": usage}


def answer(*args, line=None, **options):
    """A line of a Claude Code transcript. By default it costs 0.002."""
    return {
        "type": "assistant",
        "sessionId": "s",
        "timestamp": NOON,
        "message": message(*args, **options),
        **(line or {}),
    }


def printed(*args, **options):
    """A line of stream-json. Its output count is a placeholder."""
    return {"type": "assistant", "session_id": "s", "message": message(*args, 1, stop=None, **options)}


def totals(new, output, written=0):
    return {"inputTokens": new, "outputTokens": output, "cacheReadInputTokens": 0, "cacheCreationInputTokens": written}


def result(new, output, written=0, *, model="claude-a", **more):
    return {"type": "result", "session_id": "s", "modelUsage": {model: totals(new, output, written)}, **more}


def span(id, parent=None, calls=0, **more):
    """Each call costs 0.002."""
    attributes = {"gen_ai.provider.name": "openai", "gen_ai.request.model": "m", **more}
    if calls:
        attributes |= {"gen_ai.usage.input_tokens": 1000 * calls, "gen_ai.usage.output_tokens": 100 * calls}
    return {"context": {"trace_id": "0x1", "span_id": id}, "parent_id": parent, "attributes": attributes}
