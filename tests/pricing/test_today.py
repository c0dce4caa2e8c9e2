"""Totals that a range would withhold for no reason."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

import truemeter as tm
from tests import wire
from truemeter.pricing import choose

CHANGE_DAY = datetime(2027, 1, 1, 12, tzinfo=UTC)  # gemini-3.6-flash's input went from $0.75 to $1.50 a million


def test_an_undated_record_gets_the_new_price_on_the_day_of_a_change(monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return CHANGE_DAY

    monkeypatch.setattr(choose, "datetime", Clock)
    body = wire.gemini({"promptTokenCount": 100_000}, "gemini-3.6-flash")
    undated, dated = (tm.price(tm.normalize(body, provider="google", created_at=at)) for at in (None, CHANGE_DAY))
    assert undated.total == Decimal("0.15")
    assert (dated.total, dated.low, dated.high) == (None, Decimal("0.075"), Decimal("0.15"))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("tools", "low", "high"),
    [
        (["function", "web_search"], "0.01", "0.01"),
        (["web_search_preview_2025_03_11"], "0.025", "0.025"),
        (["web_search", "web_search_preview"], "0.01", "0.025"),
        ([], "0.01", "0.025"),
    ],
)
def test_a_responses_tools_say_which_search_fee_applies(tools, low, high, streamed):
    output = [{"type": "web_search_call", "status": "completed"}]
    usage = {"input_tokens": 1000, "output_tokens": 0}
    body = wire.responses(usage, "gpt-4.1", output=output, tools=[{"type": kind} for kind in tools])
    bill = tm.price(tm.normalize_stream(wire.responses_events(body) if streamed else [body], provider="openai"))
    tokens = Decimal("0.002")  # $2 a million
    assert (bill.low, bill.high) == (tokens + Decimal(low), tokens + Decimal(high))
    assert bill.total == (bill.low if low == high else None)
