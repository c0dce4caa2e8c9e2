"""What every command shares: its options, its files, and output in which users' text stays text."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, Any

import typer
from rich.console import Console

from truemeter.errors import InvalidInput, LimitExceeded
from truemeter.limits import MAX_BODY_BYTES

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, so that a model or tenant name cannot style the output."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 120
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: object) -> str:
    """Text for a terminal, with control characters spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def cell(text: str) -> str:
    """Users' text for a CSV cell, which a spreadsheet will not run as a formula."""
    text = plain(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def print_json(value: Any, *, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent))


def complain(message: object) -> None:
    print(f"truemeter: {plain(message)}", file=sys.stderr)


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, or standard input for `-`."""
    if str(path) == "-":
        yield sys.stdin.buffer
        return
    try:
        file = path.open("rb")
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    with file:
        yield file


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        data = file.read(MAX_BODY_BYTES + 1)
    if len(data) > MAX_BODY_BYTES:
        raise LimitExceeded(f"{path} is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return data
