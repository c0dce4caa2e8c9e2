"""`truemeter fixture`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import ValidationError

from truemeter._base.jsontext import parse_json
from truemeter._base.values import Json
from truemeter._normalize.options import Options
from truemeter._stream.saved import parse_saved
from truemeter.adapter.registry import resolve, resolve_layer
from truemeter.cli.terminal import (
    JsonOption,
    ModelOption,
    ProviderOption,
    about,
    complain,
    plain,
    print_json,
    read_bytes,
)
from truemeter.errors import InvalidInput, LimitExceeded, UnrecognizedPayload, explain
from truemeter.record import UsageRecord
from truemeter.testing.conformance import fixture_faults
from truemeter.testing.fixtures import Fixture, Subject, folder_of, read_payload, write_fixture
from truemeter.testing.redact import redact


def fixture(
    file: Annotated[Path, typer.Argument(help="A saved response or stream, or - for stdin.")],
    provider: ProviderOption,
    name: Annotated[str, typer.Option(help="The case's name, such as chat-cached.")],
    origin: Annotated[Literal["recorded", "reconstructed", "synthetic"], typer.Option(help="What the response is.")],
    source: Annotated[str, typer.Option(help="Where the response and the expected figures come from.")],
    total_input: Annotated[int, typer.Option(min=0, help="All input tokens, cached or not.")],
    fresh_input: Annotated[int, typer.Option(min=0, help="Those neither read from the cache nor written to it.")],
    total_output: Annotated[int, typer.Option(min=0, help="All output tokens, reasoning included.")],
    cache_read: Annotated[int, typer.Option(min=0, help="Tokens read from the cache.")] = 0,
    cache_write: Annotated[int, typer.Option(min=0, help="Tokens written to the cache.")] = 0,
    reasoning: Annotated[int, typer.Option(min=0, help="Reasoning tokens.")] = 0,
    expect: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=JSON", help="""Another field of the record, as in 'units={"web_search": 2}'."""),
    ] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=JSON", help="""An argument of normalize, as in 'headers={"x-tier": "flex"}'."""),
    ] = None,
    same_prompt: Annotated[str | None, typer.Option(help="A label shared by the responses to one prompt.")] = None,
    via: Annotated[str | None, typer.Option(help="The layer that wrote it, for a fixture of that layer.")] = None,
    model: ModelOption = None,
    directory: Annotated[Path, typer.Option("--dir", help="The fixtures' folder.")] = Path("fixtures"),
    as_json: JsonOption = False,
) -> None:
    """Turn a saved response into a fixture, without its prompts, answers and identifiers.

    Work the figures out from the provider's documentation. The adapter is checked against them.
    """
    adapter = resolve(provider).adapter
    subject = resolve_layer(via) if via else adapter
    if not re.fullmatch(r"\w[\w.-]*", name) or not source.strip():
        raise InvalidInput("--name takes letters, digits, dots and dashes, and --source cannot be empty")
    shares = {"cache_read_tokens": cache_read, "cache_write_tokens": cache_write, "reasoning_tokens": reasoning}
    expected = {
        "total_input_tokens": total_input,
        "fresh_input_tokens": fresh_input,
        "total_output_tokens": total_output,
        **{key: count for key, count in shares.items() if count},
        **_named_values("--expect", expect),
    }
    options = {key: value for key, value in {"provider": via and adapter.name, "model": model}.items() if value}
    options |= _named_values("--option", option)
    if unknown := options.keys() - {"provider", *Options.__annotations__}:
        raise InvalidInput(f"--option takes an argument of normalize, such as headers or request, not {min(unknown)!r}")
    data = read_bytes(file)
    with about(file):
        stripped, record = _stripped(parse_saved(data), subject, options)
    given = {"origin": origin, "source": source, "same_prompt": same_prompt, "options": options, "expect": expected}
    fields: Json = {"api": record.api, **{key: value for key, value in given.items() if value}}
    fields["events" if isinstance(stripped, list) else "response"] = stripped
    try:
        faults = list(fixture_faults(subject, Fixture.model_validate(fields), record))
    except ValidationError as error:
        raise InvalidInput(f"this would not be a valid fixture: {explain(error)}") from None
    target = folder_of(subject, directory) / f"{name}.json"
    write_fixture(target, fields)
    if as_json:
        print_json({"file": str(target), "faults": faults})
    else:
        print(plain(f"wrote {target}: read it through before you commit it"))
    for fault in faults:
        complain(f"the adapter does not pass it yet: {fault}")
    raise typer.Exit(bool(faults))


def _named_values(flag: str, given: list[str] | None) -> Json:
    try:
        return {name.strip(): parse_json(value) for name, _, value in (each.partition("=") for each in given or ())}
    except InvalidInput:
        raise InvalidInput(f"""{flag} takes a name and a value in JSON, as in 'service_tier="flex"'""") from None


def _stripped(payload: Any, subject: Subject, options: Json) -> tuple[Any, UsageRecord]:
    """The payload without its content, and the record of that. It must bill as the whole payload does."""
    original = read_payload(payload, subject, options, isinstance(payload, list))
    try:
        stripped = redact(payload, subject, original.api)
    except RecursionError:
        raise LimitExceeded("it is nested too deeply") from None
    try:
        record = read_payload(stripped, subject, options, isinstance(payload, list))
    except UnrecognizedPayload:
        record = None
    names: Any = dict.fromkeys(("raw", "response_id", "model", "other_model"), True)
    names |= {"parts": {"__all__": {"model"}}, "findings": {"__all__": {"message"}}}
    if record is None or record.model_dump(exclude=names) != original.model_dump(exclude=names):
        raise InvalidInput(
            f"the format {original.api} reads something that is stripped with the content. "
            "Name the keys that it reads in the format's `keep`"
        )
    return stripped, record
