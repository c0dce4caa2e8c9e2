"""One call's numbers as they are taken in. `Measured.take` is the one place where a count is checked."""

from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple

from truemeter import findings
from truemeter._base.money import exact_sum
from truemeter._base.values import Json, as_dict, copied, lowered, quoted, text, to_amount, to_count, to_time
from truemeter.adapter.fields import LABELS, Converted, Ignored, Meter, Rows, Tree, count_meter, row_tree
from truemeter.adapter.reading import Counters, Stated
from truemeter.errors import LimitExceeded
from truemeter.findings import Finding, Kind
from truemeter.limits import MAX_CALLS, MAX_COUNT, MAX_NAMES

Path = tuple[str, ...]
"""The keys that lead to a field. `[]` stands for an item of a list."""

_ABOUT: dict[str, Callable[[Any], object]] = {"response_id": text, "created_at": to_time}
_ABOUT |= dict.fromkeys(LABELS, lowered)


class BilledCounts(NamedTuple):
    """The counts that the provider charges for, and why they are not those that it processed."""

    reason: str
    counts: Counters


class Unknown(NamedTuple):
    """A number, other than 0, that no adapter declares."""

    path: Path
    value: Any


class Measured:
    """One call's numbers, checked one by one but not yet against each other. Adapters change them by a `Reading`."""

    tokenless = False
    """The call is measured in units alone."""
    # These three describe a part.
    kind = "message"
    inside = False
    billed = True

    def __init__(self, usage: Any, tree: Tree, stated: Stated, model: Any) -> None:
        """Take in a usage object. `model` is the one that its payload names."""
        self.stated = stated
        self.name_model(text(model))
        self.counts: dict[str, int | None] = {}
        self.groups: dict[str, dict[str, Any]] = {}
        """The counts of each group of meters, such as `{"ttl": {"1h": 400}}`."""
        self.about: Json = {}
        """What the usage says of the call's id, time, service tier, speed and region, under the record's names."""
        self.cost: Decimal | None = None
        self.unknown: tuple[Unknown, ...] = ()
        self.findings: tuple[Finding, ...] = ()
        self.billable: BilledCounts | None = None
        self.parts: list[Measured] = []
        self.raw = self.take(usage if type(usage) is dict else as_dict(usage), tree, ())

    def name_model(self, named: str | None) -> None:
        """The model that is billed is the payload's or else the caller's, but behind a layer the caller's first."""
        stated, self.named_model = self.stated, named
        self.model: str | None = (stated.model or named) if stated.via else (named or stated.model)

    def read_other(self, usage: Any, tree: Tree) -> "Measured":
        """Take in a second usage object of the same call. Its findings become this one's."""
        other = Measured(usage, tree, self.stated, None)
        self.findings += other.findings
        self.unknown += other.unknown
        return other

    def add_part(self, usage: Any, tree: Tree, *, kind: str, model: Any, inside: bool) -> "Measured":
        if len(self.parts) >= MAX_CALLS:
            raise LimitExceeded(f"the usage has more than the limit of {MAX_CALLS:,} parts")
        part = Measured(usage, tree, Stated(self.stated.provider), model)
        part.kind, part.inside = text(kind) or "message", bool(inside)
        self.parts.append(part)
        return part

    def bill_instead(self, reason: str, counts: Json) -> None:
        charged = self.read_other(counts, {name: count_meter(name) for name in counts})
        self.billable = BilledCounts(text(reason) or "", charged.counts)

    def put(self, meter: str, value: Any) -> None:
        """Feed a meter of any kind with a value that is not None."""
        if meter in _ABOUT:
            if label := _ABOUT[meter](value):
                self.about[meter] = label
            else:
                self.clear(meter)
                if meter in LABELS and not isinstance(value, str):
                    self.flag(findings.UNUSABLE_VALUE, f"the {meter} is {quoted(value)}, which is no name")
        elif meter == "model":
            self.name_model(text(value) or self.named_model)
        elif meter == "cost":
            earlier, self.cost = self.cost, to_amount(value)
            if self.cost is not None and earlier not in (None, self.cost):
                self.flag(findings.ALIASES_DISAGREE, f"the cost is sent as both {earlier} and {self.cost}")
                self.cost = None
            elif self.cost is None:
                self.flag(findings.UNUSABLE_VALUE, f"the cost is {quoted(value)}, which is no usable amount")
        else:
            self.take({meter: value}, {meter: count_meter(meter)}, ())

    def clear(self, meter: str) -> None:
        if meter == "model":
            self.name_model(None)
        elif meter == "cost":
            self.cost = None
        elif meter in _ABOUT:
            self.about.pop(meter, None)
        else:
            place = count_meter(meter)
            (self.groups.get(place.group, {}) if place.group else self.counts).pop(place.name, None)

    def flag(self, kind: Kind, message: str) -> None:
        if len(self.findings) < 5 or sum(finding.code == kind.code for finding in self.findings) < 5:
            finding = kind(text(message) or kind.meaning)
            if finding not in self.findings:  # a format and the layer over it can notice the same thing
                self.findings += (finding,)

    def take(self, node: Json, tree: Tree, at: Path) -> Json:
        """Feed each field of a usage object to its meter, and return a copy of the object that is safe to store."""
        copy = node.copy()
        for key, value in node.items():
            try:
                leaf = tree[key]
            except KeyError:
                del copy[key]
                copy |= (unknown := copied({key: value}))
                self._collect_unknown(unknown, at)
                continue
            meaning = type(leaf)
            if type(value) is not int or value < 0 or value > MAX_COUNT:
                if meaning is dict and type(value) is dict:
                    copy[key] = self.take(value, leaf, at + (key,))  # noqa: RUF005 - unpacking is slower
                    continue
                if meaning is Rows and type(value) is list:
                    copy[key] = self._rows(value, leaf, (*at, key, "[]"))
                    continue
                if value is None:
                    continue
                if type(value) is not str or not value.isascii():
                    value = copy[key] = copied(value)
                if meaning is Meter and (value := self._as_count(leaf, value)) is None and leaf.group:
                    continue
            if meaning is Meter:
                counts = self.groups.setdefault(leaf.group, {}) if leaf.group else self.counts
                if leaf.name in counts:
                    self._count_again(leaf, counts, value)
                else:
                    counts[leaf.name] = value
            elif meaning is Ignored:
                pass
            elif meaning is str:
                self.put(leaf, value)
            elif meaning is Converted:
                if (value := leaf.convert(value)) is not None:
                    self.put(leaf.meter, value)
            elif type(value) is (list if meaning is Rows else dict):  # it was an SDK's object until it was copied
                self.take({key: value}, tree, at)
            else:
                self._collect_unknown(value, (*at, key))
        return copy

    def _as_count(self, meter: Meter, value: Any) -> int | Decimal | None:
        """12 for `12.0` and `"12"`. Only units of time may have a fraction. Anything else gives None and a finding."""
        count: int | Decimal | None = to_count(value)
        if count is None and meter.group == "units" and meter.name.partition(".")[0].endswith(("seconds", "hours")):
            count = to_amount(value)
        if count is None:
            self.flag(findings.UNUSABLE_VALUE, f"{meter} is {quoted(value)}, which is no usable count")
        return count

    def _count_again(self, meter: Meter, counts: dict[str, Any], count: Any) -> None:
        """Take a second value for a meter: more to add, or the same count under another name."""
        earlier = counts[meter.name]
        if earlier is None or count is None:
            counts[meter.name] = None
        elif meter.adds:
            self.clear(str(meter))
            self.put(str(meter), exact_sum((earlier, count)))
        elif earlier != count:
            # The larger is kept so that the order of the fields does not matter.
            low, counts[meter.name] = sorted((earlier, count))
            kind = findings.OUTPUTS_DISAGREE if str(meter) == "output" else findings.ALIASES_DISAGREE
            self.flag(kind, f"{meter} is sent as both {low} and {counts[meter.name]}")

    def _rows(self, sent: list[Any], rows: Rows, at: Path) -> list[Any]:
        group, name_key, count_key, names = rows
        copy = []
        for row in sent:
            if type(row) is dict or type(row := copied(row)) is dict:
                name = row.get(name_key)
                if type(name) is not str and type(name) is not int:
                    name = copied(name) if isinstance(name, Enum) else "unspecified"
                row = self.take(row, row_tree(group, name_key, count_key, names.get(name, name)), at)
            else:
                self._collect_unknown(row, at)
            copy.append(row)
        if len(self.groups.get(group, ())) > MAX_NAMES:
            raise LimitExceeded(f"{at[-2]} has more than the limit of {MAX_NAMES} kinds of row")
        return copy

    def _collect_unknown(self, value: Any, at: Path) -> None:
        if type(value) is dict:
            for key, item in value.items():
                self._collect_unknown(item, (*at, key))
        elif type(value) is list:
            for item in value:
                self._collect_unknown(item, (*at, "[]"))
        elif len(self.unknown) <= MAX_NAMES and (value if type(value) in (int, float) else to_amount(value)):
            self.unknown += (Unknown(at, value),)
