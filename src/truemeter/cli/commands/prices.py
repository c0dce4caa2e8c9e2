"""`truemeter prices`."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated

import typer

from truemeter._base.money import digits
from truemeter._base.values import quoted
from truemeter.adapter import registry
from truemeter.cli.tables import Listing, console
from truemeter.cli.terminal import JsonOption, RatesOption, plain, print_json
from truemeter.errors import InvalidInput, NoRates
from truemeter.pricing import RateBook, RateCard, Variant, coverage, load_rates
from truemeter.pricing import rates as find_card
from truemeter.pricing.find import listing_of
from truemeter.pricing.sources.slots import split


def prices(
    model: Annotated[
        str | None, typer.Argument(help="A model's name. Without it, shows each provider's coverage.")
    ] = None,
    provider: Annotated[
        str | None, typer.Option(help="A name or a base URL. Without it, each that has the model.")
    ] = None,
    region: Annotated[str | None, typer.Option(help="Where the call runs.")] = None,
    on: Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The day, if not today.")] = None,
    rates: RatesOption = None,
    json: JsonOption = False,
) -> None:
    """Show a model's rates, with their source and age."""
    today = datetime.now(UTC).date()
    if model is None:
        if region or rates:
            raise InvalidInput("--region and --rates need a model")
        _coverage(provider, on.date() if on else today, json)
        return
    cards = dict(_cards(model, provider, region, on and on.date(), load_rates(rates) if rates else None))
    if json:
        print_json({name: card.model_dump(mode="json") for name, card in cards.items()})
        return
    out = console()
    for index, (name, card) in enumerate(cards.items()):
        out.print("\n" * bool(index) + plain(f"{name} {model}, in {card.currency}"), style="bold")
        if card.input is not None:
            out.print(_token_table(card, out.width), "", sep="\n")
        if card.units:
            out.print(_fee_table(card), "", sep="\n")
        for line in _details(card, today):
            out.print(textwrap.fill(plain(line), 80, subsequent_indent="  ", break_on_hyphens=False))


def _coverage(provider: str | None, on: date, json: bool) -> None:
    rows = coverage.table(on, [registry.resolve(provider).adapter.name] if provider else None)
    if json:
        print_json([row._asdict() for row in rows])
        return
    table = Listing("provider", *(f">{name}" for name in coverage.HEADERS[1:]))
    for row in rows:
        table.add_row(*row.cells())
    console().print(table)


def _cards(
    model: str, provider: str | None, region: str | None, on: date | None, book: RateBook | None
) -> Iterator[tuple[str, RateCard]]:
    if provider:
        yield registry.resolve(provider).adapter.name, find_card(provider, model, on, cards=book, region=region)
        return
    found = []
    for name in registry.providers.names():
        with suppress(NoRates):
            card = find_card(name, model, on, cards=book, region=region)
            if not (listing_of(name).self_hosted and card.checksum):  # such a server runs any name for nothing
                found.append((name, card))
    if not found:
        raise NoRates(f"no provider has rates for {quoted(model)}. Give --provider to see why, or --rates with a card")
    # A user's card that names no provider is found under every one.
    for name, card in found:
        yield name if card.provider or card.checksum else "any provider's", card


def _token_table(card: RateCard, width: int) -> Listing:
    """A column for each meter, or where that is too wide, a row for each meter."""
    offers = {"": card, **card.service_tiers, **{f"{name} speed": offer for name, offer in card.speeds.items()}}
    rows = {}
    for name, offer in offers.items():
        if isinstance(offer, Variant):
            rows[name or "standard"] = offer.by_meter()
            rows |= {f"{name} from {tier.min_input_tokens:,}".strip(): tier.by_meter() for tier in offer.tiers}
    meters = list(dict.fromkeys(meter for rates in rows.values() for meter in rates))
    grid = [["per million tokens", *map(plain, meters)]]
    for name, rates in rows.items():
        if rates:
            grid.append([plain(name), *(digits(rates[meter]) if meter in rates else "-" for meter in meters)])
    table = _table_of(grid)
    return table if table.fits(width) else _table_of(zip(*grid, strict=True))


def _table_of(grid: Iterable[Sequence[str]]) -> Listing:
    (corner, *headers), *rows = grid
    table = Listing(corner, *(f">{header}" for header in headers))
    for row in rows:
        table.add_row(*row)
    return table


def _fee_table(card: RateCard) -> Listing:
    table = Listing("per unit", ">fee")
    for unit, fee in sorted(card.units.items()):
        table.add_row(plain("any" if unit == "*" else unit), digits(fee))
    return table


def _details(card: RateCard, today: date) -> Iterator[str]:
    offers = [each for each in (*card.service_tiers.items(), *card.speeds.items()) if each != ("*", Decimal(1))]
    offers += [
        ("any region" if name == "*" else f"region {name}", times) for name, times in card.regions.items() if times != 1
    ]
    offers += (
        [("cache_write, of input", card.cache_write_multiplier)] if card.cache_write_multiplier is not None else []
    )
    limits = (("context", card.context_window), ("output", card.max_output_tokens))
    filled: dict[str, dict[str, None]] = {}
    for name, source in card.rate_sources.items():
        if name != "*" and card.is_from_catalog():
            meter, offer, _ = split(name)
            if not offer or meter == "input":
                filled.setdefault(source, {})[offer or meter.removeprefix("units.")] = None
    age = card.published and f", published {card.published} ({_ago(card.published, today)})"
    details = {
        "multiples": ", ".join(f"{name} x{digits(times)}" for name, times in offers if not isinstance(times, Variant)),
        "limits": ", ".join(f"{name} {count:,}" for name, count in limits if count),
        "source": f"{card.source or 'your card'}{f' ({card.version})' if card.version else ''}{age or ''}",
        **{f"from {source}": ", ".join(names) for source, names in filled.items()},
        "remarks": "; ".join(card.remarks.values()),
        "no total": card.doubt,
        "may be a range": "; ".join(each.reason for each in card.alternatives),
    }
    return (f"{name}: {text}" for name, text in details.items() if text)


def _ago(day: date, today: date) -> str:
    days = (today - day).days
    return "1 day ago" if days == 1 else f"{days} days ago"
