"""The hop of this process, for the programs that it starts. It runs in a thread, and listens on loopback.

Each environment that is handed out has a random token in its base URLs, which stands for a `Lease`: where those URLs
pointed before, and which tallies count the calls. Nobody without a token can use the hop.
"""

import os
import selectors
import socket
import threading
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from truemeter.errors import InvalidInput
from truemeter.hop import require_extra, variables
from truemeter.hop.upstream import Upstream
from truemeter.life.hops import HOST, new_token
from truemeter.life.quiet import warn_once
from truemeter.wrappers import inside
from truemeter.wrappers.watchers import listening, tallies


class Lease(NamedTuple):
    upstreams: dict[str, Upstream]
    """By the host and port that follow the token in a base URL."""
    blocks: inside.Entries
    until: inside.Opened | None = None
    """The tally with whose end the lease ends."""

    @property
    def has_ended(self) -> bool:
        return self.until is not None and self.until not in inside.still_open


class LocalHop:
    def __init__(self) -> None:
        self._listener = socket.create_server((HOST, 0), backlog=2048)
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        self.leases: dict[str, Lease] = {}
        self.open_requests = 0
        self.is_for_command_line = False
        """Whether a refusal is to name the options of `truemeter run`, and not the arguments of `tally`."""
        self._ending: set[str] = set()
        with inside.within(()):
            threading.Thread(target=self._serve, name="truemeter-hop", daemon=True).start()

    def _serve(self) -> None:
        # Most subprocesses call no model, so the server's libraries are imported only when a request has come.
        with self._listener, selectors.DefaultSelector() as waiting:
            waiting.register(self._listener, selectors.EVENT_READ)
            waiting.select()
            from truemeter.hop.tallied import TalliedHop

            TalliedHop(self).run(self._listener)

    def has_leased(self, env: Mapping[str, str]) -> bool:
        return env.get(variables.HOP, "").startswith(f"http://{self.address}/")

    def lease(self, env: Mapping[str, str], folder: Path, until: inside.Opened | None = None) -> dict[str, str]:
        """`env` with its base URLs pointed at the hop, for a program whose calls the open tallies are to count."""
        for token in list(self._ending):
            if (lease := self.leases.get(token)) and lease.has_ended:
                self.leases.pop(token, None)
                self._ending.discard(token)
        token = new_token()
        self.leases[token] = Lease({}, inside.borrowed(), until)
        if until:
            self._ending.add(token)
        changed = {**env, **variables.without_proxy_for(HOST, env), variables.HOP: f"http://{self.address}/{token}"}
        for name, url in variables.base_urls(env, folder.absolute()).items():
            try:
                changed[name] = self.add(changed, url)
            except InvalidInput as error:
                warn_once(f"{name} is left as it is, and calls to it are not counted: {error}")
        return changed

    def add(self, env: Mapping[str, str], url: str) -> str:
        """The base URL to use in place of `url`, for the program that gets `env` from `lease`."""
        given = Upstream(url)
        upstream, (host, port, path) = given.origin(), given.target("")
        name = f"{quote(host)}:{port}"
        if name == self.address:  # from an earlier lease, which would send each call through the hop twice
            _, token, name, *rest = path.split("/")
            if token not in self.leases:
                raise InvalidInput("it is the address of a tally that has ended")
            upstream, path = self.leases[token].upstreams[name], "/".join(["", *rest])
        self.leases[env[variables.HOP].rpartition("/")[2]].upstreams[name] = upstream
        return f"{env[variables.HOP]}/{name}{path}"


@cache
def _hop_of(process: int) -> LocalHop:
    return LocalHop()


def local_hop() -> LocalHop:
    """A forked child has a hop of its own, since it has none of its parent's threads."""
    return _hop_of(os.getpid())


def environ(env: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment for a subprocess whose calls the open tallies are to count and cap, in any language.

    It is `env`, or by default `os.environ`, with the SDKs' base URLs pointed at a hop in this process. The hop forwards
    to where they pointed before, until the innermost tally ends: `subprocess.run(command, env=tm.environ())`.

    Raises:
        InvalidInput: No tally or `watch_all` is open, or the `proxy` extra is not installed.
    """
    require_extra()
    if not listening():
        raise InvalidInput("call tm.environ() inside a tally, which then counts the subprocess's calls")
    innermost = next((entry.block for entry in inside.entries() if entry.block.stack is tallies), None)
    return local_hop().lease(os.environ if env is None else env, Path(), innermost)
