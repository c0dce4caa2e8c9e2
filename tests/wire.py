"""Builds responses and streams in each wire format around a usage object."""

import json
import struct
import zlib

CREATED = 1798718400  # 2026-12-31T12:00:00Z


def chat(usage, model="gpt-4o", **more):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Paris."}, "finish_reason": "stop"}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": CREATED, "model": model}
    return {**head, "choices": [choice], "usage": usage, **more}


def responses(usage, model="gpt-5", **more):
    content = [{"type": "output_text", "text": "Paris.", "annotations": []}]
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
    head = {"id": "resp_1", "object": "response", "created_at": CREATED, "model": model, "status": "completed"}
    return {**head, "output": output, "usage": usage, **more}


def message(usage, model="claude-haiku-4-5", **more):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
    return {**head, "content": [{"type": "text", "text": "Paris."}], "stop_reason": "end_turn", "usage": usage, **more}


def gemini(usage, model="gemini-2.5-flash", **candidate):
    content = {"role": "model", "parts": [{"text": "Paris."}]}
    candidates = [{"content": content, "finishReason": "STOP", **candidate}]
    return {"candidates": candidates, "usageMetadata": usage, "modelVersion": model, "responseId": "r1"}


def converse(usage, **more):
    output = {"message": {"role": "assistant", "content": [{"text": "Paris."}]}}
    return {"output": output, "stopReason": "end_turn", "usage": usage, **more}


def chat_events(body, words=2):
    head = {key: value for key, value in body.items() if key in ("id", "created", "model")}
    head["object"] = "chat.completion.chunk"

    def chunk(delta, reason=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}], "usage": None}

    last = {**body, **head, "choices": []}
    return [*(chunk({"content": "Pär…"}) for _ in range(words)), chunk({}, "stop"), last]


def responses_events(body, words=2):
    started = {**body, "status": "in_progress", "output": [], "usage": None, "tool_usage": None}
    delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0}
    return [
        {"type": "response.created", "response": started},
        *({**delta, "delta": "Pär…"} for _ in range(words)),
        {"type": "response.completed", "response": body},
    ]


def message_events(body, words=2):
    usage = body["usage"]
    early = {key: value for key, value in usage.items() if key not in ("iterations", "server_tool_use")}
    late = {key: value for key, value in usage.items() if key not in ("cache_creation", "service_tier", "speed")}
    start = {**body, "content": [], "stop_reason": None, "stop_details": None, "usage": {**early, "output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(body["content"]):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        delta = {"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": "Pär…"}}
        events += [delta] * words + [{"type": "content_block_stop", "index": index}]
    delta = {"stop_reason": body["stop_reason"], "stop_details": body.get("stop_details")}
    return [*events, {"type": "message_delta", "delta": delta, "usage": late}, {"type": "message_stop"}]


def gemini_events(body, words=2):
    def chunk(count):
        usage = {"promptTokenCount": 7, "candidatesTokenCount": count, "totalTokenCount": 7 + count}
        candidates = [{"content": {"role": "model", "parts": [{"text": "Pär…"}]}}]
        return {**body, "candidates": candidates, "usageMetadata": usage}

    return [*(chunk(count + 1) for count in range(words)), body]


def converse_events(body, words=2):
    metadata = {key: value for key, value in body.items() if key not in ("output", "stopReason")}
    return [
        {"messageStart": {"role": "assistant"}},
        *({"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Pär…"}}} for _ in range(words)),
        {"messageStop": {"stopReason": "end_turn"}},
        {"metadata": metadata},
    ]


EVENTS = {
    "openai.chat": chat_events,
    "openai.responses": responses_events,
    "anthropic.messages": message_events,
    "gemini.generate_content": gemini_events,
    "bedrock.converse": converse_events,
}


def frame(event, newline="\n"):
    name = f"event: {event['type']}{newline}" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False, separators=(',', ':'))}{newline}{newline}".encode()


def sse(events, newline="\n"):
    done = f"data: [DONE]{newline}{newline}".encode() if events and "choices" in events[-1] else b""
    return b"".join(frame(event, newline) for event in events) + done


def aws_event_stream(events):
    """Lengths, a checksum, headers, the payload and another checksum: what botocore.eventstream parses."""
    data = b""
    for event in events:
        ((kind, payload),) = event.items()
        headers = b""
        for name, value in {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}.items():
            headers += bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        body = json.dumps(payload).encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
        whole = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
        data += whole + struct.pack(">I", zlib.crc32(whole))
    return data
