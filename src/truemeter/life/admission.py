"""The one rule by which a cap admits a request, makes it wait, or refuses it.

|  | hard | soft |
|---|---|---|
| A request is sent when | its ceiling fits in what is left | anything is left |
| In flight it holds | its ceiling | what it will likely cost |

A request that only the holds of other calls keep out waits for those calls to end. It never waits for a call that
cannot end before it does, such as a stream that its own caller has open.

`Purse` keeps a tally's money in memory, and the ledger keeps a gateway's. Both answer with a `Refusal`, and the driver
then sleeps for as long as `pause` says.
"""

import time
from collections.abc import Collection
from decimal import Decimal
from typing import Literal, NamedTuple, Protocol

from truemeter._base.lock import counting
from truemeter._base.money import EXACT, ZERO, exact_sum, tidy
from truemeter._base.values import counted
from truemeter.errors import BudgetExceeded, InvalidInput
from truemeter.life.flight import Claim, Rates, counted_at
from truemeter.life.history import History
from truemeter.life.quiet import safely
from truemeter.pricing import Bill
from truemeter.pricing.display import money
from truemeter.record import UsageRecord
from truemeter.unseen import unseen_in

CapKind = Literal["hard", "soft"]

_UNREAD_SECONDS = 5
"""A stream whose first event nobody has read for this long is taken to be waiting for its caller."""


class Refusal(NamedTuple):
    error: BudgetExceeded
    wait: float = 0
    """For how many seconds in all the request may wait and ask again."""


class Cap:
    def __init__(self, kind: CapKind, wait: float) -> None:
        if kind not in ("hard", "soft"):
            raise InvalidInput('cap must be "hard" or "soft"')
        if isinstance(wait, bool) or not isinstance(wait, int | float) or not 0 <= wait <= 86_400:
            raise InvalidInput("wait must be a number of seconds from 0 to 86,400")
        self.is_soft, self._wait, self.history = kind == "soft", wait, History()

    def fits(self, needed: Decimal, left: Decimal) -> bool:
        return left > 0 if self.is_soft else needed <= left

    def likely_cost(self, claim: Claim) -> Decimal | None:
        """What a request holds in flight, where that is not its ceiling."""
        return self.history.likely_cost(claim.kind, claim.sizes) if self.is_soft else None

    def learn(self, claim: Claim, usage: UsageRecord, cost: Decimal | None) -> None:
        if self.is_soft and cost is not None and usage.status == "complete":
            with safely("learn what a call costs"):  # the attempt must still be reported
                self.history.learn(claim.kind, claim.sizes, cost)

    def refusal(self, error: BudgetExceeded, stuck: Decimal) -> Refusal:
        """`stuck` is the part of the held money that cannot come back while this request waits."""
        if error.available is None or error.held is None or error.held <= stuck:
            return Refusal(error)
        at_best = EXACT.add(error.available, EXACT.subtract(error.held, stuck))
        return Refusal(error, self._wait if self.fits(error.needed or ZERO, at_best) else 0)


def pause(refusal: Refusal, since: float, at_least: float) -> float:
    """How long a request that has waited `since` then sleeps before it asks again. Raises the refusal if it may not.

    The pauses grow with the wait, so many waiting requests cost little, and none is late by more than a fiftieth.
    """
    waited = time.monotonic() - since
    if waited >= refusal.wait:
        raise refusal.error
    return min(max(waited / 50, at_least), 0.5, refusal.wait - waited)


def _is_stuck(held: Claim, asking: Claim, own: Collection[str] | None) -> bool:
    """Whether a call in flight may be unable to end until the request that is being admitted does."""
    # An unknown host can be the program's own endpoint, whose handler is making this very request.
    if own is None or held.id in own or (asking.is_named and not held.is_named):
        return True
    return held.unread_since is not None and time.monotonic() - held.unread_since > _UNREAD_SECONDS


class _Hold(NamedTuple):
    claim: Claim
    amount: Decimal


class _Spent(NamedTuple):
    currency: str
    amount: Decimal


class Budget(Protocol):
    """What a tap asks of a tally's budget: a `Purse`, or in a worker process, the way to its parent's."""

    history: History

    def reserve(self, claim: Claim, rates: Rates, own: Collection[str] | None) -> Refusal | None: ...
    def release(self, claim: Claim) -> None: ...


