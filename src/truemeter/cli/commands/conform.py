"""`truemeter conform`."""

import json
from collections.abc import Sequence
from typing import Annotated

import typer

from truemeter._base.values import Json, quoted
from truemeter.adapter import registry
from truemeter.cli.terminal import JsonOption, complain, plain, print_json, wrapped
from truemeter.errors import InvalidInput
from truemeter.testing import judge, spec

SETTINGS = {"allow_interspersed_args": False}


def conform(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND ...", help="The normalizer.", show_default=False)
    ] = None,
    provider: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this provider's vectors. Repeat it for more.")
    ] = None,
    api: Annotated[
        list[str] | None, typer.Option(metavar="FORMAT", help="Only this format, such as openai.chat. Repeat it too.")
    ] = None,
    vectors: Annotated[
        bool, typer.Option("--vectors", help="Print the vectors with their right answers, and run nothing.")
    ] = False,
    timeout: Annotated[
        int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="How long the whole run may take.")
    ] = 300,
    as_json: JsonOption = False,
) -> None:
    """Test another normalizer, in any language, on truemeter's fixtures.

    The command gets one JSON line for each vector on stdin, with id, provider, api, model, and response or events.
    It answers each with one line that has total_input_tokens, fresh_input_tokens, cache_read_tokens,
    cache_write_tokens and total_output_tokens, or with {"skip": true} for a format that it does not read.
    The exit code is 1 if any answer is wrong.
    """
    if vectors == bool(command):
        raise InvalidInput("give either --vectors or a command, as in: truemeter conform -- node normalizer.mjs")
    chosen = _chosen(provider or (), api or ())
    if not command:
        print(*(vector.published() for vector in chosen), sep="\n")
        return
    answers = judge.ask(command, chosen, timeout)
    judged = [
        (vector, judge.mistakes(vector, answer))
        for vector, answer in zip(chosen, answers.given, strict=False)
        if answer.get("skip") is not True
    ]
    result: Json = {
        "right": sum(not wrong for _, wrong in judged),
        "wrong": [
            {"id": vector.id, "counters": [each._asdict() for each in wrong]} for vector, wrong in judged if wrong
        ],
        "skipped": len(answers.given) - len(judged),
        "unanswered": len(chosen) - len(answers.given),
    }
    if as_json:
        print_json(result)
    else:
        _print(result)
    if answers.stopped:
        complain(f"stopped at {chosen[len(answers.given)].id}: {answers.stopped}")
    elif not judged:
        complain("every vector was skipped")
    raise typer.Exit(bool(result["wrong"] or answers.stopped or not judged))


def _chosen(providers: Sequence[str], apis: Sequence[str]) -> list[spec.Vector]:
    named = dict.fromkeys(registry.resolve(name).adapter for name in providers)
    found = list(spec.vectors(named or registry.providers.load_all().found))
    if without := [adapter.name for adapter in named if all(each.record.provider != adapter.name for each in found)]:
        raise InvalidInput(f"{without[0]} has no vectors, since none of its fixtures has real token counts")
    formats = sorted({vector.fixture.api for vector in found})
    if unknown := [name for name in apis if name not in formats]:
        raise InvalidInput(f"there are no vectors in {quoted(unknown[0])}: choose from {', '.join(formats)}")
    return [vector for vector in found if not apis or vector.fixture.api in apis]


def _print(result: Json) -> None:
    for wrong in result["wrong"]:
        print(plain(wrong["id"]))
        for each in wrong["counters"]:
            found = f"{each['found']:,}" if type(each["found"]) in (int, float) else json.dumps(each["found"])[:40]
            cause = f": {each['cause']}" if each["cause"] else ""
            print(wrapped(f"  {each['counter']} is {found}, not {each['expected']:,}{cause}", indent=4))
    rest = "".join(f", {result[name]} {name}" for name in ("skipped", "unanswered") if result[name])
    print("\n" * bool(result["wrong"]) + f"{result['right']} of {result['right'] + len(result['wrong'])} right{rest}.")
