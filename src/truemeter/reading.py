"""One pass over a usage object: it copies the object, checks each value and sorts it into its meter."""

from decimal import Decimal
from typing import Any

from truemeter.fields import LABELS, Converted, Ignored, Rows, Tree
from truemeter.limits import MAX_COUNT
from truemeter.record import Finding, Severity
from truemeter.wire import Json, copied, each, quoted, text, to_amount, to_count


class Reading:
    """One call's usage while it is being read. An adapter's `refine` function may add to it."""

    kind = "message"
    model: str | None = None
    requested_model: str | None = None
    service_tier: str | None = None
    speed: str | None = None
    region: str | None = None
    cost: Decimal | None = None
    tokenless = False
    """The call is measured in units alone, so absent token counts are no fault."""
    billed = True
    inside = False
    """For a part: the call's own counters already contain it."""
    parts: tuple["Reading", ...] = ()
    billable: tuple[str, dict[str, int | None]] | None = None
    findings: tuple[Finding, ...] = ()
    unknown: tuple[str, ...] = ()

    def __init__(self, usage: Any, tree: Tree) -> None:
        self.tree = tree
        self.counts: dict[str, int | None] = {}
        """By counter. A key is absent where nothing was sent, and None where the value was unusable."""
        self.groups: dict[str, dict[str, Any]] = {}
        if type(usage) is not dict:
            usage = copied(usage)
        self.raw: Json = self._walk(usage, tree, "") if type(usage) is dict else {}

    def set(self, meter: str, value: Any, path: str = "") -> None:
        """Feed a meter with a value that has not been checked yet. None is a value that was not sent."""
        if value is None:
            return
        if meter in LABELS:
            setattr(self, meter, label.lower() if (label := text(value)) else None)
            return
        number: Any = to_amount(value) if meter == "cost" else to_count(value)
        if number is None and meter.endswith("seconds"):
            number = to_amount(value)
        if number is None:
            self.review("unusable-value", f"{path or meter} is {quoted(value)}, which is no usable {meter} figure")
        if meter == "cost":
            self.cost = number
            return
        group, _, name = meter.partition(".")
        if name and number is None:
            return
        meters, key = (self.groups.setdefault(group, {}), name) if name else (self.counts, meter)
        earlier = meters.setdefault(key, number)
        if earlier is None or number is None:
            meters[key] = None
        elif earlier != number:
            # The larger is kept so that the order of the fields does not matter.
            low, meters[key] = sorted((earlier, number))
            self.review("aliases-disagree", f"{meter} is sent as both {low} and {meters[key]}")

    def add_part(self, usage: Any, *, kind: str, model: Any, inside: bool, tree: Tree | None = None) -> "Reading":
        """Read separately billed work. `inside` says that the call's own counters already contain it."""
        part = Reading(usage, tree or self.tree)
        part.kind, part.model, part.inside = kind, text(model), inside
        self.parts += (part,)
        return part

    def include_cache(self) -> None:
        """Restate additive counts inclusively, for a piece of an inclusive usage that another layer copied in."""
        if (fresh := self.counts.get("input")) is not None:
            cached = (self.counts.get(name) for name in ("cache_read", "cache_write"))
            self.counts["input"] = fresh + sum(filter(None, cached))

    def bill_instead(self, reason: str, **counts: int | None) -> None:
        """State the counts that the provider charges for, by counter, where it does not charge what it processed."""
        self.billable = reason, counts

    def note(self, code: str, message: str) -> None:
        self._find(code, "note", message)

    def review(self, code: str, message: str) -> None:
        self._find(code, "review", message)

    def _find(self, code: str, severity: Severity, message: str) -> None:
        # A few of a kind tell the story; a list of a million bad rows must not give a million findings.
        if sum(finding.code == code for finding in self.findings) < 5:
            self.findings += (Finding(code=code, severity=severity, message=message),)

    def _walk(self, node: Json, tree: Tree, at: str) -> Json:
        """The hot loop of `normalize`: the common cases are inline, and the rest go to `_odd`."""
        copy = node.copy()
        for key, value in node.items():
            leaf = tree.get(key)
            kind, meaning = type(value), type(leaf)
            if kind is int and 0 <= value <= MAX_COUNT:
                if meaning is str:
                    if self.counts.setdefault(leaf, value) == value:  # type: ignore[arg-type]
                        continue
                elif meaning is tuple:
                    group, name = leaf  # type: ignore[misc]
                    if self.groups.setdefault(group, {}).setdefault(name, value) == value:
                        continue
                elif meaning is Ignored:
                    continue
            elif kind is dict and meaning is dict:
                copy[key] = self._walk(value, leaf, f"{at}{key}.")  # type: ignore[arg-type]
                continue
            elif value is None and leaf is not None:
                continue
            if leaf is None:
                del copy[key]
                key = text(str(key)) or ""
            copy[key] = self._odd(copied(value), leaf, at + key)
        return copy

    def _odd(self, value: Any, leaf: Any, path: str) -> Any:
        meaning = type(leaf)
        if meaning is Converted:
            self.set(leaf.meter, leaf.convert(value), path)
        elif meaning is Rows and type(value) is list:
            self._rows(value, leaf, path)
        elif meaning is str:
            self.set(leaf, value, path)
        elif meaning is tuple:
            self.set(".".join(leaf), value, path)
        elif meaning is dict and type(value) is dict:
            self._walk(value, leaf, f"{path}.")
        elif meaning is not Ignored:
            self._unknown(value, path)
        return value

    def _rows(self, rows: list[Any], leaf: Rows, path: str) -> None:
        for row in each(rows):
            name, sent = row.get(leaf.name_key), row.get(leaf.count_key)
            name = (leaf.names.get(name) or str(name).lower()) if type(name) in (str, int) else "unspecified"
            if (count := to_count(sent)) is None:
                self.set(f"{leaf.group}.{name}", sent, path)
            else:
                group = self.groups.setdefault(leaf.group, {})
                group[name] = group.get(name, 0) + count
            if len(row) > 2:
                for key in row.keys() - {leaf.name_key, leaf.count_key}:
                    self._unknown(row[key], f"{path}[].{key}")

    def _unknown(self, value: Any, path: str) -> None:
        if type(value) is dict:
            for key, item in value.items():
                self._unknown(item, f"{path[:200]}.{key}")
        elif type(value) is list:
            for item in value:
                self._unknown(item, f"{path[:200]}[]")
        elif len(self.unknown) < 20 and (to_amount(value) or (type(value) in (int, float) and value)):
            self.unknown += (f"{path[:200]}={value}",)
