"""OpenTelemetry spans: OTLP JSON, Tempo's and Jaeger's exports, and the Python SDK's `to_json`.

An agent's span often has the sum of the model calls below it. So every span with usage is a summary of those below.
"""

import re
from base64 import b64decode
from collections.abc import Iterator, Sequence
from functools import partial

from truemeter.adapter import (
    Json,
    LogFormat,
    LoggedCall,
    LogReader,
    NoCall,
    Said,
    Summary,
    UsageRecord,
    each,
    flagged,
    to_amount,
    view,
)

_COUNT = re.compile(r"usage\.|token_count\.|(?:input|output|prompt|completion)_?tokens$", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_KINDS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "traceloop.span.kind",
    "llm.request.type",
    "ai.operationId",
)
_MODEL_CALLS = ("chat", "text_completion", "generate_content", "embeddings")
_AROUND_CALLS = (
    *("invoke_agent", "invoke_workflow", "execute_tool"),  # OpenTelemetry
    *("AGENT", "CHAIN", "TOOL"),  # OpenInference
    *("agent", "workflow", "task"),  # OpenLLMetry
)


def _resources(line: Json) -> Sequence[Json]:
    """Tempo calls them `batches`, or puts them under `trace`. Jaeger's newer API puts them under `result`."""
    line = view(line.get("trace")) or view(line.get("result")) or line
    found = each(line.get("resourceSpans") or line.get("resource_spans") or line.get("batches"))
    return [resource for resource in found if not resource.keys().isdisjoint(_SCOPES)]


def _jaeger_spans(line: Json) -> list[Json]:
    traces = [trace for trace in each(line.get("data")) or [line] if "traceID" in trace]
    return [span for trace in traces for span in each(trace.get("spans"))]


def _claims(line: Json) -> bool:
    is_otlp = "resourceSpans" in line or "resource_spans" in line or bool(_resources(line))
    return is_otlp or "span_id" in view(line.get("context")) or bool(_jaeger_spans(line))


def _id(written: object) -> str:
    """In hexadecimal. Tempo writes ids in Base64."""
    id = str(written or "")
    return (b64decode(id).hex() if _BASE64.fullmatch(id) else id.removeprefix("0x")).lower()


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
    for resource in _resources(line):
        for scope in each(next(filter(None, map(resource.get, _SCOPES)), None)):
            for written in each(scope.get("spans")):
                span = {key.replace("_", "").lower(): value for key, value in written.items()}
                started, ended = to_amount(span.get("starttimeunixnano")), to_amount(span.get("endtimeunixnano"))
                yield {
                    "scope": view(scope.get("scope") or scope.get("instrumentationLibrary")).get("name"),
                    "context": {"trace_id": span.get("traceid"), "span_id": span.get("spanid")},
                    "status": span.get("status"),
                    "parent_id": span.get("parentspanid"),
                    "start_time": started and int(started) / 1e9,
                    "end_time": ended and int(ended) / 1e9,
                    "attributes": {
                        str(a.get("key")): _value(view(a.get("value"))) for a in each(span.get("attributes"))
                    },
                }


def _from_jaeger(span: Json) -> Json:
    tags = {str(tag.get("key")): tag.get("value") for tag in each(span.get("tags"))}
    parents = (link.get("spanID") for link in each(span.get("references")) if link.get("refType") == "CHILD_OF")
    started, lasted = to_amount(span.get("startTime")), to_amount(span.get("duration")) or 0  # in microseconds
    return {
        "scope": tags.get("otel.scope.name") or tags.get("otel.library.name"),
        "context": {"trace_id": span.get("traceID"), "span_id": span.get("spanID")},
        "status": {"status_code": tags.get("otel.status_code")},
        "parent_id": next(parents, None),
        "start_time": started and int(started) / 1e6,
        "end_time": started and int(started + lasted) / 1e6,
        "attributes": tags,
    }


class Spans(LogReader):
    def read(self, line: Json) -> Said:
        scope = view(line.get("instrumentation_scope")).get("name")
        spans = (
            [{"scope": scope, **line}]
            if "span_id" in view(line.get("context"))
            else [*_from_otlp(line), *map(_from_jaeger, _jaeger_spans(line))]
        )
        return [call for span in spans if (call := self._call(span))] or NoCall.OTHER

    def _call(self, span: Json) -> LoggedCall | None:
        context, attributes = span["context"], view(span.get("attributes"))
        trace, kind = _id(context.get("trace_id")), next(filter(None, map(attributes.get, _KINDS)), None)
        own, parent = (f"span {trace} {_id(id)}" if id else None for id in (context["span_id"], span.get("parent_id")))
        if own:
            self.parents[own] = parent or f"roots {trace}"  # so that no root passes for a span whose parent is absent
        if not any(_is_count(name, value) for name, value in attributes.items()) and not _is_answered_call(span):
            return None
        is_agent = kind in _AROUND_CALLS
        may_be_a_sum = is_agent or not (kind or attributes.get("gen_ai.response.id"))
        return LoggedCall(
            partial(self._record, span, is_agent=is_agent),
            own,
            scopes=(f"trace {trace}", *filter(None, [parent])),
            # The spans between a sum and its calls may be absent.
            summary=Summary(own, may_hold=[f"trace {trace}"] if may_be_a_sum else []),
            at=span.get("start_time"),
            last_at=span.get("end_time") if is_agent else None,
            session=attributes.get("gen_ai.conversation.id") or attributes.get("session.id"),
            task=trace,
            tenant=attributes.get("tenant"),
        )

    def _record(self, span: Json, *, is_agent: bool) -> UsageRecord:
        record = self.log.record(span, named=self.log.providers_in(span))
        return flagged(record, response_id=None) if is_agent else record  # an agent's span may name its last response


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
    source="ReadableSpan.to_json in opentelemetry-sdk; the messages in opentelemetry-proto; public Jaeger exports",
)
