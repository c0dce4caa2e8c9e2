"""`reconcile`: takes off what is allowed for, and lists the differences that are left, each with its likely cause."""

import math
from collections import defaultdict
from datetime import date, timedelta
from decimal import Context, Decimal, localcontext

from truemeter._base.money import ZERO, tidy
from truemeter.adapter.registry import resolve
from truemeter.errors import InvalidInput
from truemeter.ledger import arguments as check
from truemeter.ledger.ledger import Ledger
from truemeter.ledger.reconcile import booked, causes
from truemeter.ledger.reconcile.causes import Cause
from truemeter.ledger.reconcile.export import Export
from truemeter.ledger.reconcile.figures import ALL, CLASSES, FEES, Measure
from truemeter.ledger.reconcile.grid import Grid, Key, Pair
from truemeter.ledger.reconcile.result import Allowances, Mismatch, Reconciliation

# Wide enough that sums and products of amounts within the limits are exact. Only an estimate is rounded.
_CONTEXT = Context(prec=400)
_MAX_DAYS = 1000


def reconcile(
    ledger: Ledger,
    export: Export,
    *,
    start: date,
    end: date,
    provider: str | None = None,
    allow: Allowances = Allowances(),  # noqa: B008 - it is immutable
) -> Reconciliation:
    """Compare a window of the ledger with a provider's reports. The ledger is only read.

    Args:
        ledger: An open ledger.
        export: The reports, from `read_export`.
        start: The first UTC day.
        end: The day after the last.
        provider: A name or a base URL, as for `normalize`. Only a plain CSV needs it.
        allow: The differences that are not to be listed.

    Raises:
        InvalidInput: The window or an allowance is out of range, or the export is for another provider or currency.
        UnknownProvider: Neither an adapter nor an attempt in the window has the provider's name.
    """
    if type(start) is not date or type(end) is not date or not 0 < (end - start).days <= _MAX_DAYS:
        raise InvalidInput(f"the window must be two dates, 1 to {_MAX_DAYS:,} days apart; the end is not part of it")
    if export.currency not in (None, ledger.currency):
        raise InvalidInput(f"the export is in {export.currency}, and the ledger is kept in {ledger.currency}")
    if not timedelta(0) <= allow.delay <= timedelta(days=31) or allow.token_tolerance < 0:
        raise InvalidInput("the delay must be from 0 to 31 days, and a tolerance cannot be negative")
    if (provider := provider or export.provider) is None:
        raise InvalidInput("this export does not say whose it is: give the provider")
    provider = booked.provider_name(provider)
    if {provider, export.provider} == {"openai", "anthropic"}:
        raise InvalidInput(f"this export is {export.provider}'s, not {provider}'s")
    with localcontext(_CONTEXT):
        return _Comparison(ledger, export, start, end, provider, allow).result()


