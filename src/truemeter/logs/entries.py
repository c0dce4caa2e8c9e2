"""An entry: what a report keeps of one line, which is its ids, its counts and the range of its cost."""

import pickle
import re
from collections.abc import Sequence
from datetime import MAXYEAR, MINYEAR, datetime
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2s
from typing import Literal, NamedTuple

from pydantic import ValidationError

from truemeter import findings
from truemeter._base.money import EXACT, ZERO
from truemeter._base.values import text, to_time
from truemeter.adapter.logs import Gap, LoggedCall, Summary, is_unique
from truemeter.errors import InvalidInput, explain
from truemeter.logs.options import CALENDAR, Options
from truemeter.pricing import Bill
from truemeter.pricing.findings import NO_CARD, NOT_IN_CATALOG
from truemeter.pricing.pricer import bill_of
from truemeter.record import Status, UsageRecord

LEFT_OPEN = "left-open"
GAPS = {gap: gap.name.lower().replace("_", "-") for gap in Gap}
NO_RATES = (NOT_IN_CATALOG.code, NO_CARD.code)
_AROUND_A_NAME = re.compile(r"^.*/|^([a-z-]+\.)+|([-@](\d{8}|\d{4}-\d\d-\d\d|v\d:\d|latest)|\[).*")
DIGEST_BYTES = 10  # the chance that two of a million names share them is below one in a trillion
_ROUNDING = Decimal("1e-9")  # programs log their costs as floats
_NO_COUNTS = (None, None, None, None)  # of work that a log only mentions, whose records just bound its cost

IdKind = Literal["key", "unique", "short"]


class Offer(NamedTuple):
    """The fields of a record that pick its rates."""

    provider: str
    model: str | None
    service_tier: str | None
    speed: str | None
    region: str | None


class Traits(NamedTuple):
    """What many entries have in common."""

    programs: tuple[str, ...]
    """Whose logs have the call."""
    labels: tuple[str | None, ...]
    """One for each name in `--by`. A day, a week or a month is None here, since it follows from the entry's time."""
    currency: str
    offers: tuple[Offer, ...]
    """Those of the call's possible records."""
    status: Status
    is_rewritten: bool
    """A layer stood between the provider and the log, and may have dropped something that sets the price."""
    why: str | None
    """Why there is no total: the code of a finding or a gap, or `LEFT_OPEN`."""
    is_own_cost: bool
    """There were no rates, so the cost is the one that the log gives."""
    id_kind: IdKind | None
    """Of the response's id: it is the call's key too, or no other call can have it, or another call can."""
    is_summary: bool
    is_sure: bool = True
    """False for usage that may be in another entry too, or outside the period. It adds only to the top."""

    @property
    def model(self) -> str:
        """The model's name without the route, date or version that one log adds and another does not."""
        return _AROUND_A_NAME.sub("", (self.offers[0].model or "")[-200:].lower())


class Cost(NamedTuple):
    low: Decimal
    high: Decimal | None
    saved: Decimal | None

    @classmethod
    def of(cls, bill: Bill) -> "Cost":
        return cls(bill.low, bill.high, bill.cache_savings)

    @classmethod
    def any_of(cls, costs: Sequence["Cost"]) -> "Cost":
        """The range that holds them all."""
        lows, highs, savings = zip(*costs, strict=True)
        return cls(min(lows), None if None in highs else max(highs), savings[0] if len({*savings}) == 1 else None)

    def plus(self, other: "Cost") -> "Cost":
        """The saving stays this one's."""
        high = None if self.high is None or other.high is None else EXACT.add(self.high, other.high)
        return Cost(EXACT.add(self.low, other.low), high, self.saved)

    def less(self, part: "Cost") -> "Cost":
        low = ZERO if part.high is None else max(EXACT.subtract(self.low, part.high), ZERO)
        return Cost(low, None if self.high is None else EXACT.subtract(self.high, part.low), None)

    def holds(self, other: "Cost") -> bool:
        return self.low <= other.low and (self.high is None or (other.high is not None and other.high <= self.high))


class StoredTurn(NamedTuple):
    """What `--cache` needs of a call."""

    conversation: tuple[str | None, ...]
    """The session or else the file, the conversation in it, and the tenant."""
    usage_json: str
    pickled_rates: bytes | None
    """Those of a stored bill. They can hold half a surrogate pair, which Pydantic refuses to write as JSON."""
    miss_cause: str | None


