"""Reads a CSV file row by row, as a dashboard writes it or as a spreadsheet saves it again."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial

from truemeter._base.values import Json, quoted
from truemeter.errors import InvalidInput, LimitExceeded
from truemeter.ledger.reconcile.notation import Kind, Locale, Notation
from truemeter.ledger.reconcile.pages import DAY, ENDS, MAX_PAGES, STARTS, Page, Span
from truemeter.ledger.reconcile.rows import AMOUNT_COLUMNS, PLAIN_COLUMNS, is_count, report_of
from truemeter.limits import MAX_NAMES

_BLANK = frozenset(("", "--", "-", "null", "none", "n/a", "nan"))
_TOTAL = re.compile(r"\b((sub)?total(s|e)?|sum(me|a)?|somme|gesamt\w*|ergebnis)\b", re.IGNORECASE)
_NAMING = ("model", "line_item", "token_type")
# Columns of Azure's cost exports, and of the FOCUS format that other clouds write too. Their meters, such as
# "5.4 inp Gl 1M Tokens", name no model id, and the service that bills a model has changed its name before.
_CLOUD_COLUMNS = frozenset(
    (
        "metercategory",
        "metersubcategory",
        "metername",
        "meterid",
        "meter",
        "consumedservice",
        "servicename",
        "servicefamily",
        "resourceid",
        "resourcetype",
        "resourcegroup",
        "resourcegroupname",
        "subscriptionid",
        "subscriptionname",
        "billingaccountid",
    )
)
_SIGNS = {"€": "EUR", "£": "GBP"}


class _Table:
    """The rows under one header. A header further down the file starts another download, and so another table."""

    def __init__(self, names: list[str]) -> None:
        self.names, self.report = names, report_of(names)
        self.starts, self.ends = ([name for name in wanted if name in names] for wanted in (STARTS, ENDS))
        self.columns: dict[Kind, list[str]] = {
            "count": [name for name in names if is_count(name)],
            "amount": [name for name in names if name in AMOUNT_COLUMNS],
            "date": self.starts + self.ends,
        }
        self.page = Page(lists_quiet_days="start_time" in names)
        self._signs_of_use = [*self.columns["count"], *(name for name in _NAMING if name in names)]
        self._first_without_cost: int | None = None
        self._has_cost = False

    def add(self, line: int, row: Json, notation: Notation) -> None:
        start, end = _time(notation, row, self.starts), _time(notation, row, self.ends)
        if start is None:
            raise InvalidInput("it has no date: if it is a sum, label it Total")
        if end is None:
            row["time_of_day"] = start.time()  # it tells hourly rows apart
            start = start.replace(hour=0, minute=0, second=0, microsecond=0)
        span = Span(start, end or start + DAY)
        is_used = any([row[name] for name in self._signs_of_use])  # noqa: C419 - quicker for a few items
        if cost := row.get("cost"):
            self._has_cost = True
            self.page.currencies.update(code for sign, code in _SIGNS.items() if sign in cost)
        elif is_used and "cost" in row:
            self._first_without_cost = self._first_without_cost or line
        for name in self.columns["count"]:
            row[name] = row[name] and notation.count(row[name])
        for name in self.columns["amount"]:
            is_used = is_used or row[name] is not None
            row[name] = row[name] and notation.number(row[name])
        if self.report and is_used:
            self.page.add(span, self.report, row)
        else:
            self.page.cover(span)

    def finished(self) -> Page:
        # A plain file may leave its cost column empty throughout, and then only its tokens are compared.
        if self._first_without_cost and (self._has_cost or not self.columns["count"]):
            raise InvalidInput(f"line {self._first_without_cost}: its cost is empty, which is not the same as 0")
        return self.page


def read_csv(data: bytes, locale: Locale) -> list[Page]:
    separator = _separator(data[:100_000].decode("utf-8-sig", errors="replace"))
    notation, tables = Notation(partial(_cells, data, separator), separator, locale), []
    for line, table, row in _rows(data, separator):
        if row is None:
            tables.append(table)
            if len(tables) > MAX_PAGES:
                raise LimitExceeded(f"it has more than the limit of {MAX_PAGES:,} headers")
            continue
        try:
            table.add(line, row, notation)
        except InvalidInput as error:
            # Looking through the file for its notation can find a fault on a later line, which names that line.
            raise error if str(error).startswith("line ") else type(error)(f"line {line}: {error}") from None
        except OverflowError as error:
            raise InvalidInput(f"line {line}: {error}") from None
    return [table.finished() for table in tables]


def _rows(data: bytes, separator: str) -> Iterator[tuple[int, _Table, Json | None]]:
    """Each row with its line number and its table. A header is given as None, and an empty cell as None too."""
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    table, date_at = None, 0
    try:
        for cells in reader:
            line = reader.line_num
            if len(cells) > MAX_NAMES:
                raise LimitExceeded(f"line {line} has more than the limit of {MAX_NAMES} columns")
            cells = [cell.strip().removeprefix("'") for cell in cells]
            if table is None or len(cells) <= date_at or not _is_date(cells[date_at]):
                if _is_header(names := [_name(cell) for cell in cells]):
                    if repeated := [name for name in set(names) if name and names.count(name) > 1]:
                        raise InvalidInput(f"line {line}: the column {quoted(repeated[0])} is there twice")
                    table = _Table(names)
                    date_at = min(map(names.index, table.starts))
                    yield line, table, None
                    continue
                if table is None or not any(cells) or _is_remark(cells, table):
                    continue
            if len(cells) != len(table.names):
                if any(cells[len(table.names) :]):
                    raise InvalidInput(f"line {line} has more cells than the header")
                cells += [""] * (len(table.names) - len(cells))
            values = [None if cell.lower() in _BLANK else cell for cell in cells]
            yield line, table, dict(zip(table.names, values, strict=False))
    except csv.Error as error:
        raise InvalidInput(f"line {reader.line_num}: {error}") from None


def _cells(data: bytes, separator: str, kind: Kind) -> Iterator[str]:
    rows = _rows(data, separator)
    return (row[name] for _, table, row in rows if row for name in table.columns[kind] if row[name])


@lru_cache(maxsize=1024)
def _is_date(cell: str) -> bool:
    """A quick test that spares most rows the slower ones for a header, a sum or a note."""
    return cell[:1].isdigit() and not _TOTAL.search(cell)


def _is_remark(cells: list[str], table: _Table) -> bool:
    """A sum or a note that someone added. A row with a date is data, even if a project in it is called Total."""
    filled = [cell for cell in cells if cell]
    labels = [cell for name, cell in zip(table.names, cells, strict=False) if cell and name in STARTS][:1] or filled
    if len(filled) == 1 and re.match(r"#|[^\W\d]+:? [^\W\d]", filled[0]):
        return True
    return labels[0].startswith("# ") or any(map(_TOTAL.search, labels))


def _name(cell: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", cell.lower()).strip("_")


def _is_header(names: list[str]) -> bool:
    spelled = {name.replace("_", "") for name in names}
    if not spelled.isdisjoint(_CLOUD_COLUMNS) and "model" not in spelled and any("cost" in name for name in spelled):
        raise InvalidInput(
            "it is a cloud's cost export, which has other services beside the models: keep only the models' rows, "
            "and only the columns `date`, `cost` and `currency`"
        )
    if set(names).isdisjoint(STARTS):
        return False
    if "date" in names and "input_tokens" in names and "fresh_input_tokens" not in names:
        raise InvalidInput("input_tokens may or may not include the cache: give the rest of it as fresh_input_tokens")
    figures = {name for name in names if re.search("token|cost|amount|price|spend|usd", name)}
    if "date" in names and (unread := sorted(figures - PLAIN_COLUMNS)):
        raise InvalidInput(
            f"a plain CSV has no column {quoted(unread[0])}: its figures are {', '.join(sorted(PLAIN_COLUMNS))}"
        )
    # OpenAI's export of a window with no usage at all has only the four columns of times.
    return report_of(names) is not None or set(names) - {""} == {*STARTS[:2], *ENDS[:2]}


def _separator(start: str) -> str:
    for line in start.splitlines()[:50]:
        for separator in ",;\t|":
            if _is_header([_name(cell) for cell in line.split(separator)]):
                return separator
    raise InvalidInput(
        "it has no header that truemeter knows: expected an OpenAI or Anthropic export, "
        "or a plain CSV with a date column and token or cost columns"
    )


def _time(notation: Notation, row: Json, names: list[str]) -> datetime | None:
    """The time in the first of these columns that is readable. A spreadsheet can round a Unix time to 1.80E+09."""
    values = [row[name] for name in names if row[name]]
    for value in values[:-1]:
        with suppress(InvalidInput):
            return notation.time(value)
    return notation.time(values[-1]) if values else None
