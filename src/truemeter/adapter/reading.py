"""`Reading`: the only way in which an adapter's `refine` can see or change a call's numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from truemeter._base.values import Json, copied
from truemeter.adapter.fields import LABELS, Tree, count_meter
from truemeter.errors import AdapterError
from truemeter.findings import Kind
from truemeter.record import Convention

if TYPE_CHECKING:  # the core reads and checks the numbers, and lends them to an adapter inside a `Reading`
    from truemeter._normalize.measured import Measured

Counters = Mapping[str, int | None]
"""Counts by counter. A key is absent where nothing was sent, and None where the value was unusable."""


@dataclass(frozen=True, slots=True)
class Stated:
    """What the caller says about the call, in the options of `normalize`."""

    provider: str
    via: str | None = None
    model: str | None = None
    region: str | None = None
    service_tier: str | None = None
    created_at: datetime | None = None
    cache_convention: Convention | None = None
    reasoning_convention: Convention | None = None
    counted_by: str | None = None
    """The layer whose counts are read. None for the provider's own, which a layer may have passed on."""


class Reading:
    """One call's usage while it is being read. Its properties are read-only, and its methods check what they take."""

    __slots__ = ("_asked", "_got", "_tree")

    def __init__(self, measured: "Measured", tree: Tree, asked: Json | None = None) -> None:
        self._got, self._tree, self._asked = measured, tree, asked

    @property
    def asked(self) -> Mapping[str, Any] | None:
        """The request's keys that `from_request` names. None if no request was given. Never keep a prompt from it."""
        return self._asked

    @property
    def counts(self) -> Counters:
        """The counters so far."""
        return MappingProxyType(self._got.counts)

    @property
    def raw(self) -> Mapping[str, Any]:
        """The copy of the usage object that the record keeps."""
        return MappingProxyType(self._got.raw)

    @property
    def request(self) -> Stated:
        """What the caller says about the call: its `provider`, `via`, `model`, `region` and so on."""
        return self._got.stated

    @property
    def model(self) -> str | None:
        """The model that the payload names, or else the caller's. Behind a layer, the caller's wins."""
        return self._got.model

    @property
    def cost(self) -> Decimal | None:
        return self._got.cost

    @property
    def parts(self) -> Sequence["PartReading"]:
        return [PartReading(part, self._tree) for part in self._got.parts] if self._got.parts else ()

    def count(self, counter: str) -> int | None:
        """One counter so far. None if it was not sent, or was unusable."""
        return self._got.counts.get(counter)

    def label(self, name: str) -> str | None:
        """The `service_tier`, `speed` or `region` so far."""
        return self._got.about.get(name) if name in LABELS else None

    def group(self, name: str) -> Mapping[str, Any]:
        """The counts so far in `ttl`, `units` or a group of modalities, such as `{"audio": 13}` for `input`."""
        return MappingProxyType(self._got.groups.get(name, {}))

    def set(self, meter: str, value: Any) -> None:
        """Feed a meter, as a field would. None is a value that was not sent, and changes nothing.

        An unusable value asks for review, and so does a count that differs from the one that the meter has.
        Besides the meters of fields, it takes `model`, `response_id` and `created_at`.
        """
        if value is not None:
            self._got.put(meter, value)

    def default(self, meter: str, value: Any) -> None:
        """Feed a counter only if the provider sent nothing for it."""
        if meter not in self._got.counts:
            self.set(meter, value)

    def replace(self, meter: str, value: Any) -> None:
        """Feed a meter in place of what it has. None empties it."""
        self._got.clear(meter)
        self.set(meter, value)

    def add(self, meter: str, value: Any) -> None:
        """Add to a count, such as one more `units.web_search`."""
        self._got.take({meter: value}, {meter: count_meter(meter, adds=True)}, ())

    def keep(self, key: str, value: Any) -> None:
        """Keep in `raw` some usage that lay elsewhere in the body. Never pass a prompt or an answer."""
        self._got.raw |= copied({key: value})

    def flag(self, kind: Kind, message: str) -> None:
        """Add a finding. Only the first five of a kind are kept, so that a million bad rows give a small record."""
        self._got.flag(kind, message)

    def read(self, usage: Any, tree: Tree) -> "Reading":
        """Read a second usage object, such as a layer's copy of the provider's own. Its findings are added here."""
        return Reading(self._got.read_other(usage, tree), tree)

    def add_part(self, usage: Any, *, kind: str, model: Any, inside: bool, tree: Tree | None = None) -> "PartReading":
        """Read separately billed work. `inside` says that the call's own counters already contain it."""
        tree = tree or self._tree
        return PartReading(self._got.add_part(usage, tree, kind=kind, model=model, inside=inside), tree)

    def include_cache(self) -> None:
        """Restate an additive input as an inclusive one, for additive counts that lie inside an inclusive usage."""
        if self.count("input") is not None:
            for counter in ("cache_read", "cache_write"):
                self.add("input", self.count(counter))

    def bill_instead(self, reason: str, **counts: Any) -> None:
        """State the counts that the provider charges for, by counter, where it does not charge what it processed."""
        self._got.bill_instead(reason, counts)

    def units_only(self) -> None:
        """Say that the call is measured in units such as seconds, so that absent token counts are no fault."""
        self._got.tokenless = True


class PartReading(Reading):
    """Separately billed work inside a call."""

    __slots__ = ()

    @property
    def kind(self) -> str:
        return self._got.kind

    @property
    def inside(self) -> bool:
        return self._got.inside

    @property
    def billed(self) -> bool:
        """Set it to False for work that is free."""
        return self._got.billed

    @billed.setter
    def billed(self, billed: bool) -> None:
        self._got.billed = bool(billed)

    def add_part(self, usage: Any, **_: Any) -> NoReturn:
        raise AdapterError("a part cannot have parts: add them to the call's own reading")
