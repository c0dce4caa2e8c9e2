"""Points a command at the hop, and under `truemeter run`, every command that a Python program starts."""

import os
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import wrapt

from truemeter.hop import codex
from truemeter.hop.local import local_hop
from truemeter.life.quiet import safely


class Pointed(NamedTuple):
    command: Sequence[str]
    env: dict[str, str]


def pointed_at_hop(command: Sequence[str], env: Mapping[str, str], folder: Path) -> Pointed:
    hop = local_hop()
    leased = hop.lease(env, folder)
    if command and (setting := codex.base_url_setting(command, env)):
        command = codex.with_setting(command, setting.key, hop.add(leased, setting.url))
    return Pointed(command, leased)


def cover_subprocesses() -> None:
    """Only a child's environment is changed. The program's own clients still go straight to their providers."""
    wrapt.wrap_function_wrapper("subprocess", "Popen.__init__", _start)


def _start(init: Callable[..., None], _: object, args: Any, options: Any) -> None:
    with safely("point a subprocess at the hop"):
        given = signature(init).bind(*args, **options)
        env, command = given.arguments.get("env"), given.arguments["args"]
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in (os.environ if env is None else env).items()}
        if not local_hop().has_leased(env):
            is_list = isinstance(command, list | tuple) and not given.arguments.get("shell")
            words = [os.fsdecode(word) for word in command] if is_list else []
            pointed = pointed_at_hop(words, env, Path(os.fsdecode(given.arguments.get("cwd") or ".")))
            given.arguments.update(env=pointed.env, args=command if pointed.command == words else pointed.command)
            args, options = given.args, given.kwargs
    init(*args, **options)
