"""A page of a report, added up as it is read. No row is kept, so a large file needs little memory."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from truemeter._base.money import EXACT, ZERO
from truemeter._base.values import Json, text
from truemeter.errors import InvalidInput, LimitExceeded
from truemeter.ledger.reconcile.figures import CLASSES, Cell
from truemeter.ledger.reconcile.rows import AMOUNT_COLUMNS, Report, Values, is_count

STARTS = ("start_time", "start_time_iso", "usage_date_utc", "date", "starting_at")
ENDS = ("end_time", "end_time_iso", "ending_at")
DAY = timedelta(days=1)
MAX_SUMS = 1_000_000
"""Of time buckets, and of sums by bucket, model and token class, in one page."""
MAX_PAGES = 100_000
"""Of JSON pages, or of CSV headers, in one file."""
_CENT = Decimal("0.01")
_NOT_DIMENSIONS = {*STARTS, *ENDS, *AMOUNT_COLUMNS, "", "currency", "amount_currency", "object"}


class Span(NamedTuple):
    start: datetime
    end: datetime


@dataclass(slots=True)
class Sum:
    value: Decimal = ZERO
    rows: int = 0
    zero_rows: int = 0


@dataclass(slots=True)
class Bucket:
    """The rows of one report for one span of time."""

    sums: dict[Cell, Sum] = field(default_factory=dict)
    rows: dict[int, int] = field(default_factory=dict)
    """The hash of each row's dimensions, and the hash of its figures. They are enough to recognize a repeat."""
    owners: int = 0
    """A checksum of whose the rows are: their projects, keys, users and tags."""
    grouped_by: tuple[str, ...] = ()
    is_joined: bool = False
    """It was made by `plus`, and belongs to no page."""

    def plus(self, other: "Bucket") -> "Bucket":
        """A page's bucket is left as it is. A joined one is extended, so that many pages join in linear time."""
        joined = self if self.is_joined else Bucket(grouped_by=self.grouped_by, is_joined=True).plus(self)
        for cell, part in other.sums.items():
            old = joined.sums.get(cell, Sum())
            value = EXACT.add(old.value, part.value)
            joined.sums[cell] = Sum(value, old.rows + part.rows, old.zero_rows + part.zero_rows)
        joined.rows |= other.rows
        joined.owners += other.owners
        return joined


@dataclass
class Page:
    """One JSON page of buckets, one CSV download, or all the pages of one download of flat rows."""

    lists_quiet_days: bool = True
    is_flat: bool = False
    has_more: bool = False
    spans: set[Span] = field(default_factory=set)
    buckets: dict[Report, dict[Span, Bucket]] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    repeated_rows: int = 0
    in_cents: bool = True
    """Every amount is a whole number of cents, so each may have been rounded."""
    lacks_quantities: bool = False
    """A charge for tokens does not say how many, so the page's quantities are not all of its tokens."""
    has_list_amounts: bool = False
    _sums: int = 0

    def cover(self, span: Span) -> None:
        """Note that the page holds this span of time, even if it has no row for it."""
        if span in self.spans:
            return
        if (
            not timedelta(0) < span.end - span.start <= DAY
            or span.start.date() != (span.end - timedelta.resolution).date()
        ):
            raise InvalidInput(
                f"the figures from {span.start:%Y-%m-%d %H:%M} are not within one UTC day: "
                "download the report with a bucket width of 1d or less"
            )
        self.spans.add(span)
        _within_limit(len(self.spans))

    def add(self, span: Span, report: Report, row: Json, *, unique: bool = False) -> None:
        """Add a row, unless it repeats an earlier one. With `unique`, the same row with other figures is an error."""
        self.cover(span)
        buckets, values = self.buckets.setdefault(report, {}), report.read(row)
        if not values:
            return
        bucket = buckets.get(span) or buckets.setdefault(span, Bucket())
        names, labels = dimensions_of(row)
        key, figures = hash((names, labels)), hash(tuple(values))
        earlier = bucket.rows.get(key)
        # A provider writes no row twice, so a second copy was pasted in. The rows of a plain CSV all count.
        if report.provider and earlier == figures:
            self.repeated_rows += 1
            return
        if unique and earlier is not None:
            raise overlap(span, "twice, with different figures")
        bucket.rows[key] = figures if earlier is None else earlier + figures
        bucket.owners += hash(tuple([labels[at] for at in _owners_in(names)]))
        if names != bucket.grouped_by:
            bucket.grouped_by = _dimensions(frozenset((*names, *bucket.grouped_by)))
        self._add_up(bucket, values)
        if currency := text(row.get("currency") or row.get("amount_currency") or ("cost_usd" in row and "USD")):
            self.currencies.add(currency.strip().upper())

    def _add_up(self, bucket: Bucket, values: Values) -> None:
        for cell, value in values:
            if (total := bucket.sums.get(cell)) is None:
                total = bucket.sums[cell] = Sum()
                self._sums += 1
                _within_limit(self._sums)
            total.value = EXACT.add(total.value, value)
            total.rows += 1
            total.zero_rows += not value
            if cell.measure == "money":
                self.in_cents = self.in_cents and not EXACT.remainder(value, _CENT)
                self.lacks_quantities |= len(values) == 1 and cell.token_class in CLASSES and bool(value)


def dimensions_of(row: Json) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names and values that tell a row from the others in its bucket: all but its times and its figures."""
    names = _dimensions(tuple([name for name, value in row.items() if value is not None]))
    return names, tuple([str(row[name]).lower() for name in names])


def overlap(span: Span, how: str) -> InvalidInput:
    return InvalidInput(f"the files hold {span.start:%Y-%m-%d %H:%M} {how}: keep only the latest download of it")


@lru_cache(maxsize=1024)
def _dimensions(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in names if name not in _NOT_DIMENSIONS and not is_count(name)))


@lru_cache(maxsize=1024)
def _owners_in(names: tuple[str, ...]) -> list[int]:
    return [at for at, name in enumerate(names) if name.endswith(("_id", "actor", "tags", "workspace", "api_key"))]


def _within_limit(count: int) -> None:
    if count > MAX_SUMS:
        raise LimitExceeded(
            f"it has more than the limit of {MAX_SUMS:,} sums by time, model and token class: download it by day"
        )
