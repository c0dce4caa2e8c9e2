"""Reads a file that holds one call: a JSON body, or a stream as it came off the wire."""

import re
from typing import Any, Unpack

from truemeter import framing
from truemeter.errors import UnrecognizedPayload
from truemeter.normalizer import normalize
from truemeter.record import UsageRecord
from truemeter.stream import Options, normalize_stream
from truemeter.wire import Json, parse_json


def read_saved(data: bytes, *, provider: object, **options: Unpack[Options]) -> UsageRecord:
    read = normalize_stream if _is_stream(data) else normalize
    return read(data, provider=provider, **options)


def _is_stream(data: bytes) -> bool:
    """False for one JSON object. Raises for what is neither that nor the start of a stream."""
    frames, data = framing.start(data)
    if frames is None:
        raise UnrecognizedPayload("it is empty")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnrecognizedPayload("it is UTF-16 text: save it as UTF-8")
    if re.fullmatch(rb"\[[\s\]]*", data):
        raise UnrecognizedPayload("it has no events")
    if data[:1] != b"{":
        return True
    values = frames.events(data)
    if next(values) is framing.UNREADABLE:
        parse_json(data)  # raises with the place of the fault
    return next(values, None) is not None


def parse_saved(data: bytes) -> Json | list[Any]:
    """The body, or the list of a stream's events."""
    if not _is_stream(data):
        body: Json = parse_json(data)
        return body
    frames, data = framing.start(data)
    if isinstance(frames, framing.TextFrames):
        whole = frames.push(data)
        events = [event for frame in whole.split(frames.separator) for event in frames.events(frame)] + frames.rest()
    else:
        events = list(frames.events(data)) if frames else []
    if framing.UNREADABLE in events:
        raise UnrecognizedPayload("it is neither JSON nor a stream of JSON events")
    return events