def _is_repriced(count: Pair, amount: Pair | None) -> bool:
    """True if the gap in money is far from what the gap in tokens costs at the ledger's average rate."""
    if not count.gap or amount is None or not amount.gap or not count.ours:
        return not count.gap
    for_tokens = count.gap * amount.ours / count.ours
    return abs(amount.gap - for_tokens) > 2 * abs(for_tokens) + amount.slack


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
        self.booked = booked.by_day(entries, provider, allow.delay, priority_cost=not export.omits_priority_cost)
        if not any(day.figures for day in self.booked.values()):
            resolve(provider)  # raises for a misspelled name, which would make every row look as if it bypassed us
        counted: Measure = "quantity" if "tokens" not in export.covered else "tokens"
        self.tokens = Grid(counted, export, self.booked, self.days, Decimal(allow.token_tolerance), Decimal(1))
        self.money = Grid("money", export, self.booked, self.days, self.tolerance, self.factor)
        # A usage report has no tokens for some models that the cost report has, such as those for images.
        self.uncounted = self.money.models - self.tokens.models if self.tokens.by_model else set()
        self.allowed: dict[str, Decimal] = defaultdict(
            Decimal, {"credits and taxes in the export": self.money.set_aside}
        )
        if self.delay_days:
            steady = self.tokens.matching()
            self.tokens.allow_delay(self.delay_days)
            self.allowed["billing delay"] = (
                self.money.allow_delay(self.delay_days, steady) if self.money.exists else ZERO
            )

    def result(self) -> Reconciliation:
        found = [mismatch for day in self.days for mismatch in self._day(day)]
        sizes = [abs(each.difference) for each in found if each.difference is not None]
        requests = sum(self.booked[day].requests for day in self.days)
        incomplete = sum(self.booked[day].incomplete for day in self.days)
        tokens = (n for day in self.days for cell, n in self.booked[day].figures.items() if cell.measure == "tokens")
        return Reconciliation(
            provider=self.provider,
            start=self.days[0],
            end=self.days[-1] + timedelta(1),
            currency=self.currency,
            compared=[name for name, grid in (("tokens", self.tokens), ("money", self.money)) if grid.exists],
            ledger_total=tidy(sum((self.booked[day].spent for day in self.days), ZERO)),
            provider_total=tidy(self.money.total) if self.money.exists else None,
            ledger_tokens=int(sum(tokens)),
            provider_tokens=int(self.tokens.total) if self.tokens.exists else None,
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

    def _day(self, day: date) -> list[Mismatch]:
        tokens = {key: pair for key, pair in self.tokens.cells(day).items() if key.model not in self.uncounted}
        money = self.money.cells(day)
        self._use_credit(tokens, money)
        models = sorted({model for model, _ in (*tokens, *money)})
        found = [mismatch for model in models for mismatch in self._model(day, model, tokens, money)]
        if self.tokens.covers(day) or self.money.covers(day):
            found = self._after_corrections(day, found)
        pending = (self.days[-1] - day).days < self.delay_days and not self.export.cut_short
        uncovered = any(grid.exists and not grid.covers(day) for grid in (self.tokens, self.money))
        if uncovered and not pending and (self.booked[day].requests or not self.export.omits_quiet_days):
            found.append(Mismatch(day=day, model=ALL, token_class=ALL, cause="export-incomplete"))
        return found

    def _use_credit(self, tokens: dict[Key, Pair], money: dict[Key, Pair]) -> None:
        miscounted = {model for (model, _), pair in tokens.items() if pair.gap}
        for (model, _), pair in money.items():
            if pair.gap < 0 and model not in miscounted and not (model == ALL and miscounted):
                used = min(self.credit, -pair.gap)
                self.credit -= used
                self.allowed["stated credit"] -= used
                pair.ours -= used

    def _model(self, day: date, model: str, tokens: dict[Key, Pair], money: dict[Key, Pair]) -> list[Mismatch]:
        counts = {name: pair for (owner, name), pair in tokens.items() if owner == model}
        amounts = {name: pair for (owner, name), pair in money.items() if owner == model}
        worth = {name: pair.theirs - pair.ours for name, pair in amounts.items()}
        estimates = {name: self._estimate(day, model, name, pair.gap) for name, pair in counts.items() if pair.gap}
        cause = self._cause(day, model, tokens, amounts, [worth.get(name, value) for name, value in estimates.items()])
        # If costs are grouped more coarsely than tokens, a cost row has the amount: an estimate would count it twice.
        valued_elsewhere = self.money.covers(day) and not (self.money.by_model and self.money.has_classes(model))
        found = []
        for name in (*CLASSES, FEES, ALL):
            count, amount = counts.get(name), amounts.get(name)
            if name in estimates or (amount and amount.gap):
                difference = worth.get(name, None if valued_elsewhere else estimates.get(name))
                mismatch = Mismatch(
                    day=day,
                    model=model,
                    token_class=name,
                    cause="changed-price" if count and _is_repriced(count, amount) else cause,
                    ledger_tokens=int(count.ours) if count else None,
                    provider_tokens=int(count.theirs) if count else None,
                    ledger_amount=tidy(amount.ours) if amount else None,
                    provider_amount=tidy(amount.theirs) if amount else None,
                    difference=difference and tidy(difference),
                    estimated=amount is None and difference is not None,
                )
                found.append(mismatch)
        return found

    def _cause(
        self, day: date, model: str, tokens: dict[Key, Pair], amounts: dict[str, Pair], worth: list[Decimal | None]
    ) -> Cause:
        token_gaps: dict[str, Decimal] = defaultdict(Decimal)
        for (owner, name), pair in tokens.items():
            if pair.gap and (ALL in (model, owner) or owner == model):
                token_gaps[name] += pair.gap
        money_gaps = {name: pair.gap for name, pair in amounts.items() if pair.gap}
        if token_gaps:
            known = [value for value in worth if value is not None] or list(money_gaps.values())
            return causes.of_tokens(token_gaps, self.booked[day], model, sum(known, ZERO) if known else None)
        if money_gaps and (not self.tokens.covers(day) or model in self.uncounted or FEES in money_gaps):
            ours = {name: pair.ours for name, pair in amounts.items()}
            return causes.of_money(money_gaps, ours, self.booked[day], model)
        unpriced = any(model in (name, ALL) for name, _ in self.booked[day].unknown)
        return (
            "unresolved-attempts" if unpriced and not any(pair.ours for pair in amounts.values()) else "changed-price"
        )

    def _estimate(self, day: date, model: str, token_class: str, tokens: Decimal) -> Decimal | None:
        """The cost of `tokens` at the ledger's average rate on that day, or failing that over the window."""
        for days in ([day], self.days):
            sums: dict[str, Decimal] = defaultdict(Decimal)
            for each in days:
                for (measure, owner, name), value in self.booked[each].figures.items():
                    if name == token_class and model in (owner, ALL):
                        sums[measure] += value
            if sums["tokens"] and sums["money"]:
                return round(tokens * sums["money"] * self.factor / sums["tokens"], 6)
        return None

    def _after_corrections(self, day: date, found: list[Mismatch]) -> list[Mismatch]:
        """Set resolutions and corrections, which have no token class, against the differences that they are for."""
        for model, booked_amount in sorted(self.booked[day].by_hand.items(), key=lambda item: item[0] == ALL):
            amount = booked_amount * self.factor
            # An amount with no model is set only against differences whose cause is unresolved attempts.
            own = [
                each
                for each in found
                if each.model in (model, ALL) or (model == ALL and each.cause == "unresolved-attempts")
                if each.cause != "unexplained"  # gaps in both directions stay, whatever their sum is
            ]
            if not own and not self.money.covers(day):
                continue  # the tokens agree, and there is no cost report to check the amount against
            difference = sum((each.difference for each in own if each.difference), ZERO)
            cause: Cause = "unmatched-correction"
            if amount and abs(difference) > self.tolerance and abs(difference - amount) < abs(difference):
                self.allowed["corrected in the ledger"] += amount
                found, cause = [each for each in found if each not in own], own[0].cause
            else:
                difference = ZERO
            if abs(difference - amount) > self.tolerance:
                found.append(
                    Mismatch(day=day, model=model, token_class=ALL, cause=cause, difference=tidy(difference - amount))
                )
        return found
