"""Reads the JSON of OpenAI's and Anthropic's report APIs into pages.

A page's `data` holds either time buckets with `results`, or flat rows that each carry their own time. Flat rows are
sorted by amount unless asked otherwise, so any day can continue on the next page, and a download is read as one.
"""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from truemeter._base.jsontext import values_in
from truemeter._base.values import Json, each, quoted, to_time, view
from truemeter.errors import InvalidInput
from truemeter.ledger.reconcile.pages import Page, Span, dimensions_of
from truemeter.ledger.reconcile.rows import Report, report_of

_SECTIONS = ("group", "usage", "cost", "cache_creation", "server_tool_use")
"""Objects in a row whose fields are read as the row's own."""
_CHANGEABLE = ("name", "email_address", "deleted")
"""Fields of an actor that can differ between two downloads of one row."""
_TOP_GROUPS = 100


class JsonPages:
    """Takes files one after another, since a download of flat rows can go on from one file to the next."""

    def __init__(self) -> None:
        self._unfinished: dict[Report, Page] = {}
        self._has_actors = False

    def read(self, content: str) -> Iterator[Page]:
        """The new pages in a file. Buckets or rows outside any page, as from an SDK's paging, form one last page."""
        loose = []
        for value in values_in(content, exact=True):
            if isinstance(view(value).get("data"), list):
                yield from self._page(value["data"], has_more=value.get("has_more") is True)
            elif view(value).keys() & {"start_time", "starting_at"}:
                loose.append(value)
            else:
                raise InvalidInput("it is not a page of a usage or cost report: it has no list under `data`")
        if loose:
            yield from self._page(loose, has_more=False)

    def _page(self, data: list[Any], *, has_more: bool) -> Iterator[Page]:
        page, flat = Page(has_more=has_more), []
        for item in each(data):
            if (results := item.get("results", item.get("result"))) is None:
                flat.append((_span(item), _row(item)))
            else:
                _add_bucket(page, _span(item), results)
        if page.spans:
            yield page
        if flat or not data:
            yield from self._flat(flat, has_more=has_more)

    def _flat(self, rows: list[tuple[Span, Json]], *, has_more: bool) -> Iterator[Page]:
        self._has_actors |= any(row.get("actor") for _, row in rows)
        seen: Counter[object] = Counter()
        touched: dict[Report, Page] = {}
        for span, row in rows:
            report = _report(row)
            if report not in self._unfinished:
                self._unfinished[report] = Page(lists_quiet_days=False, is_flat=True)
                yield self._unfinished[report]
            page = touched[report] = self._unfinished[report]
            # Each actor that Anthropic cannot name has its own row with a null actor. Those rows can be identical, so
            # they are numbered to keep them from counting as repeats.
            hidden = not row.get("actor")
            if hidden:
                alike = span, report, dimensions_of(row)
                row["nth"] = seen[alike] or None
                seen[alike] += 1
            page.add(span, report, row, unique=not (hidden and self._has_actors))
            page.has_list_amounts |= "list_amount" in row
        # The last page of a download can be empty.
        for report, page in (touched or dict(self._unfinished)).items():
            page.has_more = has_more
            if not has_more:
                del self._unfinished[report]


def _add_bucket(page: Page, span: Span, results: object) -> None:
    if not isinstance(results, list):
        raise InvalidInput("a bucket's results are not a list")
    page.cover(span)
    rows = [_row(result) for result in each(results)]
    # Claude Enterprise's bucketed reports, the only ones with `product`, silently keep only the largest groups.
    if len(rows) >= _TOP_GROUPS and "product" in rows[0]:
        groups = {dimensions_of(row | {"cost_type": None, "token_type": None}) for row in rows}
        if _TOP_GROUPS in (len(rows), len(groups)):
            raise InvalidInput(
                f"the bucket from {span.start:%Y-%m-%d %H:%M} has {_TOP_GROUPS} groups, and this report drops any "
                "beyond that: download it grouped by fewer dimensions"
            )
    for row in rows:
        page.add(span, _report(row), row)
        page.has_list_amounts |= "list_amount" in row


def _span(item: Json) -> Span:
    times = item.get("start_time") or item.get("starting_at"), item.get("end_time") or item.get("ending_at")
    start, end = (to_time(int(at) if isinstance(at, Decimal) and 0 < at.adjusted() < 13 else at) for at in times)
    if start is None or end is None:
        raise InvalidInput("a row has no valid start and end: download the report with a bucket width of 1d or less")
    return Span(start, end)


def _report(row: Json) -> Report:
    if (report := report_of(row, row.get("object"))) is None:
        what = quoted(row["object"]) if row.get("object") else f"with the fields {quoted(', '.join(row))}"
        raise InvalidInput(f"a row {what} is from no usage or cost report that truemeter knows")
    if "amount" in row and row.keys() & {"input_tokens", "uncached_input_tokens"}:
        raise InvalidInput("a row has both tokens and an amount, which no report that truemeter knows has")
    if row.get("rbac_group_id"):
        raise InvalidInput(
            "it is grouped by rbac_group_id, which counts a user in full for each of their groups: "
            "download it without that grouping"
        )
    return report


def _row(result: Json) -> Json:
    """A JSON result as one flat row, under the names that the same report has as CSV."""
    row = dict(result)
    for name in _SECTIONS:
        if isinstance(row.get(name), dict):
            row |= row.pop(name)
    if isinstance(amount := row.get("amount"), dict):
        row |= {"amount_value": amount.get("value"), "amount_currency": amount.get("currency")}
    if isinstance(actor := row.get("actor"), dict):
        row["actor"] = {name: value for name, value in actor.items() if name not in _CHANGEABLE}
    return {name: _spelled(value) if isinstance(value, dict) else value for name, value in row.items()}


def _spelled(value: Json, depth: int = 2) -> str:
    """An actor or tags as text that does not depend on the order of their keys, or on which nulls were written."""
    fields = ((name.lower(), item) for name, item in value.items() if item is not None)
    return repr(
        sorted((name, _spelled(it, depth - 1) if depth and isinstance(it, dict) else str(it)) for name, it in fields)
    )
