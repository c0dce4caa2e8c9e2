"""Joins the pages of a provider's reports: each bucket once, and a note of which days they cover."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal

from truemeter._base.files import read_within, refuse_utf16
from truemeter.errors import InvalidInput, LimitExceeded
from truemeter.ledger.reconcile.csv_pages import read_csv
from truemeter.ledger.reconcile.figures import Cell, Figure, Measure
from truemeter.ledger.reconcile.json_pages import JsonPages
from truemeter.ledger.reconcile.notation import Locale
from truemeter.ledger.reconcile.pages import MAX_PAGES, Bucket, Page, Span, overlap
from truemeter.ledger.reconcile.rows import Report
from truemeter.limits import MAX_BODY_BYTES


@dataclass
class Export:
    """A provider's own figures, as `read_export` gives them."""

    provider: str | None = None
    """None for a plain CSV."""
    currency: str | None = None
    figures: dict[date, list[Figure]] = field(default_factory=lambda: defaultdict(list))
    covered: dict[Measure, set[date]] = field(default_factory=dict)
    """For each measure in the export, the days that the export is known to hold in full."""
    omits_quiet_days: bool = False
    """A day without traffic has no row, so a day before the first row or after the last may just be quiet."""
    omits_priority_cost: bool = False
    """Anthropic's Admin cost report leaves its Priority Tier out. Its analytics reports say that they hold all cost."""
    cut_short: bool = False
    """The latest page of a report says that another follows."""
    in_cents: bool = False
    """Every row's amount is a whole number of cents, so each may have been rounded."""
    repeated_rows: int = 0


def read_export(
    paths: Iterable[str | Path],
    *,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
) -> Export:
    """Read one provider's usage and cost reports.

    Args:
        paths: Files of JSON pages or CSV.
        decimal: The decimal mark, for a CSV that does not show whether `1,234` has a fraction.
        date_order: For a CSV that does not show which part of `01/02/2026` is the day.

    Raises:
        InvalidInput: A file cannot be read, a row is not understood, or two files disagree about the same time.
    """
    pages: list[Page] = []
    json_pages = JsonPages()
    for path in map(Path, [paths] if isinstance(paths, str | Path) else paths):
        try:
            pages += _read(path, json_pages, Locale(decimal, date_order))
        except OSError as error:
            raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
        except InvalidInput as error:
            raise type(error)(f"{path}: {error}") from None
    export = _described(pages)
    quiet = [page for page in pages if not page.buckets]
    for (measure, report), group in (_by_report(pages) or {("tokens", None): []}).items():
        # An empty page does not say which report it is from. Count it here if it covers time that this report lacks.
        spans = {span for page in group for span in page.spans}
        own = group + [page for page in quiet if spans.isdisjoint(page.spans)]
        days = _covered(own)
        export.cut_short |= _is_cut_short(own)
        export.covered[measure] = export.covered.get(measure, days) & days
        if report:
            _join(export, measure, report, group)
    return export


def _read(path: Path, json_pages: JsonPages, locale: Locale) -> list[Page]:
    with path.open("rb") as file:
        data = read_within(file, MAX_BODY_BYTES)
    refuse_utf16(data, "CSV UTF-8")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InvalidInput("it is a workbook or an archive: save it as CSV UTF-8")
    if (first := re.match(rb"(?:\xef\xbb\xbf)?+\s*+(.)", data)) is None:
        raise InvalidInput("it is empty")
    if first[1] in b"[{":
        pages = list(islice(json_pages.read(data.decode("utf-8-sig", errors="replace")), MAX_PAGES + 1))
        if len(pages) > MAX_PAGES:
            raise LimitExceeded(f"it has more than the limit of {MAX_PAGES:,} pages")
        return pages
    return read_csv(data, locale)


def _described(pages: list[Page]) -> Export:
    """An export with all that is true of the pages as a whole, and no figures yet."""
    providers = {report.provider for page in pages for report in page.buckets}
    currencies = {currency for page in pages for currency in page.currencies}
    for what, found in (("providers", providers), ("currencies", currencies)):
        if len(found) > 1:
            raise InvalidInput(f"the files mix {what}: {', '.join(sorted(name or 'plain CSV' for name in found))}")
    if providers and not any(buckets for page in pages for buckets in page.buckets.values()):
        raise InvalidInput("the files have rows, but no billed tokens and no costs: add the provider's cost report")
    return Export(
        provider=next(iter(providers), None),
        currency=next(iter(currencies), None),
        omits_quiet_days=not any(page.lists_quiet_days or page.has_more for page in pages),
        omits_priority_cost="anthropic" in providers and not any(page.has_list_amounts for page in pages),
        in_cents=all(page.in_cents for page in pages),
        repeated_rows=sum(page.repeated_rows for page in pages),
    )


