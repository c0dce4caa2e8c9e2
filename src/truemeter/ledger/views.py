"""What the ledger gives back when it is read."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from truemeter.pricing import Bill
from truemeter.pricing.cards import Money
from truemeter.record import UsageRecord

Period = Literal["all", "day", "month"]
State = Literal["reserved", "provisional", "unresolved", "settled", "released", "resolved"]
Kind = Literal["budget", "reserve", "provisional", "settle", "release", "resolve", "adjust", "reverse"]


class _View(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Balance(_View):
    tenant: str
    period: str
    """`all`, or the month or day that the figures are for."""
    currency: str
    budget: Money | None
    spent: Money
    reserved: Money
    available: Money | None
    """None where there is no budget. Negative after a cost above its reservation."""


class Event(_View):
    id: int
    kind: Kind
    at: datetime
    request_id: str | None
    spent: Money
    """The change to what is spent."""
    reserved: Money
    """The change to what is reserved."""
    details: dict[str, Any]
    usage: UsageRecord | None
    bill: Bill | None


class Entry(_View):
    """One attempt as it stands, with every event that led there."""

    attempt_id: str
    task_id: str
    tenant: str
    application: str | None
    period: str
    occurred_at: datetime
    state: State
    provider: str | None
    model: str | None
    request_id: str | None
    reserved: Money
    """What is still held."""
    spent: Money
    """What is booked, corrections included."""
    low: Money
    high: Money | None
    """The range of its cost: both are `spent` once it is closed."""
    usage: UsageRecord | None
    bill: Bill | None
    events: tuple[Event, ...]

    @property
    def is_open(self) -> bool:
        return self.state in ("reserved", "provisional", "unresolved")


class Task(_View):
    task_id: str
    currency: str
    spent: Money
    reserved: Money
    attempts: Sequence[Entry]
