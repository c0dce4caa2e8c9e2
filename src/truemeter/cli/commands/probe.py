"""`truemeter probe`."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from truemeter.adapter import Ignored, Json, registry
from truemeter.cli.tables import Listing, console, number
from truemeter.cli.terminal import JsonOption, RatesOption, complain, print_json, wrapped
from truemeter.errors import InvalidInput
from truemeter.pricing import load_rates
from truemeter.probe import draft, experiment, report
from truemeter.probe.counters import generic_adapter
from truemeter.probe.endpoints import ENDPOINTS, Endpoint
from truemeter.probe.experiment import Result
from truemeter.probe.server import NoAnswer, Server, Unreachable
from truemeter.probe.write import Destination, known_provider

_KEY = "TRUEMETER_PROBE_KEY"
# Some hosted models cache no prompt below 4,096 tokens. A local server often has no room for that many.
_TOKENS, _LOCAL_TOKENS = 5000, 1200
_COLUMNS = ("input", "cache_read", "cache_write", "output", "reasoning", "total")


def probe(
    url: Annotated[str, typer.Argument(help="The server's base URL, such as https://api.example.com/v1.")],
    model: Annotated[str, typer.Option(help="The model to ask.")],
    write: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write this provider's adapter and fixtures.")
    ] = None,
    provider: Annotated[str | None, typer.Option(help="The adapter to check, if the host does not name it.")] = None,
    via: Annotated[str | None, typer.Option(help="The layer to check, such as litellm, if the server is one.")] = None,
    api: Annotated[
        list[str] | None, typer.Option(help="Probe only this format, such as chat. Repeat for more.")
    ] = None,
    key_env: Annotated[str, typer.Option(metavar="VARIABLE", help="The environment variable with the key.")] = _KEY,
    tokens: Annotated[
        int | None,
        typer.Option(min=100, max=100_000, help=f"The prompt's length: {_TOKENS}, or {_LOCAL_TOKENS} on loopback."),
    ] = None,
    wait: Annotated[int, typer.Option(min=0, max=600, help="Seconds before a warm miss is sent once more.")] = 3,
    timeout: Annotated[int, typer.Option(min=1, max=86_400, help="Seconds to wait for the server.")] = 300,
    rates: RatesOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be sent, and send nothing.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before sending.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find out by experiment whether a server counts its cache inside the input count or beside it.

    This sends requests that the server may charge for. It exits with 1 if the adapter for the server disagrees.
    """
    key = os.environ.get(key_env, "").strip()
    if not key and key_env != _KEY:
        # The option's value is not repeated, since it may be the key itself.
        raise InvalidInput("--key-env takes the name of an environment variable that is set, such as OPENAI_API_KEY")
    if not model.strip():
        raise InvalidInput("--model is empty")
    if write and via:
        raise InvalidInput("--write makes a provider's adapter, so it cannot be used with --via")
    server, endpoints = Server(url, key, timeout), _chosen(api)
    destination = None if write is None else Destination(write)
    layer = None if via is None else registry.resolve_layer(via)
    adapter = registry.resolve(provider).adapter if provider else known_provider(server.base)
    if adapter is None and destination:
        adapter = destination.known
    elif adapter is None and layer:
        adapter = known_provider("openai-compatible")  # a layer sets the convention, whoever is behind it
    tokens = tokens or (_LOCAL_TOKENS if server.is_local else _TOKENS)

    def say(text: str = "") -> None:
        print(wrapped(text, indent=2), file=sys.stderr if as_json else sys.stdout, flush=True)

    for line in report.plan(server, model, endpoints, tokens, key_env, has_key=bool(key)):
        say(line)
    say(report.cost(adapter, model, tokens, load_rates(rates) if rates else None))
    if not (adapter or destination):
        say("No adapter has this host, so the generic ones are checked. --provider names another.")
    if dry_run or (sys.stdin.isatty() and not yes and not typer.confirm("Send them?", err=True)):
        return

    results, described, unanswered = [], [], {}
    for endpoint in endpoints:
        try:
            results.append(result := experiment.run(server, endpoint, model, tokens, wait))
        except NoAnswer as failure:
            if isinstance(failure, Unreachable) and not results:
                raise InvalidInput(str(failure)) from None
            unanswered[endpoint.format.name] = failure
            continue
        # Without an adapter of its own, a server is read by a generic one, unless this run is to write its own.
        checked = adapter or (None if destination else generic_adapter(endpoint.format))
        described.append(report.describe(result, checked, layer, model))
        if not as_json:
            _print_format(described[-1])
    if unanswered:
        say()
    for name, reason in unanswered.items():
        say(f"{name}: no answer ({reason})")
    if not results:
        raise InvalidInput(f"the server answered in no format: check the URL, the model and the key in {key_env}")
    if any(each["cache"] == "unknown" for each in described):
        say()
        say("A server that reports no hit may have no cache, or hide it. It may also need more --tokens or --wait.")
    files, faults = _write(destination, results, server, say) if destination else ([], [])
    if as_json:
        reasons = {name: str(failure) for name, failure in unanswered.items()}
        print_json({"formats": described, "unanswered": reasons, "files": files, "faults": faults})
    for fault in faults:
        complain(fault)
    was_busy = any(failure.is_temporary for failure in unanswered.values())
    raise typer.Exit(1 if faults or was_busy or any(map(report.is_wrong, described)) else 0)


