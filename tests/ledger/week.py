"""A simulated week: the calls that a provider billed, its reports of them, and what a gateway booked."""

import csv
import io
import random
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal as D
from typing import NamedTuple

import truemeter as tm

START, END = date(2026, 12, 10), date(2026, 12, 17)
RATES = {"input": 10, "cache_read": 1, "cache_write": 20, "output": 50}
CARD = tm.RateCard(**RATES, cache_write_billing="replacement")
MODELS = {"openai": "gpt-5-2025-08-07", "anthropic": "claude-haiku-4-5-20251001"}
PLANTED = {
    11: "missing-cache-class",
    12: "changed-price",
    13: "retry-counted-twice",
    14: "unresolved-attempts",
    15: "bypassed-ledger",
}


class Call(NamedTuple):
    at: datetime
    tokens: dict
    output_rate: int = RATES["output"]


def calls():
    rng = random.Random(7)
    for day in range(START.day, END.day):
        for hour in (3, 9, 15, 23):
            yield Call(
                datetime(2026, 12, day, hour, tzinfo=UTC), {name: rng.randrange(20_000, 90_000) for name in RATES}
            )


def book(ledger, clock, provider, planted=False):
    """Book the week, and return the calls as the provider saw them."""
    billed = []
    for index, call in enumerate(calls()):
        fault = PLANTED.get(call.at.day) if planted else None
        first, tokens, clock.now = call.at.hour == 3, dict(call.tokens), call.at
        billed.append(call._replace(output_rate=60) if fault == "changed-price" else call)
        if fault == "missing-cache-class":
            tokens |= {"input": tokens["input"] + tokens["cache_read"], "cache_read": 0}
        if fault == "bypassed-ledger" and first:
            continue
        usage = tm.UsageRecord(
            provider=provider,
            model=MODELS[provider],
            cache_convention="additive",
            reasoning_convention="included",
            reported_input_tokens=tokens["input"],
            cache_read_tokens=tokens["cache_read"],
            cache_write_tokens=tokens["cache_write"],
            reported_output_tokens=tokens["output"],
        )
        for attempt in range(2 if fault == "retry-counted-twice" and first else 1):
            ledger.reserve(f"a{index}.{attempt}", task_id=f"t{index}", tenant="acme", amount=9)
            if not (fault == "unresolved-attempts" and first):
                ledger.settle(f"a{index}.{attempt}", usage, tm.price(usage, CARD))
    clock.advance(days=2)
    return billed


def daily(billed, factor=1):
    tokens, money = defaultdict(Counter), defaultdict(Counter)
    for call in billed:
        for name, count in call.tokens.items():
            tokens[call.at.date()][name] += count
            money[call.at.date()][name] += (
                D(count) * (call.output_rate if name == "output" else RATES[name]) * factor / 10**6
            )
    days = [START + timedelta(n) for n in range((END - START).days)]
    return [(datetime(day.year, day.month, day.day, tzinfo=UTC), tokens[day], money[day]) for day in days]


def openai_rows(billed, report, factor=1):
    items = {
        "input": "input_tokens",
        "cache_read": "cached input",
        "cache_write": "cache writes",
        "output": "output_tokens",
    }
    for start, tokens, money in daily(billed, factor):
        usage = {
            "model": MODELS["openai"],
            "project_id": None,
            "input_tokens": tokens["input"] + tokens["cache_read"] + tokens["cache_write"],
            "input_cached_tokens": tokens["cache_read"],
            "input_cache_write_tokens": tokens["cache_write"],
            "output_tokens": tokens["output"],
        }
        costs = [
            {"line_item": f"gpt-5, {items[name]}", "amount": {"value": float(amount), "currency": "usd"}}
            for name, amount in money.items()
        ]
        span = {"start_time": int(start.timestamp()), "end_time": int(start.timestamp()) + 86400}
        yield {"object": "bucket", **span, "results": ([usage] if tokens else []) if report == "usage" else costs}


def anthropic_rows(billed, report, factor=1):
    types = {
        "input": "uncached_input_tokens",
        "cache_read": "cache_read_input_tokens",
        "cache_write": "cache_creation.ephemeral_5m_input_tokens",
        "output": "output_tokens",
    }
    for start, tokens, money in daily(billed, factor):
        usage = {types[name]: tokens[name] for name in ("input", "cache_read", "output")}
        usage |= {"cache_creation": {"ephemeral_5m_input_tokens": tokens["cache_write"]}, "model": MODELS["anthropic"]}
        cost = {"model": MODELS["anthropic"], "currency": "USD", "cost_type": "tokens"}
        costs = [{**cost, "token_type": types[name], "amount": str(amount * 100)} for name, amount in money.items()]
        span = {"starting_at": f"{start:%Y-%m-%dT%H:%M:%SZ}", "ending_at": f"{start + timedelta(1):%Y-%m-%dT%H:%M:%SZ}"}
        yield {**span, "results": [usage] if report == "usage" else costs}


ROWS = {"openai": openai_rows, "anthropic": anthropic_rows}


def dashboard(billed, provider, report):
    rows = []
    if provider == "openai":
        for bucket in openai_rows(billed, report):
            times = {name: bucket[name] for name in ("start_time", "end_time")}
            times |= {f"{name}_iso": datetime.fromtimestamp(at, UTC).isoformat() for name, at in times.items()}
            for result in bucket["results"]:
                amount = {f"amount_{key}": value for key, value in result.pop("amount", {}).items()}
                rows.append(
                    times
                    | amount
                    | {key: float(value) if type(value) is int else value for key, value in result.items()}
                )
        return rows
    names = {
        "input": "input_no_cache",
        "cache_read": "input_cache_read",
        "cache_write": "input_cache_write_5m",
        "output": "output",
    }
    for start, tokens, money in daily(billed):
        day = {"usage_date_utc": f"{start:%Y-%m-%d}", "workspace": "Default", "speed": "--"}
        if report == "usage":
            counts = {f"usage_{names[name].replace('put', 'put_tokens')}": count for name, count in tokens.items()}
            rows.append({**day, "model_version": MODELS[provider], **counts})
        else:
            cost = {**day, "model": "Claude Haiku 4.5", "cost_type": "token"}
            rows += [
                {**cost, "token_type": names[name], "cost_usd": round(amount, 2)} for name, amount in money.items()
            ]
    return rows


def plain(billed):
    names = {
        "input": "fresh_input_tokens",
        "cache_read": "cache_read_tokens",
        "cache_write": "cache_write_tokens",
        "output": "output_tokens",
    }
    return [
        {
            "date": f"{start:%Y-%m-%d}",
            "model": "gpt-5",
            **{names[name]: n for name, n in tokens.items()},
            "cost": sum(money.values()),
        }
        for start, tokens, money in daily(billed)
    ]


def as_csv(rows, delimiter=",", cell=lambda name, value: value):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [list(rows[0]), *([cell(*item) for item in row.items()] for row in rows)]
    )
    return text.getvalue()
