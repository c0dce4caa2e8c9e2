"""`truemeter report`."""

import re
import sys
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Annotated

import typer

from truemeter._base.values import counted
from truemeter.adapter.registry import resolve
from truemeter.cli import report_output
from truemeter.cli.terminal import CsvOption, JsonOption, RatesOption, choices, complain, inputs
from truemeter.errors import InvalidInput
from truemeter.logs.options import GROUPS, Options
from truemeter.logs.reading import formats
from truemeter.logs.report import collect_seldom, read, usual_paths
from truemeter.pricing import load_rates


def report(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Logs, or folders of them. Default: stdin, or at a terminal the agents' usual folders."),
    ] = None,
    by: Annotated[list[str] | None, typer.Option(help=f"{', '.join(GROUPS)}. Default: model.")] = None,
    since: Annotated[str | None, typer.Option(help="The first day, or a time.")] = None,
    until: Annotated[str | None, typer.Option(help="The last day, or the time at which to stop.")] = None,
    timezone: Annotated[str, typer.Option(help="Of days, weeks and months, such as Europe/Paris or +05:30.")] = "UTC",
    cache: Annotated[bool, typer.Option("--cache", help="Show what cache misses cost, by cause.")] = False,
    provider: Annotated[str | None, typer.Option(help="The provider of the lines that name none.")] = None,
    model: Annotated[str | None, typer.Option(help="The model of the lines that name none.")] = None,
    region: Annotated[str | None, typer.Option(help="global or regional, for Claude on Bedrock or Vertex.")] = None,
    no_forks: Annotated[bool, typer.Option("--no-forks", help="Say that no session is a fork of another.")] = False,
    rates: RatesOption = None,
    as_json: JsonOption = False,
    as_csv: CsvOption = False,
) -> None:
    """Total logs of calls: where the tokens and the money went."""
    collect_seldom()
    if provider:
        resolve(provider)
    zone = _zone(timezone)
    options = Options(
        by=choices(by, *GROUPS) or ["model"],
        provider=provider,
        model=model,
        region=region,
        rates=load_rates(rates) if rates else None,
        timezone=zone,
        since=_moment(since, zone, days_later=0) if since else None,
        before=_moment(until, zone, days_later=1) if until else None,
        cache=cache,
        no_forks=no_forks,
    )
    if options.since and options.before and options.since >= options.before:
        raise InvalidInput("--since is after --until")
    paths = _usual_paths() if not files and sys.stdin.isatty() else inputs(files)
    for fault in formats().faults:
        complain(fault)
    try:
        result = read(paths, options, lambda lines: _show_progress(f"{lines:,} lines"))
    finally:
        _show_progress("")
    for (place, message), count in result.faults.items():
        complain(f"{place}: {message}" + (f" (and {counted(count - 1, 'more line')} like it)" if count > 1 else ""))
    if others := result.counts["bad_lines"] - result.faults.total():
        complain(f"and {counted(others, 'bad line')} of other kinds")
    if as_json:
        report_output.as_json(result)
    elif as_csv:
        report_output.as_csv(result)
    else:
        from truemeter.cli.report_tables import as_tables  # only tables need Rich, which loads slowly

        as_tables(result)
    raise typer.Exit(bool(result.counts["bad_lines"]) or not all(row.has_total for row in result.overall))


def _usual_paths() -> list[Path]:
    if not (paths := usual_paths()):
        raise InvalidInput("no agent has left logs in its usual folder: give a file or a folder, or pipe a log in")
    for path in paths:
        complain(f"reading {path}")
    return paths


def _zone(name: str) -> tzinfo:
    if name.strip().upper() in ("UTC", "Z"):
        return UTC
    from zoneinfo import ZoneInfo, available_timezones

    try:
        if name.startswith(("+", "-")):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except (ValueError, LookupError, OSError):
        if spelt := next((each for each in available_timezones() if each.lower() == name.strip().lower()), None):
            return ZoneInfo(spelt)
        raise InvalidInput(f"{name!r} is no time zone: write it as Europe/Paris or +05:30") from None


def _moment(written: str, zone: tzinfo, *, days_later: int) -> datetime:
    """A time, or the start of a day. A bare day is moved by `days_later`, so that `--until` includes it."""
    try:
        if day := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)", written.strip()):
            year, month, date = map(int, filter(None, day.groups()))
            return datetime(year, month, date, tzinfo=zone) + timedelta(days=days_later)
        moment = datetime.fromisoformat(written.strip())
    except (ValueError, OverflowError):
        raise InvalidInput(f"{written!r} is no day or time: write it as 2026-12-31 or 2026-12-31T18:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def _show_progress(text: str) -> None:
    """On a terminal, write over the text before."""
    if sys.stderr.isatty():
        print(f"{text:20}", end="\r", file=sys.stderr, flush=True)