def _chosen(given: list[str] | None) -> Sequence[Endpoint]:
    names = {name.strip().lower() for value in given or () for name in value.split(",")}
    by_name = {name: endpoint for endpoint in ENDPOINTS for name in (endpoint.name, endpoint.format.name)}
    if unknown := names - by_name.keys():
        raise InvalidInput(f"cannot probe {min(unknown)!r}: choose from {', '.join(each.name for each in ENDPOINTS)}")
    return [endpoint for endpoint in ENDPOINTS if not names or endpoint in map(by_name.get, names)]


def _print_format(described: Json) -> None:
    print(f"\n{report.headline(described)}")
    if answers := described["answers"]:
        shown = [name for name in _COLUMNS if name == "cache_read" or any(each[name] for each in answers)]
        table = Listing("request", *(f">{name.replace('_', ' ')}" for name in shown))
        for each in answers:
            table.add_row(each["request"], *(number(each[name]) for name in shown))
        console().print(table)
    print(*(wrapped(line, indent=2) for line in report.sentences(described)), sep="\n", flush=True)


def _write(
    destination: Destination, results: list[Result], server: Server, say: Callable[..., None]
) -> tuple[list[str], list[str]]:
    """The files that were written, and what is wrong."""
    reasons = {result.endpoint.format.name: draft.why_unusable(result) for result in results}
    faults = [f"{name} is not written, since {reason}" for name, reason in reasons.items() if reason]
    usable = [result for result in results if not reasons[result.endpoint.format.name]]
    if not usable:
        return [], faults
    files, kit_faults = destination.write(usable, server)
    fixtures = [path for path in files if path.suffix == ".json"]
    say()
    for path in files:
        if path not in fixtures:
            say(f"Wrote {path.as_posix()}")
    say(f"Wrote {len(fixtures)} recorded fixtures in {fixtures[0].parent.as_posix()}")
    if not kit_faults:
        say("They pass the conformance kit. Read them through before you share them.")
    for result in usable if not destination.known else ():
        for field, meaning in draft.unknown_fields(result).items():
            if not isinstance(meaning, Ignored):
                say(f"{'.'.join(field)} may cost money, so bills have no total until you say what it counts.")
    if destination.package:
        say(f"To use the adapter: pip install ./{destination.package}")
    return [path.as_posix() for path in files], faults + [f"the conformance kit fails: {each}" for each in kit_faults]
