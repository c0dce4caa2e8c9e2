"""The `truemeter` command. Exit 0 when all is well, 1 when something needs review, 2 for invalid input."""

import typer

from truemeter.cli.terminal import complain
from truemeter.errors import TruemeterError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _help() -> None:
    """Read LLM usage, price it exactly, and check it against the provider's report."""


def main() -> None:
    try:
        app(prog_name="truemeter")
    except TruemeterError as error:
        complain(error)
        raise SystemExit(2) from None