class Entry(NamedTuple):
    traits: Traits
    cost: Cost
    requests: int
    new: int | None
    cached: int | None
    written: int | None
    output: int | None
    lifetimes: dict[str, int]
    units: dict[str, int]
    at: float | None
    last_at: float | None
    rank: float
    guess: bool
    response: bytes | None
    """The digest of the response's id, unless that id is the key."""
    scopes: tuple[bytes, ...]
    """Their digests."""
    summary: Summary | None
    turn: StoredTurn | None

    @property
    def input(self) -> int:
        return (self.new or 0) + (self.cached or 0) + (self.written or 0)

    def with_range(self, cost: Cost, why: str) -> "Entry":
        return self._replace(cost=cost, traits=self.traits._replace(why=None if cost.low == cost.high else why))

    def unsure(self, why: str) -> "Entry":
        traits = self.traits._replace(why=why, is_sure=False)
        return self._replace(traits=traits, cost=Cost(ZERO, self.cost.high, ZERO), turn=None)


def digest(name: str) -> bytes:
    return blake2s(name.encode("utf-8", "surrogatepass"), digest_size=DIGEST_BYTES).digest()


scope_digest = lru_cache(maxsize=4096)(digest)
_offer = lru_cache(maxsize=4096)(Offer)


def entry_of(call: LoggedCall, records: Sequence[UsageRecord], program: str, file: str, options: Options) -> Entry:
    """Raises `InvalidInput` for a stored bill that is not valid."""
    usage = records[0]
    stored = _stored_bill(call.bill) if call.bill and options.rates is None else None
    bills = [stored] if stored else [bill_of(each, options.rates, with_lines=False) for each in records]
    cost, why = _cost(bills, call.logged_cost)
    is_own_cost = bool(call.logged_cost and why in NO_RATES and usage.status == "complete" and not call.gap)
    if is_own_cost and call.logged_cost:
        cost, why = Cost(call.logged_cost, call.logged_cost, None), None
    if call.gap and (why in (None, LEFT_OPEN) or usage.model is None):
        why = GAPS[call.gap]
    id = usage.response_id
    traits = Traits(
        (program,),
        tuple([_group_label(name, call, usage) for name in options.by]),
        "USD" if is_own_cost else bills[0].currency,
        tuple([_offer(each.provider, each.model, each.service_tier, each.speed, each.region) for each in records]),
        "partial" if call.gap else usage.status,
        usage.via is not None,
        why,
        is_own_cost,
        _id_kind(id, call.key),
        call.summary is not None,
    )
    turn = None
    if options.cache and call.requests:
        conversation = _label(call.session) or file, _label(call.conversation), _label(call.tenant)
        record = usage.model_dump_json(exclude={"raw"}, exclude_defaults=True)
        turn = StoredTurn(conversation, record, pickle.dumps(stored.rates) if stored else None, call.miss_cause)
    has_lifetimes = not usage.findings or all(each.code != findings.LIFETIMES_DROPPED.code for each in usage.findings)
    counts = usage.fresh_input_tokens, usage.cache_read_tokens, usage.net_write_tokens, usage.total_output_tokens
    return Entry(
        traits,
        cost,
        call.requests,
        *(_NO_COUNTS if call.gap and not call.requests else counts),
        {name: count for name, count in usage.cache_write_by_ttl.items() if count and has_lifetimes},
        {name: count for name, count in usage.units.items() if count and type(count) is int},
        _seconds(to_time(call.at) or usage.created_at if call.at else usage.created_at),
        _seconds(to_time(call.last_at)) if call.last_at else None,
        call.rank,
        call.guess,
        digest(id) if id and traits.id_kind != "key" else None,
        tuple(map(scope_digest, call.scopes)),
        call.summary,
        turn,
    )


def _id_kind(id: str | None, key: str | None) -> IdKind | None:
    if not is_unique(id):
        return "short" if id else None
    return "key" if id == key else "unique"


def _cost(bills: Sequence[Bill], logged: Decimal | None) -> tuple[Cost, str | None]:
    """The cost of a call that could have any of these bills, and why it has no total."""
    if logged is not None and len(bills) > 1:
        near = (
            bill for bill in bills if bill.total is not None and abs(EXACT.subtract(bill.total, logged)) < _ROUNDING
        )
        bills = [*near][:1] or bills
    first = bills[0]
    cost = Cost.of(first) if len(bills) == 1 else Cost.any_of([*map(Cost.of, bills)])
    if first.total is not None and cost.low == cost.high:
        return cost, None
    return cost, next((finding.code for finding in first.findings if finding.severity == "review"), LEFT_OPEN)


def _stored_bill(stored: object) -> Bill:
    try:
        return Bill.model_validate(stored)
    except ValidationError as error:
        raise InvalidInput(f"its bill is not valid: {explain(error)}") from None


def _seconds(at: datetime | None) -> float | None:
    """The first and the last year stand in for no time, and no time zone could shift them."""
    return at.timestamp() if at and at.year not in (MINYEAR, MAXYEAR) else None


def _label(value: object) -> str | None:
    return str(value) if type(value) is int else text(value)


def _group_label(name: str, call: LoggedCall, usage: UsageRecord) -> str | None:
    return None if name in CALENDAR else _label(getattr(usage if name in ("model", "provider") else call, name))
