"""Finds the extensions of one kind by name: those registered at run time, the built-in ones, then entry points.

Only what is asked for is imported, so a broken plug-in troubles no other.
"""

import importlib
import pkgutil
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from truemeter.errors import AdapterError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_HasName)


class Loaded(NamedTuple, Generic[T]):
    found: list[T]
    faults: list[str]


class Plugins(Generic[T]):
    def __init__(self, kind: type[T], *, package: str, attribute: str, group: str) -> None:
        """A built-in extension is `attribute` in a module of `package`. A plug-in is an entry point in `group`."""
        self._kind, self._package, self._attribute, self._group = kind, package, attribute, group
        self._lock = threading.Lock()
        self.loaded: dict[str, T] = {}

    @cached_property
    def built_in(self) -> frozenset[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return frozenset(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))

    @cached_property
    def entry_points(self) -> dict[str, "EntryPoint"]:
        from importlib.metadata import entry_points

        return {point.name: point for point in entry_points(group=self._group)}

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.entry_points, *list(self.loaded)})

    def shadowed(self) -> list[str]:
        """The plug-ins that are passed over because a built-in extension has their name."""
        return sorted(f"{name} = {point.value}" for name, point in self.entry_points.items() if name in self.built_in)

    def add(self, extension: T, *, replace: bool) -> None:
        name = extension.name
        with self._lock:
            taken = name in self.loaded or name in self.built_in
            if taken and not replace and self.loaded.get(name) is not extension:
                raise AdapterError(f"the name {name!r} is taken; pass replace=True to take its place")
            self.loaded[name] = extension

    def get(self, name: str) -> T | None:
        """The extension with this name, if there is one. Raises `AdapterError` for a plug-in that does not load."""
        if name in self.loaded:
            return self.loaded[name]
        if name in self.built_in:
            found = getattr(importlib.import_module(f"{self._package}.{name.replace('-', '_')}"), self._attribute)
        elif point := self.entry_points.get(name):
            try:
                found = point.load()
            except (Exception, SystemExit) as error:
                message = f"the plug-in for {name!r} ({point.value}) failed to load: {error!r}. Mend or uninstall it"
                raise AdapterError(message) from error
        else:
            return None
        if not isinstance(found, self._kind) or found.name != name:
            raise AdapterError(f"the plug-in for {name!r} must be a truemeter {self._kind.__name__} with that name")
        with self._lock:
            return self.loaded.setdefault(name, found)

    def load_all(self) -> Loaded[T]:
        """Every extension that loads, and why the others do not.

        Built-in ones come first, so that a plug-in cannot take their traffic by claiming the same host or type.
        """
        found, faults = [], []
        for name in sorted(self.names(), key=lambda name: name not in self.built_in):
            try:
                found.append(self.get(name))
            except AdapterError as error:
                faults.append(str(error))
        return Loaded([each for each in found if each], faults)
