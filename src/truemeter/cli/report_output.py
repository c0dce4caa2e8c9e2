"""Prints a report as JSON or CSV, with every digit, and words the footer that CSV and the tables share."""

import sys
from collections.abc import Iterator
from textwrap import fill

from truemeter._base.money import digits
from truemeter._base.values import Json, counted
from truemeter.cli.terminal import plain, print_csv, print_json
from truemeter.findings import KINDS
from truemeter.logs.options import Options
from truemeter.logs.priced import LEFT_OPEN
from truemeter.logs.totals import Report
from truemeter.sums import CacheLoss

WIDTH = 100
_COUNTS = ("lines", "skipped_lines", "bad_lines", "merged_lines", "files", "other_files")
_DOUBTS = {
    "guessed_repeats": "Lines merged on a guess, since only a short id ties them to another",
    "undated_calls": "Calls with no time, which may or may not be in the period",
    "unitemized_sums": "Sums that hold more than the calls in these files",
    "disagreeing_spans": "Spans of one response that give different costs",
}
_LEFT_OPEN = "The log leaves out something that sets the price, such as the region or the cached count"


def as_json(report: Report, options: Options) -> None:
    found: Json = {
        "groups": [row.as_json() for row in report.rows],
        "totals": [row.as_json() for row in report.overall],
    }
    if options.cache:
        found["cache"] = [_loss_json(*each) for each in report.losses]
    found["no_total_because"] = dict(report.reasons.most_common())
    print_json(found | {name: report.counts[name] for name in (*_COUNTS, *_DOUBTS)})


def as_csv(report: Report, options: Options) -> None:
    if options.cache:
        print_csv([_loss_json(*each) for each in report.losses], text=("session", "model"))
    else:
        print_csv([row.as_json() for row in report.rows], text=options.by)
    print(*footer(report), sep="\n", file=sys.stderr)


def _loss_json(session: str, loss: CacheLoss) -> Json:
    return {
        "session": session,
        "time": loss.at and loss.at.isoformat(),
        "model": loss.model,
        "kind": loss.kind,
        "tokens": loss.tokens,
        "extra_cost": None if loss.extra_cost is None else digits(loss.extra_cost),
        "currency": loss.currency,
        "cause": loss.cause,
        "idle_seconds": None if loss.idle is None else int(loss.idle.total_seconds()),
    }


def footer(report: Report) -> Iterator[str]:
    counts = report.counts
    for code, requests in report.reasons.most_common():
        meaning = KINDS[code].meaning if code in KINDS else _LEFT_OPEN if code == LEFT_OPEN else "see `truemeter show`"
        yield fill(f"{requests:,} with no total, {plain(code)}: {meaning}", WIDTH, subsequent_indent="  ")
    yield from (f"{words}: {counts[kind]:,}" for kind, words in _DOUBTS.items() if counts[kind])
    if counts["other_files"]:
        yield f"Files not read, since they are not named as logs: {counts['other_files']:,}"
    yield (
        f"{counted(counts['lines'], 'line')}: {counts['merged_lines']:,} merged as repeats, "
        f"{counts['skipped_lines']:,} about no billed call, {counts['bad_lines']:,} bad"
    )
