"""`truemeter providers`."""

from itertools import groupby
from typing import Annotated

import typer

from truemeter._base.values import Json
from truemeter.adapter import Adapter, registry
from truemeter.cli.tables import Listing, console
from truemeter.cli.terminal import JsonOption, complain, plain, print_json, wrapped
from truemeter.errors import UnknownProvider
from truemeter.testing.fixtures import Subject
from truemeter.testing.overview import WORDS, cache_evidence, in_words, overview, rows_of


def providers(
    name: Annotated[
        str | None, typer.Argument(help="A provider, an alias, a base URL or a layer.", show_default=False)
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the providers, or show how one of them counts its cache and reasoning."""
    if name is None:
        rows, faults = overview()
        (print_json if as_json else _print_summary)(rows)
        for fault in faults:
            complain(fault)
        raise typer.Exit(bool(faults))
    subjects = _named(name)
    if as_json:
        print_json([row for subject in subjects for row in rows_of(subject)])
        return
    for index, subject in enumerate(subjects):
        print("\n" * bool(index), end="")
        _print_detail(subject)


def _named(name: str) -> list[Subject]:
    """LiteLLM is both a provider and a layer."""
    layer = registry.layers.get(name.strip().lower().removeprefix("via ").replace("_", "-"))
    try:
        adapter = registry.resolve(name).adapter
    except UnknownProvider:
        if layer is None:
            raise
        return [layer]
    return [adapter, layer] if layer else [adapter]


def _print_summary(rows: list[Json]) -> None:
    listing = Listing("provider", ">formats", "cache", *(f">{word}" for word in WORDS.values()))
    for name, group in groupby(rows, lambda row: "via " * row["layer"] + row["provider"]):
        own = list(group)
        conventions = ", ".join(sorted({row["cache"] for row in own if row["cache"]}, reverse=True))
        counts = (str(count or "") for count in cache_evidence(own).values())
        listing.add_row(name, str(len(own)), conventions or "-", *counts)
    console().print(listing)
    own = [row for row in rows if not row["layer"]]
    counted = ", ".join(f"{count} {word}" for word, count in cache_evidence(own).items())
    print()
    print(wrapped(f"{len({row['provider'] for row in own})} providers. Their cache conventions: {counted}."))
    print("An included cache is a share of the input count, an additive one is beside it.")
    print("For the formats, hosts and sources of one: truemeter providers NAME")


def _print_detail(subject: Subject) -> None:
    if isinstance(subject, Adapter):
        print(subject.name)
        for label, names in (("Aliases", subject.aliases), ("Hosts", subject.hosts)):
            if names:
                print(wrapped(f"{label}: {', '.join(names)}", indent=2))
    else:
        print(f"via {subject.name}")
    if not (rows := rows_of(subject)):
        print("It keeps the provider's own response, which is read as that provider counts.")
        return
    listing = Listing("format", "cache", "reasoning")
    for row in rows:
        listing.add_row(plain(row["format"]), in_words(row, "cache"), in_words(row, "reasoning"))
    print()
    console().print(listing)
    print()
    for heading, said in (("Fixtures", lambda row: ", ".join(row["fixtures"])), ("Source", lambda row: row["source"])):
        for text in dict.fromkeys(filter(None, map(said, rows))):
            formats = [row["format"] for row in rows if said(row) == text]
            of = "" if len(formats) == len(rows) else f" for {', '.join(formats)}"
            print(wrapped(f"{heading}{of}: {text}", indent=2))
    if any("cache" in row["unverified"] for row in rows):
        print("\nTo settle an assumed convention: truemeter probe URL --model MODEL")
