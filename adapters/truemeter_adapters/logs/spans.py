"""OpenTelemetry spans: OTLP JSON, as a collector's file exporter writes it, and the Python SDK's `to_json`.

An agent's span often has the sum of the model calls below it. So a span counts only if no span below it has usage.
"""

import re
from collections.abc import Iterator
from functools import partial

from truemeter.adapter import (
    Json,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    UsageRecord,
    each,
    is_unique,
    to_amount,
    view,
)

_COUNT = re.compile(r"usage\.|token_count\.|(?:input|output|prompt|completion)_?tokens$", re.IGNORECASE)
_MODEL_CALLS = ("chat", "text_completion", "generate_content", "embeddings")


def _claims(line: Json) -> bool:
    return "resourceSpans" in line or "resource_spans" in line or "span_id" in view(line.get("context"))


def _value(typed: Json) -> object:
    """An OTLP value, such as `{"intValue": "12"}`, as a plain one."""
    kind, value = next(iter(typed.items()), ("", None))
    if kind in ("arrayValue", "array_value"):
        return [_value(item) for item in each(view(value).get("values"))]
    return (
        int(str(value)) if kind in ("intValue", "int_value") and re.fullmatch(r"-?[0-9]{1,19}", str(value)) else value
    )


def _from_otlp(line: Json) -> Iterator[Json]:
    """Each span, in the shape that the SDK prints. A protocol buffer's JSON may spell its keys in either way."""
    for resource in each(line.get("resourceSpans") or line.get("resource_spans")):
        for scope in each(resource.get("scopeSpans") or resource.get("scope_spans")):
            for written in each(scope.get("spans")):
                span = {key.replace("_", "").lower(): value for key, value in written.items()}
                started, ended = to_amount(span.get("starttimeunixnano")), to_amount(span.get("endtimeunixnano"))
                yield {
                    "scope": view(scope.get("scope")).get("name"),
                    "context": {"trace_id": span.get("traceid"), "span_id": span.get("spanid")},
                    "status": span.get("status"),
                    "parent_id": span.get("parentspanid"),
                    "start_time": started and int(started) / 1e9,
                    "end_time": ended and int(ended) / 1e9,
                    "attributes": {
                        str(a.get("key")): _value(view(a.get("value"))) for a in each(span.get("attributes"))
                    },
                }


class Spans(LogReader):
    def read(self, line: Json) -> Said:
        scope = view(line.get("instrumentation_scope")).get("name")
        spans = [{"scope": scope, **line}] if "context" in line else _from_otlp(line)
        return [call for span in spans if (call := self._call(span))] or NoCall.OTHER

    def _call(self, span: Json) -> LoggedCall | None:
        context, attributes = span["context"], view(span.get("attributes"))
        trace = str(context.get("trace_id")).removeprefix("0x")
        own, parent = (
            id and f"span {trace} {str(id).removeprefix('0x')}" for id in (context["span_id"], span.get("parent_id"))
        )
        if not any(_is_count(name, value) for name, value in attributes.items()) and not _is_answered_call(span):
            if own and parent:
                self.parents[own] = parent
            return None
        return LoggedCall(
            partial(self._record, span),
            own or None,
            sum_of=own or None,
            part_of=(parent,) if parent else (),
            # Two instrumentations can each make a span for one call.
            alias=f"span {id}" if is_unique(id := attributes.get("gen_ai.response.id")) else None,
            at=span.get("start_time"),
            last_at=span.get("end_time") if _is_agent(attributes) else None,
            session=attributes.get("gen_ai.conversation.id") or attributes.get("session.id"),
            task=context.get("trace_id") and trace,
            tenant=attributes.get("tenant"),
        )

    def _record(self, span: Json) -> UsageRecord:
        return self.log.record(span, named=self.log.providers_in(span))


def _is_agent(attributes: Json) -> bool:
    kind = attributes.get("gen_ai.operation.name") or attributes.get("openinference.span.kind")
    return kind in ("invoke_agent", "AGENT", "CHAIN")


def _is_answered_call(span: Json) -> bool:
    """A model call that did not fail was paid for, even if its span has no usage, as a stream's may not."""
    attributes, status = view(span.get("attributes")), view(span.get("status"))
    is_call = (
        attributes.get("gen_ai.operation.name") in _MODEL_CALLS or attributes.get("openinference.span.kind") == "LLM"
    )
    return is_call and (status.get("status_code") or status.get("code")) not in ("ERROR", "STATUS_CODE_ERROR", 2)


def _is_count(name: str, value: object) -> bool:
    """It need not be in a scheme that a layer knows. The span is then read all the same, and so is reported."""
    return "oken" in name and "max" not in name and bool(_COUNT.search(name) and to_amount(value))


log = LogFormat(
    "spans",
    claims=_claims,
    reader=Spans,
    source="ReadableSpan.to_json in opentelemetry-sdk; the trace messages in opentelemetry-proto",
)
