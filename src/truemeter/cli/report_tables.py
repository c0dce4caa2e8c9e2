"""Prints a report as tables, which round to fit 80 columns."""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal

from rich.text import Text

from truemeter._base.money import EXACT
from truemeter._base.values import counted
from truemeter.cli.report_output import by_cause, footer
from truemeter.cli.tables import Listing, console
from truemeter.cli.terminal import plain, wrapped
from truemeter.logs.totals import Report, Row
from truemeter.sums.cache import Cause

_WIDTH = 80
_BAR_WIDTH = 12
_LOSSES_SHOWN = 10
# Each bucket has a glyph as well as a colour, so that the bar reads without colour too.
_BUCKETS = {"new": ("█", "blue"), "cached": ("░", "green"), "written": ("▒", "yellow"), "output": ("▓", "magenta")}
_ROUNDING = Context(prec=EXACT.prec)
_UUID = re.compile(r"([0-9a-f]{8})(-[0-9a-f]{4})(?:-[0-9a-f]{4}){2}-[0-9a-f]{12}")
_CAUSES: dict[Cause, tuple[str, str]] = {
    "idle": ("a pause", "Compact before a break, or start afresh"),
    "tools-changed": ("tools changed", "Load tools and MCP servers at the start"),
    "system-changed": ("system prompt", "Change settings between sessions"),
    "messages-changed": ("history changed", "Add to the history; do not edit it"),
    "other-model": ("another model", "Switch models between sessions"),
    "prefix-or-provider": ("not stated", "Check if the prompt's start changes"),
    "no-later-call": ("never read", "Do not cache a conversation's last turn"),
}
"""The name of each cause in a table, and what to do about it."""


def as_tables(report: Report) -> None:
    screen = console()
    for row in report.overall:
        screen.print(_headline(row), style="bold")
    if report.rows:
        if report.options.cache:
            screen.print("", *_losses(report), sep="\n")
        if not report.options.cache or [*report.options.by] != ["model"]:
            screen.print("", *_groups(report), sep="\n")
    else:
        screen.print("No calls in this period" if report.options.since or report.options.before else "No calls")
    if report.reasons:
        screen.print()
    screen.print(*footer(report), sep="\n")


def _headline(row: Row) -> str:
    sums = row.sums
    if row.has_total:
        return f"{counted(sums.requests, 'request')} cost {_money(sums.low, row)}"
    low, high = _money(sums.low, row, ROUND_FLOOR), _money(row.counted_high, row, ROUND_CEILING)
    cost = f"{low} to {high}" if row.counted_high > sums.low else f"At least {low}" if sums.low else "An unknown cost"
    exact = f"{sums.requests - sums.unpriced_requests:,} of {counted(sums.requests, 'call')}"
    said = f"{cost}; {exact} {'is' if sums.requests == 1 else 'are'} exact"
    if (others := sums.review_requests - sums.unpriced_requests) > 0:
        said += f", and {counted(others, 'other line')} may add to the cost"
    is_open = sums.high is None and row.counted_high > sums.low
    return said + ("\nThat top leaves out what has no upper bound, which is named below." if is_open else "")


def _groups(report: Report) -> Iterator[Listing | str]:
    title, has_range = " / ".join(report.options.by), not all(row.has_total for row in report.overall)
    costs = Listing(
        title, ">requests", *((">at least", ">at most") if has_range else (">cost",)), ">saved", width=_WIDTH
    )
    tokens = Listing(title, *(f">{name}" for name in _BUCKETS), ">hits", "", width=_WIDTH)
    for rows, style in ((report.rows, None), (report.overall, "bold")):
        for row in rows:
            name = "total" if style else " / ".join(_name(each, row.labels[each]) for each in report.options.by)
            sums, counts = row.sums, [getattr(row.sums, f"{bucket}_tokens") for bucket in _BUCKETS]
            cost = [_money(sums.low, row, ROUND_HALF_UP if row.has_total else ROUND_FLOOR)]
            if has_range:
                most = _money(row.counted_high, row, ROUND_HALF_UP if row.has_total else ROUND_CEILING)
                cost.append(f"{most} " if sums.high is not None else f"{most}+" if row.counted_high else "unknown ")
            saved = "unknown" if sums.cache_savings is None else _money(sums.cache_savings, row)
            mark = "*" if row.unknown_savings and sums.cache_savings is not None else " "
            costs.add_row(name, f"{sums.requests:,}", *cost, saved + mark, style=style)
            hits = "-" if sums.hit_rate is None else f"{sums.hit_rate:.1%}"
            tokens.add_row(name, *map(_tokens, counts), hits, _bar(counts), style=style)
    yield from (costs, "", tokens, "")
    notes = ["  ".join(f"{glyph} {name}" for name, (glyph, _) in _BUCKETS.items()) + "  - not reported"]
    if any(row.sums.high is None and row.counted_high for row in report.overall):
        notes.append("+ and more, with no upper bound")
    if unknown := sum(row.unknown_savings for row in report.overall if row.sums.cache_savings is not None):
        notes.append(f"* without {counted(unknown, 'call')} whose saving is unknown")
    yield from (*notes, "Figures are rounded; --json and --csv have every digit.")


