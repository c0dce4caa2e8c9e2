"""Prints a report as JSON or CSV, with every digit, and words the notes that CSV and the tables share."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from truemeter._base.money import digits, exact_sum
from truemeter._base.values import Json, counted
from truemeter.cli.terminal import print_csv, print_json, wrapped
from truemeter.findings import KINDS
from truemeter.logs.entries import GAPS, LEFT_OPEN, NO_RATES
from truemeter.logs.identity import DISAGREEING, GUESSED
from truemeter.logs.summaries import UNITEMIZED
from truemeter.logs.totals import UNDATED, Report
from truemeter.sums.cache import CacheLoss, Cause

_COUNTS = ("lines", "skipped_lines", "bad_lines", "merged_lines", "files", "other_files", "logged_costs")
_REASONS = {code: gap.value for gap, code in GAPS.items()} | {
    GUESSED: "Lines that may repeat another, or may be calls of their own",
    UNDATED: "Calls that may or may not be in the period",
    UNITEMIZED: "Sums with more than their calls, where the rest may be counted already",
    DISAGREEING: "Lines with one response id that differ in cost, or may be separate calls",
    LEFT_OPEN: "The log leaves out something that sets the price, such as the region, the tier or the cached count",
}


class CauseTotal(NamedTuple):
    cause: Cause
    currency: str
    losses: int
    extra_cost: Decimal
    """Of the losses whose cost is known."""
    unpriced_losses: int

    @property
    def has_cost(self) -> bool:
        return self.unpriced_losses < self.losses


def by_cause(report: Report) -> list[CauseTotal]:
    """The losses by cause, dearest first. A write that went unread because of a miss is counted with that miss."""
    found: defaultdict[tuple[Cause, str], list[CacheLoss]] = defaultdict(list)
    for _, loss in report.losses:
        if loss.kind == "miss" or loss.cause == "no-later-call":
            found[loss.cause, loss.currency].append(loss)
    totals = []
    for key, losses in found.items():
        known = [loss.extra_cost for loss in losses if loss.extra_cost is not None]
        totals.append(CauseTotal(*key, len(losses), exact_sum(known), len(losses) - len(known)))
    return sorted(totals, key=lambda total: total.extra_cost, reverse=True)


def as_json(report: Report) -> None:
    found: Json = {
        "groups": [row.as_json() for row in report.rows],
        "totals": [row.as_json() for row in report.overall],
    }
    if report.options.cache:
        found["cache_causes"] = [_cause_json(each) for each in by_cause(report)]
        found["cache"] = [_loss_json(*each) for each in report.losses]
    no_total: Counter[str] = Counter()
    for reason, count in report.reasons.most_common():
        no_total[reason.code] += count
    found["no_total_because"] = no_total
    found["no_high_because"] = {each.code: count for each, count in report.reasons.most_common() if not each.has_top}
    print_json(found | {name: report.counts[name] for name in _COUNTS})


def as_csv(report: Report) -> None:
    if report.options.cache:
        print_csv([_loss_json(*each) for each in report.losses], text=("session", "model"))
    else:
        print_csv([row.as_json() for row in report.rows], text=report.options.by)
    print(*footer(report), sep="\n", file=sys.stderr)


def _cause_json(total: CauseTotal) -> Json:
    return total._asdict() | {"extra_cost": digits(total.extra_cost) if total.has_cost else None}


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
    for has_top, title in ((True, "Within the range:"), (False, "With no upper bound, and so not in the top:")):
        named = [
            (count, _meaning(each.code)) for each, count in report.reasons.most_common() if each.has_top == has_top
        ]
        if counts["bad_lines"] and not has_top:
            named.append((counts["bad_lines"], "Bad lines, which may be calls"))
        if named:
            yield title
            yield from (wrapped(f"{count:>7,}  {words}", indent=9) for count, words in named)
    if any(each.code in NO_RATES for each in report.reasons):
        yield "Give --rates for what has none, and --model for a log that names no model."
    if not report.options.no_forks and any(each.code == UNITEMIZED for each in report.reasons):
        yield "A fork's totals hold its parent's. If no session is a fork, give --no-forks."
    if counts["logged_costs"]:
        yield f"Priced at the log's own cost, since there are no rates: {counts['logged_costs']:,}"
    if counts["other_files"]:
        yield f"Files not read, since they are not named as logs: {counts['other_files']:,}"
    yield (
        f"{counted(counts['lines'], 'line')}: {counts['merged_lines']:,} merged as repeats, "
        f"{counts['skipped_lines']:,} about no billed call, {counts['bad_lines']:,} bad"
    )


def _meaning(code: str) -> str:
    return _REASONS.get(code) or f"{KINDS[code].meaning if code in KINDS else 'See `truemeter show`'} ({code})"
