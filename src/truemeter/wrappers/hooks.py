"""Puts our functions around other libraries' methods, with wrapt.

`install` hooks classes, for `tally`, `watch_all` and `task`. The hooks then stay, and pass each call straight on while
nothing is open. `watch_method` hooks one object, for `watch`.

To hook another library, write a file with a `LIBRARIES` tuple, and name it in `_FILES`. A hook runs its own steps
inside `safely`, and the host's method outside it.
"""

import _thread
import importlib
import os
import pkgutil
import re
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import wrapt

from truemeter.life.quiet import log, safely

if TYPE_CHECKING:
    from truemeter.wrappers.watchers import Watcher

_FILES = ("threads", "processes", "greenlets", "refusals", "http", "live", "unread")

Around = Callable[..., Any]
"""Called as `around(method, watchers, instance, *args, **options)`, with the bound method and the client's watchers."""


class Hook(NamedTuple):
    module: str
    name: str
    """`Class.method`, or a function of the module."""
    around: Around
    is_optional: bool = False
    """Only some of the supported releases have it."""


class Versions(NamedTuple):
    """The releases of a package that are supported: from `oldest`, up to but not including `below`."""

    package: str
    """The module that has the `__version__`."""
    oldest: str
    below: str | None = None
    """None where the numbers are years, and say nothing of what changed."""


class Library(NamedTuple):
    hooks: Sequence[Hook]
    versions: Versions | None = None
    imported: Callable[[ModuleType], None] | None = None
    """Called with the package that `versions` names, for a library that has callbacks of its own to register."""


_unsupported: set[Versions] = set()


def check(versions: Versions) -> None:
    """Say so, once, if the imported release is not supported. It is logged, since a warning can be set to raise."""
    package, oldest, below = versions
    if versions in _unsupported or not (found := getattr(sys.modules.get(package), "__version__", None)):
        return
    if _numbers(found) < _numbers(oldest) or (below and _numbers(found) >= _numbers(below)):
        _unsupported.add(versions)
        supported = f"from {oldest} and below {below}" if below else f"from {oldest}"
        log.warning(
            "truemeter supports %s %s, but %s is installed. Its calls may go uncounted", package, supported, found
        )


def _numbers(version: object) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(version))]


# The lock is never held while another library is imported, since that can wait for a thread that wants the lock.
# It comes from `_thread`, because gevent replaces those of `threading`.
_lock = _thread.RLock()
_registered = threading.Event()
_wrappers: dict[Hook, "weakref.ref[Any]"] = {}

if hasattr(os, "register_at_fork"):  # a child must not start with the lock taken by a thread that it does not have
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def install() -> None:
    """Hook each library that is imported, and each other one once it is. It never raises, and is quick to repeat."""
    if not _registered.is_set():
        with safely("install its hooks"):
            _register()
    # A mock that was running when we hooked its method throws our wrapper away when it ends.
    for hook in [hook for hook, wrapper in _wrappers.copy().items() if wrapper() is None]:
        _apply(hook, sys.modules.get(hook.module))


@cache
def install_only(file: str) -> None:
    """Hook the libraries of one of `_FILES`, for a client whose own objects cannot be hooked."""
    with safely("install its hooks"):
        for library in importlib.import_module(f"{__package__}.{file}").LIBRARIES:
            for hook in library.hooks:
                wrapt.register_post_import_hook(partial(_apply, hook), hook.module)


def _register() -> None:
    with _lock:
        libraries = [each for name in _FILES for each in importlib.import_module(f"{__package__}.{name}").LIBRARIES]
    wanted: list[tuple[str, Callable[[ModuleType], None]]] = []
    for library in libraries:
        wanted += [(hook.module, partial(_apply, hook)) for hook in library.hooks]
        if library.versions:
            wanted.append((library.versions.package, partial(_greet, library)))
    for module, _ in wanted:
        if sys.modules.get(module) and threading.active_count() > 1:
            importlib.import_module(module)  # this waits if another thread is halfway through importing it
    with _lock:
        if not _registered.is_set():
            for module, callback in wanted:
                wrapt.register_post_import_hook(callback, module)
            _registered.set()


def _greet(library: Library, package: ModuleType) -> None:
    with safely(f"hook {package.__name__}"):
        if library.versions:
            check(library.versions)
        if library.imported:
            library.imported(package)


def _apply(hook: Hook, module: ModuleType | None) -> None:
    around = hook.around

    def call(method: Callable[..., Any], instance: object, args: Any, options: Any) -> Any:
        return around(method, (), instance, *args, **options)

    with safely(f"hook {hook.module}.{hook.name}, so calls through it may go uncounted"), _lock:
        if hook in _wrappers and _wrappers[hook]() is not None:
            return
        _wrappers.pop(hook, None)
        try:
            holder, name, method = wrapt.resolve_path(module, hook.name)
        except AttributeError:
            if hook.is_optional:
                return
            raise
        # A tracer that is switched off removes the outermost wrapper, which must therefore be its own.
        while isinstance(method, wrapt.FunctionWrapper):
            holder, name, method = method, "__wrapped__", method.__wrapped__
        wrapper = wrapt.FunctionWrapper(method, call) if "." in hook.name else _Function(method, call, hook)
        setattr(holder, name, wrapper)
        _wrappers[hook] = weakref.ref(wrapper)


class _Function(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """A module's hooked function. It can still be copied, and pickled as in `pool.map(os.system, commands)`."""

    def __init__(self, function: Callable[..., Any], call: Callable[..., Any], hook: Hook) -> None:
        super().__init__(function, call)
        self._self_name = f"{hook.module}:{hook.name}"

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._self_name,)

    def __copy__(self, _: object = None) -> Self:
        return self

    __deepcopy__ = __copy__


class Watched(NamedTuple):
    """A method of one object, with the watchers of that object."""

    around: Around
    method: Callable[..., Any]
    watchers: Sequence["Watcher"]
    instance: object

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self.around(self.method, self.watchers, self.instance, *args, **options)


def watch_method(instance: object, name: str, around: Around, watcher: "Watcher") -> None:
    """Watch one object in place. The class's method is looked up at each call, so later patches of it still apply."""
    from truemeter.wrappers.watchers import with_watcher

    earlier = vars(instance).get(name) or partial(_class_method, instance, name)
    if not isinstance(earlier, Watched):
        earlier = Watched(around, earlier, (), instance)
    vars(instance)[name] = earlier._replace(watchers=with_watcher(earlier.watchers, watcher))


def _class_method(instance: object, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(type(instance), name)(instance, *args, **options)


if TYPE_CHECKING:

    class Proxy(Any):  # type: ignore[misc]
        """Stands in for an object, even to `isinstance`. The names of its own attributes start with `_self_`."""

else:
    Proxy = wrapt.ObjectProxy
