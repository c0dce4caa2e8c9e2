"""The `truemeter` command. Exit 0 when all is well, 1 when something needs review, 2 for invalid input."""

import io
import sys

import typer

from truemeter.cli import audit, fixture, ledger, providers, reconcile, report, show
from truemeter.cli.terminal import complain
from truemeter.errors import TruemeterError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def _help() -> None:
    """Read LLM usage, price it exactly, and check it against the provider's report."""


for _command in (
    show.show,
    report.report,
    audit.audit,
    reconcile.reconcile,
    ledger.explain,
    ledger.unresolved,
    ledger.totals,
    providers.providers,
    fixture.fixture,
):
    app.command()(_command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal that lacks a character still gets the figures
    try:
        app(prog_name="truemeter")
    except TruemeterError as error:
        complain(error)
        raise SystemExit(2) from None
