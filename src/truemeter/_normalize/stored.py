"""Reads a record that was stored earlier, and applies the caller's options to it as to a body."""

from typing import Any

from pydantic import ValidationError

from truemeter._base.values import Json
from truemeter._normalize.options import Given
from truemeter.errors import InvalidInput, explain
from truemeter.record import UsageRecord


def is_stored_record(payload: Json) -> bool:
    return "schema_version" in payload and "cache_convention" in payload


def load_record(stored: Json) -> UsageRecord:
    try:
        return UsageRecord.model_validate(stored)
    except ValidationError as error:
        raise InvalidInput(f"this is not a valid stored record: {explain(error)}") from None


def restated(record: UsageRecord, given: Given) -> UsageRecord:
    """The record's own provider and `via` stay, since its counts were read by their rules."""
    stated = given.stated
    names = ("cache_convention", "reasoning_convention")
    conventions = {name: value for name in names if (value := getattr(stated, name))}
    changes: dict[str, Any] = {
        **conventions,
        "created_at": record.created_at or stated.created_at,
        "region": record.region or stated.region,
        "service_tier": "batch" if stated.service_tier == "batch" else record.service_tier or stated.service_tier,
    }
    if stated.model not in (None, record.model):
        caller_wins = record.model is None or record.via is not None
        changes["model"] = stated.model if caller_wins else record.model
        changes["other_model"] = (record.other_model or record.model) if caller_wins else stated.model
    if record.billable:
        changes["billable"] = record.billable.model_copy(update=conventions)
    parts = []
    for part in record.parts:
        is_own_work = part.model == record.model and part.kind in ("message", "compaction")
        model = changes.get("model", part.model) if is_own_work else part.model
        parts.append(part.model_copy(update={**conventions, "model": model}))
    return record.model_copy(update={**changes, "parts": tuple(parts)})