class Purse:
    """A tally's budget, with what is spent of it and what is held. Threads may share it."""

    def __init__(self, budget: Decimal, cap: Cap) -> None:
        self.budget, self.cap, self.history = budget, cap, cap.history
        self._calls: dict[str, _Spent] = {}
        self._spent: dict[str, Decimal] = {}
        self._inexact: set[str] = set()
        self._unpriced: dict[str, str] = {}
        """By call, why nothing is known of its cost. Any one of these stops the run."""
        self._holds: dict[str, _Hold] = {}
        self._held = ZERO
        self._at_ceiling: dict[str, Claim] = {}
        """The flights that hold their ceiling under a soft cap, until a call to their model has shown better."""

    @property
    def remaining(self) -> Decimal | None:
        """What the ended calls leave of the budget. None where that cannot be told."""
        with counting:
            is_known = not self._unpriced and len(self._spent) <= 1
            return tidy(EXACT.subtract(self.budget, next(iter(self._spent.values()), ZERO))) if is_known else None

    def spend(self, key: str, usage: UsageRecord, bill: Bill, rates: Rates, claim: Claim | None = None) -> None:
        """Count an ended call. A later figure with the same key, as for a job that has finished, replaces it."""
        amount = counted_at(usage, bill, rates, claim)
        with counting:
            if earlier := self._calls.pop(key, None):
                self._add(earlier.currency, earlier.amount.copy_negate())
                amount = earlier.amount if amount is None and key in self._inexact else amount
            self._unpriced.pop(key, None)
            if amount is None:
                self._unpriced[key] = _why_unpriced(usage, claim, rates)
                return
            self._calls[key] = _Spent(bill.currency, amount)
            if bill.total is None:
                self._inexact.add(key)
            else:
                self._inexact.discard(key)
            self._add(bill.currency, amount)
            if claim:
                self.cap.learn(claim, usage, amount)
                for other in list(self._at_ceiling.values()):
                    if (likely := self.cap.likely_cost(other)) is not None:
                        self.release(other)
                        self._hold(other, likely)

    def _add(self, currency: str, amount: Decimal) -> None:
        if amount:  # a free call, whatever its currency, leaves the budget as it is
            self._spent[currency] = EXACT.add(self._spent.get(currency, ZERO), amount)

    def _hold(self, claim: Claim, amount: Decimal) -> None:
        self._holds[claim.id], self._held = _Hold(claim, amount), EXACT.add(self._held, amount)

    def release(self, claim: Claim) -> None:
        with counting:
            self._at_ceiling.pop(claim.id, None)
            if hold := self._holds.pop(claim.id, None):
                self._held = EXACT.subtract(self._held, hold.amount)

    def reserve(self, claim: Claim, rates: Rates, own: Collection[str] | None) -> Refusal | None:
        """Hold money for a request, or say why not. `own` is its caller's open calls, or None if it cannot wait.

        A fault is raised, and the tap then sends the request and reports it as unseen work. That stops the run, so a
        fault that lasts lets no second request through.
        """
        try:
            return self._reserve(claim, rates, own)
        except Exception:
            if self.remaining is None:
                return self._stopped()
            raise

    def _reserve(self, claim: Claim, rates: Rates, own: Collection[str] | None) -> Refusal | None:
        likely = self.cap.likely_cost(claim)
        needed = claim.ceiling(rates).amount if likely is None else likely
        with counting:
            refusal = self._check(claim, rates, needed, own)
            if refusal is None or _is_free(claim, rates):
                self._hold(claim, needed)
                if likely is None and self.cap.is_soft:
                    self._at_ceiling[claim.id] = claim
                return None
        return refusal

    def _check(self, claim: Claim, rates: Rates, needed: Decimal, own: Collection[str] | None) -> Refusal | None:
        if (left := self.remaining) is None:
            return self._stopped()
        if not self.cap.is_soft and (why := claim.ceiling(rates).unpriced):
            return Refusal(self._error(f"a hard cap sends only what has a price. {why}"))
        held = self._held
        if self.cap.fits(needed, EXACT.subtract(left, held)):
            return None
        stuck = [hold for hold in list(self._holds.values()) if _is_stuck(hold.claim, claim, own)]
        stuck_held = exact_sum(hold.amount for hold in stuck)
        if self.cap.is_soft and stuck:
            # These calls cannot show what they cost first, and their ceilings are far above that. So each counts with
            # an answer of the usual length, except the one call by which a soft cap may be passed.
            usual = sorted(min(hold.amount, hold.claim.usual_cost(rates)) for hold in stuck)
            held, stuck_held = EXACT.subtract(held, stuck_held), exact_sum(usual[:-1])
            held = EXACT.add(held, stuck_held)
            if self.cap.fits(needed, EXACT.subtract(left, held)):
                return None
        return self.cap.refusal(self._over(left, held, needed, claim.ceiling(rates).currency), stuck_held)

    def _stopped(self) -> Refusal:
        mixed = f"its calls are priced in {' and '.join(sorted(self._spent))}, which cannot be added"
        return Refusal(self._error(next(iter(self._unpriced.values()), mixed)))

    def _over(self, left: Decimal, held: Decimal, needed: Decimal, currency: str) -> BudgetExceeded:
        currency, spent = next(iter(self._spent), currency), tidy(EXACT.subtract(self.budget, left))
        up_to = "up to " if self._inexact else ""
        reason = f"{up_to}{money(spent, currency)} of {money(self.budget, currency)} is spent"
        if self._inexact:
            reason += f", counting {counted(len(self._inexact), 'call')} with no total (a timeout, say) at the top"
        if held:
            reason += f", and {money(held, currency)} is held for calls in flight"
        if not self.cap.is_soft:
            reason += f". This request can cost {money(needed, currency)}, or less with a lower limit on its output"
        error = self._error(reason)
        error.currency, error.spent, error.held = currency, spent, tidy(held)
        error.available, error.needed = tidy(EXACT.subtract(left, held)), None if self.cap.is_soft else needed
        return error

    def _error(self, reason: str) -> BudgetExceeded:
        error = BudgetExceeded(f"the request was not sent, because of the tally's budget: {reason}", budget=self.budget)
        # Frameworks retry an error with no status. At a 402, LiteLLM's router would shut the deployment for everyone.
        vars(error)["status_code"] = 400
        return error


def _is_free(claim: Claim, rates: Rates) -> bool:
    ceiling = claim.ceiling(rates)
    return ceiling.amount == 0 and not ceiling.doubts and claim.is_named


def _why_unpriced(usage: UsageRecord, claim: Claim | None, rates: Rates) -> str:
    if unseen := unseen_in(usage):
        return f"it has paid for work of unknown cost, at {unseen}"
    how = (claim and claim.ceiling(rates).unpriced) or "Give it a card in `rates`"
    return f"nothing bounds the cost of a call to {usage.model or usage.provider!r} (usage {usage.status}). {how}"
