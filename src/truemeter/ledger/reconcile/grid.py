"""Sets the ledger's figures against the export's, cell by cell, no finer than the export is grouped."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import NamedTuple

from truemeter._base.money import ZERO
from truemeter.ledger.reconcile import delay
from truemeter.ledger.reconcile.booked import Day
from truemeter.ledger.reconcile.export import Export
from truemeter.ledger.reconcile.figures import ALL, FEES, SET_ASIDE, Measure

_HALF_CENT = Decimal("0.005")


class Key(NamedTuple):
    model: str
    token_class: str


@dataclass
class Pair:
    """The ledger's and the provider's figure for one day, model and token class."""

    ours: Decimal = ZERO
    theirs: Decimal = ZERO
    late: Decimal = ZERO
    slack: Decimal = ZERO
    rounded_up: Decimal = ZERO
    rounded_down: Decimal = ZERO
    allowed: bool = False

    @property
    def gap(self) -> Decimal:
        gap = self.theirs - self.ours
        rounding = self.rounded_up if gap > 0 else self.rounded_down
        return ZERO if self.allowed or abs(gap) <= max(self.slack, rounding) else gap


class Grid:
    """One measure, tokens or money, over a window."""

    def __init__(
        self,
        measure: Measure,
        export: Export,
        booked: dict[date, Day],
        days: list[date],
        slack: Decimal,
        factor: Decimal,
    ) -> None:
        """`factor` is the stated discount and tax, which the ledger's side is multiplied by."""
        self.exists, self._covered = measure in export.covered, export.covered.get(measure, set())
        self._days, self._slack, self._booked, self._factor = days, slack, booked, factor
        self._own = "money" if measure == "money" else "tokens"
        figures = [(day, each) for day in days for each in export.figures.get(day, ()) if each.measure == measure]
        charged = [each for _, each in figures if each.token_class not in (FEES, SET_ASIDE)]
        self.models = {each.model for each in charged}
        self.by_model = ALL not in self.models
        self._unclassed = {each.model if self.by_model else ALL for each in charged if each.token_class == ALL}
        # A report with no rows for fees or for token classes has a model's fees inside that model's amount.
        self._lists_fees = any(each.token_class not in (ALL, SET_ASIDE) for _, each in figures)
        self.total = sum((each.value for _, each in figures), ZERO)
        self.set_aside = sum((each.value for _, each in figures if each.token_class == SET_ASIDE), ZERO)
        self._cells: dict[date, dict[Key, Pair]] = {}
        in_cents = measure == "money" and slack and export.in_cents
        for day, figure in figures:
            if figure.token_class != SET_ASIDE:
                pair = self._day(day)[self._key(figure.model, figure.token_class)]
                pair.theirs += figure.value
                if in_cents:  # each row may be off by half a cent, but a row of 0 was not rounded up
                    pair.rounded_down += _HALF_CENT * figure.rows
                    pair.rounded_up += _HALF_CENT * (figure.rows - figure.zero_rows)

    def covers(self, day: date) -> bool:
        return day in self._covered

    def has_classes(self, model: str) -> bool:
        """True if the export gives this model's figures by token class."""
        return self._unclassed.isdisjoint((model, ALL))

    def cells(self, day: date) -> dict[Key, Pair]:
        return dict(self._day(day)) if self.covers(day) else {}

    def allow_delay(self, delay_days: int, steady: frozenset[Key] = frozenset()) -> Decimal:
        """Mark what a billing delay explains, and return its sum. `steady` cells are known to have no late calls."""
        allowed = ZERO
        for key in {key for day in self._days for key in self._day(day)}:
            pairs = [self._day(day)[key] for day in self._days]
            ends = (self._days[0] - timedelta(1), *self._days)
            late = [sum((self._day(end - timedelta(n))[key].late for n in range(delay_days)), ZERO) for end in ends]
            gaps, longest = [pair.theirs - pair.ours for pair in pairs], delay_days + (key not in steady)
            for index in delay.explained(gaps, late, self._slack, delay_days, longest):
                allowed += pairs[index].gap
                pairs[index].allowed = True
        return allowed

    def matching(self) -> frozenset[Key]:
        """The cells that agree on every day that is covered."""
        cells = [item for day in self._days for item in self.cells(day).items()]
        return frozenset(key for key, _ in cells) - {key for key, pair in cells if pair.gap}

    def _day(self, day: date) -> dict[Key, Pair]:
        if day not in self._cells:
            pairs = self._cells[day] = defaultdict(lambda: Pair(slack=self._slack))
            for cell, value in self._booked[day].figures.items():
                if cell.measure == self._own:
                    pair = pairs[self._key(cell.model, cell.token_class)]
                    pair.ours += value * self._factor
                    pair.late += self._booked[day].late[cell] * self._factor
        return self._cells[day]

    def _key(self, model: str, token_class: str) -> Key:
        if token_class == FEES and self._lists_fees:
            return Key(ALL, FEES)
        return Key(model if self.by_model else ALL, token_class if self.has_classes(model) else ALL)
