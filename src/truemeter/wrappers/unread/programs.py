"""The start of an agent's program, whose calls a tally sees only if they go through its hop."""

import importlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from inspect import signature
from pathlib import PurePath
from typing import Any

from truemeter.adapter import Agent
from truemeter.life.hops import past_hops
from truemeter.life.request import Target
from truemeter.wrappers.hooks import Hook, Library
from truemeter.wrappers.http.urllib3 import target_of
from truemeter.wrappers.tap import Tap
from truemeter.wrappers.unread import work
from truemeter.wrappers.watchers import Watcher, listening, provider_at

_WHY = "this program calls models by itself"
_SHELLS = ("sh", "bash", "zsh", "dash")
_LAUNCHERS = ("env", "exec", "nice", "nohup", "time", "timeout", "node", "npx", "bunx", "uvx")
"""Programs that run the command in their arguments."""
_LAUNCHERS_OWN = re.compile(r"-.*|[\d.]+[smhd]?")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_WINDOWS_SUFFIX = re.compile(r"\.(?:exe|cmd|bat)$", re.IGNORECASE)


@cache
def _agents() -> dict[str, Agent]:
    known = importlib.import_module("truemeter_adapters.agents").AGENTS
    return {name: agent for agent in known for name in (agent.name, agent.package)}


def _popen(init: Callable[..., None], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    def find() -> Tap | None:
        given = signature(init).bind_partial(*args, **options).arguments if len(args) > 1 else options
        command = args[0] if args else options.get("args", ())
        words = [command] if isinstance(command, str | bytes | os.PathLike) else command
        if not isinstance(words, list | tuple):  # reading an iterator would use it up
            return None
        return _tap(["sh", "-c", *words] if given.get("shell") else words, given.get("env"))

    return work.run(find, partial(init, *args, **options)) if listening() else init(*args, **options)


def _system(system: Callable[..., int], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    start = partial(system, *args, **options)
    return work.run(partial(_tap, ["sh", "-c", *args, *options.values()], None), start) if listening() else start()


def _uvloop(shell: Sequence[str], run: Callable[..., Any], _: object, __: object, /, *args: Any, **options: Any) -> Any:
    """uvloop starts processes in C. The first argument is the protocol's factory."""
    start = partial(run, *args, **options)
    return work.arun(partial(_tap, [*shell, *args[1:]], options.get("env")), start) if listening() else start()


def _tap(command: Sequence[Any], env: Mapping[Any, Any] | None) -> Tap | None:
    for agent, arguments, assigned in _started([os.fsdecode(word) for word in command], {}):
        if {"--version", "--help", "-h"} & {*arguments} or (arguments and arguments[0] in agent.commands):
            continue
        given = {os.fsdecode(name): os.fsdecode(value) for name, value in (os.environ if env is None else env).items()}
        url = agent.base_url(arguments, given | assigned)
        if watchers := [each for each in listening() if not (url and _needs_no_notice(url, each))]:
            return work.tap_for(watchers, Target(agent.name, None, ""), None, _WHY, agent.mend)
    return None


def _needs_no_notice(url: str, watcher: Watcher) -> bool:
    """Whether calls to this URL go through this process's hop, or to a free server."""
    try:
        target = past_hops(target_of(url))
    except ValueError:  # the program will say what is wrong with it
        return False
    return target is None or work.is_free(provider_at([watcher], target), watcher)


def _started(words: list[str], assigned: dict[str, str]) -> Iterator[tuple[Agent, list[str], dict[str, str]]]:
    """The agents that a command starts, each with its arguments and the variables that the command sets for it."""
    for at, word in enumerate(words):
        name, rest = _WINDOWS_SUFFIX.sub("", PurePath(word).name), words[at + 1 :]
        package = word.rpartition("@")[0] or word
        if variable := _ASSIGNMENT.fullmatch(word):
            assigned = {**assigned, variable[1]: variable[2]}
        elif agent := _agents().get(name) or _agents().get(package):
            yield agent, rest, assigned
            return
        elif name in _SHELLS and rest[1:] and re.fullmatch(r"-[a-z]*c", rest[0]):
            for command in _commands(rest[1]):
                yield from _started(command, assigned)
            return
        elif name not in _LAUNCHERS and not (at and _LAUNCHERS_OWN.fullmatch(word)):
            return


def _commands(line: str) -> list[list[str]]:
    """The simple commands of a shell's line. What follows a here-document's start is text, and is not read."""
    if not any(name in line for name in _agents()):
        return []
    lexer = shlex.shlex(line.partition("<<")[0].replace("\\\n", ""), posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split = " \t\r", True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(";&|()\n"):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        pass  # a quote that is not closed: the commands before it still count
    return commands


HOOKS = (
    Hook("subprocess", "Popen.__init__", _popen),
    Hook("os", "system", _system),
    Hook("uvloop", "Loop.subprocess_exec", partial(_uvloop, ())),
    Hook("uvloop", "Loop.subprocess_shell", partial(_uvloop, ("sh", "-c"))),
)
LIBRARIES = (Library(HOOKS),)
