"""`reconcile`: sets the two sides cell against cell, takes off what is allowed for, and lists what is left."""

import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Context, Decimal, localcontext
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from truemeter.errors import InvalidInput
from truemeter.ledger import arguments as check
from truemeter.ledger.arguments import Amount
from truemeter.ledger.ledger import Ledger
from truemeter.ledger.reconcile import booked, causes, delay
from truemeter.ledger.reconcile.causes import Cause
from truemeter.ledger.reconcile.export import Export
from truemeter.ledger.reconcile.rows import ALL, CLASSES, FEES, SET_ASIDE, Measure
from truemeter.money import ZERO, tidy
from truemeter.pricing.cards import Money

# Wide enough that sums and products of amounts within the limits are exact. Only an estimate is rounded.
_CONTEXT = Context(prec=400)
_MAX_DAYS = 1000


class Allowances(NamedTuple):
    """What the provider's figures may differ by, without that being an exception."""

    tolerance: Amount = "0.01"
    """For each day, model and token class."""
    token_tolerance: int = 0
    discount_percent: Amount = 0
    tax_percent: Amount = 0
    credit: Amount = 0
    """For the whole window. It is used up, from the first day on, by what the provider did not charge."""
    delay: timedelta = timedelta(0)


class Mismatch(BaseModel):
    model_config = ConfigDict(frozen=True)

    day: date
    model: str
    token_class: str
    cause: Cause
    ledger_tokens: int | None = None
    provider_tokens: int | None = None
    ledger_amount: Money | None = None
    """After the stated discount and tax."""
    provider_amount: Money | None = None
    difference: Money | None = None
    """The provider's amount less the ledger's. None where there is neither an amount nor a rate to estimate one."""
    estimated: bool = False
    """The export has tokens alone, so the difference is at the ledger's average rate for them."""


class Reconciliation(BaseModel):
    model_config = ConfigDict(frozen=True)

    provider: str | None
    start: date
    end: date
    currency: str
    exception_count: int
    smallest: Money | None
    largest: Money | None
    absolute_discrepancy: Money
    unvalued_exceptions: int
    """Those that have no `difference`, and so are not in the three figures above."""
    requests: int
    incomplete_requests: int
    incomplete_share: float | None
    allowed: dict[str, Money]
    """The differences that are no exceptions, by reason."""
    repeated_rows: int
    exceptions: list[Mismatch]


@dataclass
class _Pair:
    """One measure of one cell."""

    ours: Decimal = ZERO
    theirs: Decimal = ZERO
    late: Decimal = ZERO
    slack: Decimal = ZERO
    rounding: Decimal = ZERO
    allowed: bool = False

    @property
    def gap(self) -> Decimal:
        gap = self.theirs - self.ours
        return ZERO if self.allowed or abs(gap) <= max(self.slack, self.rounding) else gap


_Grid = dict[date, dict[tuple[str, str], _Pair]]
"""By day, then model and token class. A day that the export does not cover is absent."""


def reconcile(
    ledger: Ledger,
    export: Export,
    *,
    start: date,
    end: date,
    provider: str | None = None,
    allow: Allowances = Allowances(),  # noqa: B008 - it is immutable
) -> Reconciliation:
    """Compare the UTC days from `start` and before `end`. `provider` is needed only with a plain CSV."""
    if type(start) is not date or type(end) is not date or not 0 < (end - start).days <= _MAX_DAYS:
        raise InvalidInput(f"the window must be two dates, 1 to {_MAX_DAYS:,} days apart; the end is not part of it")
    if export.currency not in (None, ledger.currency):
        raise InvalidInput(f"the export is in {export.currency}, and the ledger is kept in {ledger.currency}")
    if not timedelta(0) <= allow.delay <= timedelta(days=31) or allow.token_tolerance < 0:
        raise InvalidInput("the delay must be from 0 to 31 days, and a tolerance cannot be negative")
    if (provider := provider or export.provider) is None:
        raise InvalidInput("this export does not say whose it is: give the provider")
    with localcontext(_CONTEXT):
        return _Comparison(ledger, export, start, end, provider, allow).result()


