"""Rate cards for many models and dates, and the rules that a user lays over the catalog."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from truemeter.adapter import registry
from truemeter.errors import UnknownProvider
from truemeter.pricing.cards import Declared, Name, Rate, RateCard, Table, fixed

_SAID = ("same_as", "times", "region")


def _known_provider(name: str) -> str:
    """A rule for a misspelt provider would do nothing, and no bill would show that."""
    try:
        return registry.resolve(name).adapter.name
    except UnknownProvider as error:
        raise ValueError(str(error)) from None


class CatalogRule(Declared):
    """A user's adjustment to the catalog. A rule that names no provider or model applies to every call."""

    provider: Annotated[str, AfterValidator(_known_provider)] | None = None
    model: Name | None = None
    """A name as the records have it: a model, a deployment, an alias or a Bedrock application profile."""
    same_as: Name | None = None
    """The model that this name stands for."""
    times: Rate | None = None
    """A multiple of the catalog's rates and fees, such as 0.8 for a discount of 20%."""
    region: Name | None = None
    """The region, for records that state none."""
    units: Table[Name, Rate] = Field(default_factory=lambda: fixed({}))
    """Fees to add to the catalog's, or to use in their place."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.same_as is None and self.times is None and self.region is None and not self.units:
            raise ValueError("a rule needs same_as, times, region or units")
        if self.same_as and not self.model:
            raise ValueError("same_as needs a model: the name that stands for it")
        return self


class RateBook(Declared):
    """Several cards. A bill's `rates` is one too, which prices the same record to the same figure."""

    schema_version: Literal[1] = 1
    cards: tuple[RateCard, ...] = ()
    rules: tuple[CatalogRule, ...] = ()
    catalog: bool = False
    """Whether a model that has no card in this book is priced from the catalog."""
    reported_cost: bool = False
    """A charge that the provider reported is the total, even where there is a card."""

    @model_validator(mode="after")
    def _unambiguous(self) -> Self:
        starts = Counter(
            (card.provider, name, card.effective_from) for card in self.cards for name in {card.model, *card.aliases}
        )
        for (_, name, _), count in starts.items():
            if count > 1:
                raise ValueError(f"{count} cards for {name or 'any model'} take effect at the same time")
        stated = Counter(
            (rule.provider, rule.model, key)
            for rule in self.rules
            for key in (*(key for key in _SAID if getattr(rule, key) is not None), *rule.units)
        )
        for (_, name, key), count in stated.items():
            if count > 1:
                raise ValueError(f"{count} rules give {key} for {name or 'any model'}")
        return self

    @classmethod
    def of(cls, cards: tuple[RateCard, ...]) -> Self:
        """A bill's rates, from cards that are already checked."""
        return cls.model_construct(schema_version=1, cards=cards, rules=(), catalog=False, reported_cost=False)

    def __hash__(self) -> int:
        return hash(self.cards[:1])

    @property
    def source(self) -> str | None:
        return ", ".join(dict.fromkeys(card.source for card in self.cards if card.source)) or None

    @property
    def version(self) -> str | None:
        return ", ".join(dict.fromkeys(card.version for card in self.cards if card.version)) or None

    def candidates(self, provider: str, names: Sequence[str | None]) -> list[RateCard]:
        """The cards for these names, the best first. None stands for a card that names no model.

        The closest name wins, then a card for this provider, then the card that took effect last.
        """
        cards = [card for card in self.cards if card.provider in (provider, None)]
        cards.sort(key=lambda card: (bool(card.provider), card.effective_from is not None, card.effective_from))
        return [card for name in names for card in reversed(cards) if name == card.model or name in card.aliases]

    def rule(self, provider: str, names: Sequence[str | None]) -> CatalogRule:
        """The matching rules, merged. For each key the closest name wins, then a rule that names this provider."""
        ranked = [(name, owner) for name in names for owner in (provider, None)]
        fitting = [rule for place in reversed(ranked) for rule in self.rules if (rule.model, rule.provider) == place]
        said = {key: value for rule in fitting for key in _SAID if (value := getattr(rule, key)) is not None}
        units = {name: fee for rule in fitting for name, fee in rule.units.items()}
        return CatalogRule.model_construct(**said, units=units)


class PriceFile(RateBook):
    """A price file of genai-prices or LiteLLM. It has no cards: the catalog looks in it first."""

    prices: Any = Field(exclude=True, repr=False)
