"""The commands that read a ledger: `explain`, `unresolved` and `totals`. The ledger is imported only when one runs."""

import json
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from truemeter.cli.show import bill_lines
from truemeter.cli.terminal import (
    CsvOption,
    JsonOption,
    Listing,
    choices,
    console,
    number,
    plain,
    print_csv,
    print_json,
)
from truemeter.errors import InvalidInput
from truemeter.money import digits
from truemeter.pricing import summary
from truemeter.pricing.display import between, money

if TYPE_CHECKING:
    from truemeter.ledger import Entry, Ledger

LedgerOption = Annotated[
    str, typer.Option("--ledger", envvar="TRUEMETER_LEDGER", help="A SQLite file, or a sqlite:// or postgresql:// URL.")
]
StartOption = Annotated[datetime, typer.Option("--start", formats=["%Y-%m-%d"], help="The first UTC day.")]
EndOption = Annotated[datetime, typer.Option("--end", formats=["%Y-%m-%d"], help="The UTC day after the last.")]


def open_ledger(url: str) -> "Ledger":
    try:
        from truemeter.ledger import Ledger
    except ModuleNotFoundError as error:
        raise InvalidInput(str(error)) from None
    return Ledger(url, create=False)


def explain(task_id: str, url: LedgerOption = "usage.db", as_json: JsonOption = False) -> None:
    """Explain one task: its attempts, raw counts, rates, amounts and corrections."""
    with open_ledger(url) as ledger:
        task = ledger.explain(task_id)
    if as_json:
        print_json(task.model_dump(mode="json"))
    else:
        spent, reserved = money(task.spent, task.currency), money(task.reserved, task.currency)
        console().print(Text(plain(f"task {task_id}: {spent} spent, {reserved} still reserved"), style="bold"))
        for entry in task.attempts:
            console().print(*_story(entry, task.currency), sep="\n")
    raise typer.Exit(any(entry.is_open for entry in task.attempts))


def _story(entry: "Entry", currency: str) -> Iterator[RenderableType]:
    cost = between(entry.low, entry.high, currency) if entry.is_open else money(entry.spent, currency)
    yield Text(plain(f"attempt {entry.attempt_id}: {entry.state}, {cost}"), style="bold")
    facts = (entry.tenant, entry.application, entry.period, entry.provider, entry.model, entry.request_id)
    yield plain(" · ".join(filter(None, facts)))
    events = Listing("time (UTC)", "event", ">reserved", ">spent", "details")
    for event in entry.events:
        told = [name for name in ("reason", "evidence", "requested_by", "approved_by") if event.details.get(name)]
        amounts = (money(amount, currency) if amount else "" for amount in (event.reserved, event.spent))
        details = "; ".join(f"{name}: {event.details[name]}" for name in told)
        events.add_row(f"{event.at:%Y-%m-%d %H:%M:%S}", event.kind, *amounts, plain(details))
    yield events
    if entry.usage and entry.bill:
        yield plain(f"raw: {json.dumps(entry.usage.raw)}")
        yield f"{summary(entry.usage, entry.bill)} (cache {entry.usage.cache_convention})"
        if entry.bill.lines:
            yield bill_lines(entry.bill)
            yield plain(f"rates: {entry.bill.rates.source or 'a rate card'} {entry.bill.rates.version or ''}")
        yield from (plain(f"{each.severity} [{each.code}] {each.message}") for each in entry.bill.findings)
    yield ""


def unresolved(url: LedgerOption = "usage.db", as_json: JsonOption = False) -> None:
    """List the attempts whose usage is overdue."""
    with open_ledger(url) as ledger:
        entries = ledger.unresolved()
    if as_json:
        print_json([entry.model_dump(mode="json", exclude={"events", "usage", "bill"}) for entry in entries])
    else:
        listing = Listing("attempt", "task", "tenant", "time (UTC)", ">reserved", "cost")
        for entry in entries:
            names = map(plain, (entry.attempt_id, entry.task_id, entry.tenant))
            amounts = money(entry.reserved, ledger.currency), between(entry.low, entry.high, ledger.currency)
            listing.add_row(*names, f"{entry.occurred_at:%Y-%m-%d %H:%M:%S}", *amounts)
        console().print(listing if entries else "no attempt is unresolved")
    raise typer.Exit(bool(entries))


def totals(
    start: StartOption,
    end: EndOption,
    url: LedgerOption = "usage.db",
    by: Annotated[
        list[str] | None, typer.Option(help="tenant (the default), application, day, provider, model.")
    ] = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Total the ledger's own attempts over a window."""
    groups = choices(by, "tenant", "application", "day", "provider", "model") or ["tenant"]
    with open_ledger(url) as ledger:
        rows = ledger.totals(start.date(), end.date(), groups)
    written = [
        {key: digits(value) if isinstance(value, Decimal) else value for key, value in row.items()} for row in rows
    ]
    if as_json:
        print_json(written)
    elif as_csv:
        print_csv(written, text=groups)
    else:
        listing = Listing(
            *groups,
            *(f">{name}" for name in ("attempts", "open", "new", "cached", "written", "output", "spent", "reserved")),
        )
        for row in rows:
            *counts, spent, reserved = list(row.values())[len(groups) :]
            labels = (plain(row[name] or "(none)") for name in groups)
            amounts = money(spent, ledger.currency), money(reserved, ledger.currency)
            listing.add_row(*labels, *(number(count, "-") for count in counts), *amounts)
        console().print(listing)
    raise typer.Exit(any(row["open_attempts"] for row in rows))