class _Comparison:
    def __init__(
        self, ledger: Ledger, export: Export, start: date, end: date, provider: str, allow: Allowances
    ) -> None:
        self.export, self.provider, self.currency = export, provider, ledger.currency
        self.days = [start + timedelta(n) for n in range((end - start).days)]
        self.delay_days = math.ceil(allow.delay / timedelta(days=1))
        self.tolerance, self.credit = check.amount("tolerance", allow.tolerance), check.amount("credit", allow.credit)
        discount, tax = check.amount("discount", allow.discount_percent), check.amount("tax", allow.tax_percent)
        if discount > 100:
            raise InvalidInput("a discount cannot be more than 100 percent")
        self.factor = (1 - discount / 100) * (1 + tax / 100)
        entries = ledger.entries(start - timedelta(self.delay_days), end)
        # Anthropic's cost report leaves its Priority Tier out.
        self.booked = booked.by_day(entries, provider, allow.delay, priority_cost=export.provider != "anthropic")
        self.allowed: dict[str, Decimal] = defaultdict(Decimal)
        counted: Measure = "quantity" if "tokens" not in export.covered else "tokens"
        self.tokens = self._grid(counted, Decimal(allow.token_tolerance))
        self.money = self._grid("money", self.tolerance)
        self.measures = [
            grid for name, grid in ((counted, self.tokens), ("money", self.money)) if name in export.covered
        ]

    def result(self) -> Reconciliation:
        found = [mismatch for day in self.days for mismatch in self._day(day)]
        sizes = [abs(each.difference) for each in found if each.difference is not None]
        requests = sum(self.booked[day].requests for day in self.days)
        incomplete = sum(self.booked[day].incomplete for day in self.days)
        return Reconciliation(
            provider=self.provider,
            start=self.days[0],
            end=self.days[-1] + timedelta(1),
            currency=self.currency,
            exception_count=len(found),
            smallest=min(sizes, default=None),
            largest=max(sizes, default=None),
            absolute_discrepancy=tidy(sum(sizes, ZERO)),
            unvalued_exceptions=len(found) - len(sizes),
            requests=requests,
            incomplete_requests=incomplete,
            incomplete_share=incomplete / requests if requests else None,
            allowed={reason: tidy(amount) for reason, amount in self.allowed.items() if amount},
            repeated_rows=self.export.repeated_rows,
            exceptions=found,
        )

    def _grid(self, measure: Measure, slack: Decimal) -> _Grid:
        """Both sides, no finer than the export is grouped."""
        figures = {day: [f for f in self.export.figures.get(day, ()) if f.measure == measure] for day in self.days}
        charged = [f for rows in figures.values() for f in rows if f.token_class not in (FEES, SET_ASIDE)]
        by_model = all(figure.model != ALL for figure in charged)
        by_class = all(figure.token_class != ALL for figure in charged)
        own, factor = ("money", self.factor) if measure == "money" else ("tokens", 1)

        def cell(model: str, token_class: str) -> tuple[str, str]:
            fees_apart = token_class == FEES and self.export.provider is not None
            if fees_apart and (by_class or by_model):
                return ALL, FEES
            return model if by_model else ALL, token_class if by_class else ALL

        grid: _Grid = {}
        for day in (*(self.days[0] - timedelta(n + 1) for n in range(self.delay_days)), *self.days):
            pairs = grid[day] = defaultdict(lambda: _Pair(slack=slack))
            for (name, model, token_class), value in self.booked[day].figures.items():
                if name == own:
                    pairs[cell(model, token_class)].ours += value * factor
                    pairs[cell(model, token_class)].late += self.booked[day].late[name, model, token_class] * factor
            for figure in figures.get(day, ()):
                if figure.token_class == SET_ASIDE:
                    self.allowed["credits and taxes in the export"] += figure.value
                    continue
                pair = pairs[cell(figure.model, figure.token_class)]
                pair.theirs += figure.value
                if measure == "money" and slack and figure.value * 100 % 1 == 0:
                    pair.rounding += Decimal("0.005")  # each row may have been rounded to the cent
        if self.delay_days and measure in self.export.covered:
            self._allow_delay(grid, slack, is_money=measure == "money")
        return {day: grid[day] for day in self.days if day in self.export.covered.get(measure, ())}

    def _allow_delay(self, grid: _Grid, slack: Decimal, *, is_money: bool) -> None:
        for key in {key for day in self.days for key in grid[day]}:
            pairs = [grid[day][key] for day in self.days]
            ends = (self.days[0] - timedelta(1), *self.days)
            late = [sum((grid[end - timedelta(n)][key].late for n in range(self.delay_days)), ZERO) for end in ends]
            for index in delay.explained([pair.theirs - pair.ours for pair in pairs], late, slack, self.delay_days):
                self.allowed["billing delay"] += pairs[index].gap if is_money else ZERO
                pairs[index].allowed = True

    def _day(self, day: date) -> list[Mismatch]:
        found = []
        pending = (self.days[-1] - day).days < self.delay_days
        if not pending and any(day not in grid for grid in self.measures):
            ours = sum((value for (name, *_), value in self.booked[day].figures.items() if name == "money"), ZERO)
            if self.booked[day].requests or not self.export.omits_quiet_days:
                found.append(
                    Mismatch(day=day, model=ALL, token_class=ALL, cause="export-incomplete", ledger_amount=tidy(ours))
                )
        tokens, money = self.tokens.get(day, {}), self.money.get(day, {})
        for model in sorted({model for model, _ in (*tokens, *money)}):
            found += self._corrected(self._model(day, model, tokens, money), day, model)
        return self._corrected(found, day, None)

    def _model(
        self, day: date, model: str, tokens: dict[tuple[str, str], _Pair], money: dict[tuple[str, str], _Pair]
    ) -> list[Mismatch]:
        counts = {name: pair for (owner, name), pair in tokens.items() if owner == model}
        amounts = {name: pair for (owner, name), pair in money.items() if owner == model}
        token_gaps = {name: pair.gap for name, pair in counts.items() if pair.gap}
        related = {key: pair.gap for key, pair in tokens.items() if pair.gap and model in (ALL, key[0])}
        for pair in amounts.values():
            if pair.gap < 0 and not related and (used := min(self.credit, -pair.gap)):
                self.credit -= used
                self.allowed["stated credit"] -= used
                pair.ours -= used
        money_gaps = {name: pair.gap for name, pair in amounts.items() if pair.gap}

        worth = {
            name: amounts[name].theirs - amounts[name].ours
            if name in amounts
            else self._estimate(day, model, name, gap)
            for name, gap in token_gaps.items()
        }
        known = [value for value in worth.values() if value is not None]
        booked_day = self.booked[day]
        cause: Cause = "changed-price"
        if related:
            gaps = token_gaps or {f"{owner} {name}": gap for (owner, name), gap in related.items()}
            cause = causes.of_tokens(gaps, booked_day, model, sum(known, ZERO) if known else None)
        elif money_gaps and (day not in self.tokens or FEES in money_gaps):
            cause = causes.of_money(money_gaps, {name: pair.ours for name, pair in amounts.items()}, booked_day, model)

        found = []
        # Where the money is grouped more coarsely than the tokens, its own cell carries the amount.
        valued_elsewhere = day in self.money and any(ALL in key and key[1] != FEES for key in money)
        for name in (*CLASSES, FEES, ALL):
            if name not in token_gaps and name not in money_gaps:
                continue
            count, amount = counts.get(name), amounts.get(name)
            difference = amount.theirs - amount.ours if amount else ZERO if valued_elsewhere else worth[name]
            found.append(
                Mismatch(
                    day=day,
                    model=model,
                    token_class=name,
                    cause="changed-price" if count and name not in token_gaps else cause,
                    ledger_tokens=int(count.ours) if count else None,
                    provider_tokens=int(count.theirs) if count else None,
                    ledger_amount=tidy(amount.ours) if amount else None,
                    provider_amount=tidy(amount.theirs) if amount else None,
                    difference=None if difference is None or (valued_elsewhere and not amount) else tidy(difference),
                    estimated=amount is None and difference is not None and not valued_elsewhere,
                )
            )
        return found

    def _estimate(self, day: date, model: str, token_class: str, tokens: Decimal) -> Decimal | None:
        for days in ([day], self.days):
            sums = {
                measure: sum(
                    (self.booked[each].figures.get((measure, model, token_class), ZERO) for each in days), ZERO
                )
                for measure in ("tokens", "money")
            }
            if sums["tokens"]:
                return round(tokens * sums["money"] * self.factor / sums["tokens"], 6)
        return None

    def _corrected(self, found: list[Mismatch], day: date, model: str | None) -> list[Mismatch]:
        """Drop the exceptions of a model, or of a whole day, that its resolutions and corrections make up for."""
        by_hand = self.booked[day].by_hand
        corrections = self.factor * sum((amount for name, amount in by_hand.items() if model in (name, None)), ZERO)
        differences = [each.difference for each in found if each.difference is not None]
        if not corrections or not differences or abs(sum(differences) - corrections) > self.tolerance:
            return found
        self.allowed["corrected in the ledger"] += corrections
        for name in [model] if model else list(by_hand):
            del by_hand[name]
        return [each for each in found if each.cause == "export-incomplete"]
