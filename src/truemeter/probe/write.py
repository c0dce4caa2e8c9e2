"""Puts a provider's files where they belong, and runs the conformance kit on them.

In a clone of truemeter, they go beside the built-in providers. Anywhere else, they make a plug-in package.
"""

import re
import runpy
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from truemeter.adapter import Adapter, registry
from truemeter.errors import InvalidInput, TruemeterError, UnknownProvider
from truemeter.probe import draft
from truemeter.probe.experiment import Result
from truemeter.probe.server import Server
from truemeter.testing.conformance import ConformanceError, check_adapter, fixture_faults
from truemeter.testing.fixtures import Fixture, write_fixture

_BUILT_IN = Path("adapters/truemeter_adapters/providers")
_PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "truemeter-{name}"
version = "1.0"
description = "The truemeter plug-in for {name}. Install truemeter first."

[project.entry-points."truemeter.adapters"]
{name} = "{module}:adapter"
"""
_TEST = """\
from {module} import adapter

from truemeter.testing import check_adapter


def test_it_conforms():
    check_adapter(adapter)
"""


class Written(NamedTuple):
    files: list[Path]
    faults: list[str]
    """What the conformance kit holds against them."""


class Destination:
    """Where the files of the provider `name` go. A provider that truemeter knows gets only fixtures.

    Make it before any request is paid for: it raises `InvalidInput` for a bad name, or for files that are in the way.
    """

    def __init__(self, name: str) -> None:
        # A plug-in named `adapters` would hide truemeter's own package `truemeter_adapters`.
        if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 40 or name == "adapters":
            raise InvalidInput("--write takes a name of up to 40 lower-case letters, digits and dashes, like acme-ai")
        self.known = known_provider(name)
        self.name = self.known.name if self.known else name
        self._module = f"truemeter_{self.name.replace('-', '_')}"
        self.package = None if self.known or _BUILT_IN.is_dir() else Path(f"truemeter-{name}")
        if self.package:
            self._adapter = self.package / "src" / self._module / "__init__.py"
            self._fixtures = self._adapter.with_name("fixtures")
        else:
            self._adapter = _BUILT_IN / f"{self.name.replace('-', '_')}.py"
            self._fixtures = Path("fixtures", self.name)
        new = [] if self.known else [self.package or self._adapter]
        for path in (*new, *sorted(self._fixtures.glob("probe-*.json"))):
            if path.exists():
                what = path if path in new else self._fixtures / "probe-*.json"
                raise InvalidInput(f"{path} exists: delete {what} to write it again")

    def write(self, results: Sequence[Result], server: Server) -> Written:
        """Write the files for these formats. They stay even if the kit fails them, since the answers were paid for."""
        where = "a local server" if server.is_local else server.host
        source = f"truemeter probe of {where}, {datetime.now(UTC):%Y-%m-%d}"
        texts = {} if self.known else self._texts(results, server, source)
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        adapter: Adapter = self.known or runpy.run_path(str(self._adapter))["adapter"]
        fixtures = {
            self._fixtures / f"{name}.json": fields
            for result in results
            for name, fields in draft.fixtures(result, adapter, source)
        }
        for path, fields in fixtures.items():
            write_fixture(path, fields)
        try:
            if self.known:
                cases = {path.name: Fixture.model_validate(fields) for path, fields in fixtures.items()}
                faults = [
                    f"{name}: {fault}"
                    for name, case in cases.items()
                    for fault in fixture_faults(adapter, case, case.read(adapter))
                ]
            else:
                check_adapter(adapter, self._fixtures)
                faults = []
        except (ConformanceError, TruemeterError) as error:
            faults = str(error).splitlines()
        return Written([*texts, *fixtures], faults)

    def _texts(self, results: Sequence[Result], server: Server, source: str) -> dict[Path, str]:
        # A loopback address names no provider, and a host that has an adapter stays with that adapter.
        host = None if server.is_local or known_provider(server.base) else server.host
        texts = {self._adapter: draft.adapter_source(self.name, host, results, source, plug_in=bool(self.package))}
        if self.package:
            texts[self.package / "pyproject.toml"] = _PYPROJECT.format(name=self.name, module=self._module)
            texts[self.package / "tests" / f"test_{self._module}.py"] = _TEST.format(module=self._module)
        return texts


def known_provider(name_or_url: str) -> Adapter | None:
    try:
        return registry.resolve(name_or_url).adapter
    except UnknownProvider:
        return None