def _by_report(pages: list[Page]) -> dict[tuple[Measure, Report | None], list[Page]]:
    ignored = {"quantity"} if any(page.lacks_quantities for page in pages) else set()
    groups: dict[tuple[Measure, Report | None], list[Page]] = defaultdict(list)
    for page in pages:
        for report in page.buckets:
            for measure in sorted(_measures(page, report) - ignored):
                groups[measure, report].append(page)
    return groups


def _join(export: Export, measure: Measure, report: Report, pages: list[Page]) -> None:
    joined: dict[Span, Bucket] = {}
    # A row with both tokens and a cost is joined once for each, and must be counted as one repeat.
    counts_repeats = measure == "money" or "money" not in _measures(pages[0], report)
    for page in pages:
        for span, bucket in page.buckets[report].items():
            if all(cell.measure != measure for cell in bucket.sums):
                continue
            if span in joined:
                joined[span], repeats = _merged(span, joined[span], bucket, measure, report)
                export.repeated_rows += repeats * counts_repeats
            else:
                joined[span] = bucket
    spans = sorted(joined)
    for first, second in pairwise(spans):
        if second.start < first.end:
            raise overlap(second, "in buckets of different widths")
    for span in spans:
        export.figures[span.start.date()] += (
            Figure(*cell, total.value, total.rows, total.zero_rows)
            for cell, total in joined[span].sums.items()
            if cell.measure == measure
        )


def _merged(span: Span, earlier: Bucket, later: Bucket, measure: Measure, report: Report) -> tuple[Bucket, int]:
    """One bucket for a span that two pages hold, and the number of rows that were repeats."""
    regrouped = earlier.grouped_by != later.grouped_by
    # Two projects or users can have equal sums by chance, so a repeat must have the same owners too. Its other columns
    # need not match, since a spreadsheet may have changed False to FALSCH. In a plain CSV, any column can be an owner.
    same_owners = earlier.owners == later.owners if report.provider else earlier.rows.keys() == later.rows.keys()
    if (regrouped or same_owners) and _values(earlier, measure) == _values(later, measure):
        return earlier, len(later.rows)
    if regrouped:
        raise overlap(span, "grouped in two ways, with different figures")
    if earlier.rows.keys().isdisjoint(later.rows):
        return earlier.plus(later), 0
    smaller, larger = sorted((earlier, later), key=lambda bucket: len(bucket.rows))
    if smaller.rows.items() <= larger.rows.items():
        return larger, len(smaller.rows)
    raise overlap(span, "twice, with different figures")


def _measures(page: Page, report: Report) -> set[Measure]:
    return {cell.measure for bucket in page.buckets[report].values() for cell in bucket.sums}


def _values(bucket: Bucket, measure: Measure) -> dict[Cell, Decimal]:
    return {cell: total.value for cell, total in bucket.sums.items() if total.value and cell.measure == measure}


def _is_cut_short(pages: list[Page]) -> bool:
    ends = [(max(page.spans), not page.has_more) for page in pages if page.spans]
    return bool(ends) and not max(ends)[1]


def _covered(pages: list[Page]) -> set[date]:
    """The days that the pages of one report hold in full."""
    reached: dict[date, timedelta] = {}
    for start, end in sorted({span for page in pages if page.lists_quiet_days for span in page.spans}):
        midnight = start.replace(hour=0, minute=0, second=0, microsecond=0)
        if start - midnight <= reached.get(start.date(), timedelta(0)):
            reached[start.date()] = max(end - midnight, reached.get(start.date(), timedelta(0)))
    days = {day for day, length in reached.items() if length == timedelta(days=1)}
    # Where quiet days have no rows, the days from the first row to the last are covered. Flat rows come in no order
    # of time, so they cover nothing until their last page is there.
    flat = [page for page in pages if page.is_flat]
    for group in (flat, *([page] for page in pages if not page.lists_quiet_days and not page.is_flat)):
        dates = [span.start.date() for page in group for span in page.spans]
        if dates and not all(page.has_more for page in group):
            first = min(dates)
            days |= {first + timedelta(n) for n in range(min((max(dates) - first).days + 1, 40_000))}
    return days
