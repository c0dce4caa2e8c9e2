"""What one call contributes to a total, as a value that can be added to others."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from truemeter._base.money import EXACT, ZERO, exact_sum, tidy
from truemeter.pricing import Bill
from truemeter.record import UsageRecord

_AT_ONCE = 4096


class Sums(NamedTuple):
    """The sums of one call, or of several in one currency. `Sums()` is the sums of no call.

    Each field adds up as SQL's SUM does: a call that lacks the figure is left out, and the sum is None if every call
    lacks it. So a database can store `Sums.of(...)` in columns, and give `Sums(*row)` back for a group.
    """

    requests: int = 0
    new_tokens: int | None = None
    cached_tokens: int | None = None
    written_tokens: int | None = None
    output_tokens: int | None = None
    split_input_tokens: int | None = None
    """All input of the calls whose input can be divided into new, cached and written. The hit rate is over these."""
    split_cached_tokens: int | None = None
    """The cached tokens of those same calls."""
    incomplete_requests: int = 0
    """Calls whose usage is partial or missing."""
    review_requests: int = 0
    unpriced_requests: int = 0
    """Calls with a range in place of a total."""
    unbounded_requests: int = 0
    """Calls whose range has no upper end."""
    cost: Decimal | None = None
    """Of the calls that have a total."""
    cache_savings: Decimal | None = None
    """Of the calls whose saving is known."""
    unpriced_low: Decimal = ZERO
    """The least that the calls with no total cost."""
    unpriced_high: Decimal = ZERO
    """The most that they cost, without those in `unbounded_requests`."""

    @classmethod
    def of(cls, usage: UsageRecord | None, bill: Bill | None) -> "Sums":
        """One call. Without a record its tokens are unknown, and without a bill so is its cost."""
        new = cached = written = output = whole = hits = None
        if usage is not None:
            new, cached = usage.fresh_input_tokens, usage.cache_read_tokens
            written, output = usage.net_write_tokens, usage.total_output_tokens
            # A cached count above the input is still what the provider said it read. But the whole input is then
            # unknown, so the call stays out of the hit rate, which it could push above 100%.
            if new is not None:
                whole, hits = usage.total_input_tokens, cached
        tokens = (1, new, cached, written, output, whole, hits, 0 if usage and usage.status == "complete" else 1)
        if bill is None:
            return cls(*tokens, 1, 1, 1)
        if (total := bill.total) is not None:
            review = 1 if bill.findings and bill.needs_review else 0
            return cls(*tokens, review, 0, 0, total, bill.cache_savings)
        high = ZERO if bill.high is None else bill.high
        return cls(*tokens, 1, 1, int(bill.high is None), None, bill.cache_savings, bill.low, high)

    @classmethod
    def merged(cls, many: Iterable["Sums"]) -> "Sums":
        """The sums of all of `many`. It is quicker than `+` for each, and holds few of them in memory at a time."""
        result, rest = cls(), iter(many)
        while some := list(islice(rest, _AT_ONCE)):
            result = cls.of_columns(zip(result, *some, strict=True))
        return result

    @classmethod
    def of_columns(cls, columns: Iterable[Sequence[Any]]) -> "Sums":
        """The sums of many calls, given as a column of values for each field."""
        return cls._make(map(sum_of_known, columns))

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums._make(
            [
                a if b is None else b if a is None else a + b if type(a) is int else EXACT.add(a, b)
                for a, b in zip(self, other, strict=True)
            ]
        )

    @property
    def total(self) -> Decimal | None:
        """None if any call has no total."""
        return None if self.unpriced_requests else self.low

    @property
    def low(self) -> Decimal:
        return tidy(self.unpriced_low if self.cost is None else EXACT.add(self.cost, self.unpriced_low))

    @property
    def high(self) -> Decimal | None:
        """None if any call's cost has no upper bound."""
        if self.unbounded_requests:
            return None
        return tidy(self.unpriced_high if self.cost is None else EXACT.add(self.cost, self.unpriced_high))

    @property
    def hit_rate(self) -> float | None:
        """Cached tokens over all input. None if no call reported a cached count."""
        if self.split_cached_tokens is None or not self.split_input_tokens:
            return None
        return self.split_cached_tokens / self.split_input_tokens


def sum_of_known(column: Sequence[Any]) -> Any:
    """None if no value is known."""
    first = next((value for value in column if value is not None), None)
    if first is None:
        return None
    nonzero = filter(None, column)
    return exact_sum(nonzero) if type(first) is Decimal else sum(nonzero)