def _losses(report: Report) -> Iterator[Listing | str]:
    if not report.losses:
        yield "No call missed the cache, and everything that was written to it was read."
        return
    spent = {row.labels["currency"]: row.sums.low for row in report.overall}
    causes = Listing("cause", ">times", ">extra", ">share", "what to do", width=_WIDTH)
    totals = by_cause(report)
    for total in totals:
        cost, share = "unknown ", "-"
        if total.has_cost:
            cost = _amount(total.extra_cost, total.currency, ROUND_HALF_UP) + ("*" if total.unpriced_losses else " ")
            if whole := spent.get(total.currency):
                share = f"{float(total.extra_cost) / float(whole):.1%}"
        name, advice = _CAUSES[total.cause]
        causes.add_row(name, f"{total.losses:,}", cost, share, advice)
    dearest = Listing("session", "time", "loss", ">tokens", ">extra", "cause", width=_WIDTH)
    for session, loss in report.losses[:_LOSSES_SHOWN]:
        dearest.add_row(
            _name("session", session),
            f"{loss.at.astimezone(report.options.timezone):%Y-%m-%d %H:%M}" if loss.at else "-",
            "miss" if loss.kind == "miss" else "unread",
            _tokens(loss.tokens),
            "unknown" if loss.extra_cost is None else _amount(loss.extra_cost, loss.currency, ROUND_HALF_UP),
            f"idle for {_span(loss.idle)}" if loss.cause == "idle" and loss.idle else _CAUSES[loss.cause][0],
        )
    notes = "miss: cached by the turn before, and not read. unread: written, and never read."
    if (more := len(report.losses) - _LOSSES_SHOWN) > 0:
        notes += f" {more:,} cheaper losses are in --json and --csv."
    if left_out := sum(each.unpriced_losses for each in totals if each.has_cost):
        notes += f" * without {left_out:,} whose cost is unknown."
    yield from (causes, "", dearest, "", wrapped(notes))


def _name(group: str, label: str | None) -> str:
    """A session's UUID is cut short. One that starts with its time, as Codex's do, needs more digits to be distinct."""
    if group == "session" and label and (uuid := _UUID.fullmatch(label)):
        return uuid[1] + uuid[2] if label[14] == "7" else uuid[1]
    return plain(label or "(none)")


def _money(amount: Decimal, row: Row, rounding: str = ROUND_HALF_UP) -> str:
    return _amount(amount, str(row.labels["currency"]), rounding)


def _amount(amount: Decimal, currency: str, rounding: str) -> str:
    """To the cent from 1 upwards, and below that to four places, or to the first digit that is not 0."""
    places = 2 if not amount or amount.adjusted() >= 0 else max(4, -amount.adjusted())
    rounded = amount.quantize(Decimal((0, (1,), -places)), rounding, _ROUNDING)
    number, sign = f"{rounded.copy_abs():,f}", "-" if rounded < 0 else ""
    return f"{sign}${number}" if currency == "USD" else f"{sign}{number} {currency}"


def _tokens(count: int | None) -> str:
    """Exact below 100,000, and above that to three digits, as in 1.23M."""
    if count is None or count < 100_000:
        return "-" if count is None else f"{count:,}"
    rounded = round(count, 3 - len(str(count)))
    power = min((len(str(rounded)) - 1) // 3, 4)
    return f"{rounded / 1000**power:g}{' KMBT'[power]}"


def _span(idle: timedelta) -> str:
    minutes = idle / timedelta(minutes=1)
    return f"{minutes:.0f} min" if minutes < 120 else f"{minutes / 60:,.0f} h"


def _bar(counts: list[int | None]) -> Text:
    pieces, reached, drawn, whole = [], 0, 0, sum(filter(None, counts))
    for count, (glyph, colour) in zip(counts, _BUCKETS.values(), strict=True):
        if count:
            reached += count
            length = round(_BAR_WIDTH * reached / whole) - drawn
            pieces.append((glyph * length, colour))
            drawn += length
    return Text.assemble(*pieces)
