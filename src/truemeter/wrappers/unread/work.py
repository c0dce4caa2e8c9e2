"""Takes one piece of unreadable work through the life of a request, of which it has only the start and the end."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from truemeter.life import recognise
from truemeter.life.quiet import safely
from truemeter.life.recognise import Endpoint, Provider
from truemeter.life.request import Request, Target
from truemeter.pricing import RateBook
from truemeter.pricing.ceiling import ceiling_of
from truemeter.unseen import Unseen, stating_its_cost
from truemeter.wrappers.tap import Route, Tap
from truemeter.wrappers.watchers import Watcher

USE_A_HOOKED_LIBRARY = "send it with the provider's SDK, or with httpx, requests or aiohttp"


def tap_for(
    watchers: Sequence[Watcher], target: Target, provider: Provider | None, why: str, mend: str | None = None
) -> Tap | None:
    """The tap for work at this place, or None where it is free. The mend always ends with stating the cost."""
    watchers = [each for each in watchers if not is_free(provider, each)]
    cost = recognise.stated_cost(target.address + target.path, *(each.costs for each in watchers))
    if not watchers or cost == 0:
        return None
    stating = stating_its_cost(target.where)
    unseen = Unseen(target.where, why, f"{mend}. Or {stating}" if mend else stating)
    endpoint = Endpoint("unreadable", target, provider.adapter if provider else None, stated_cost=cost, unseen=unseen)
    return Tap(Route("unread", target, provider, watchers), endpoint, Request({}, None), may_change=False)


def is_free(provider: Provider | None, watcher: Watcher) -> bool:
    """Whether any call to this provider costs nothing, as at a local server for which no rates are given."""
    if provider is None or provider.adapter is None:
        return False
    now, rates = datetime.now(UTC), watcher.rates
    if isinstance(rates, RateBook) and any(card.provider == provider.adapter.name for card in rates.cards):
        return False
    ceiling = ceiling_of(None, provider=provider.adapter, model=None, region=provider.region, at=now, rates=rates)
    return ceiling.amount == 0 and not ceiling.doubts


def admitted(find: Callable[[], Tap | None]) -> Tap | None:
    """The tap that `find` gives. Raises `BudgetExceeded` if a budget stops the work, and nothing else."""
    tap = None
    with safely("look for work that it cannot read"):
        tap = find()
    if tap:
        tap.check()
    return tap


def run(find: Callable[[], Tap | None], work: Callable[[], Any]) -> Any:
    """Do the host's work, unless a budget stops it. Work that fails to start is not reported."""
    tap = admitted(find)
    result = work()
    if tap:
        tap.finish("completed")
    return result


async def arun(find: Callable[[], Tap | None], work: Callable[[], Any]) -> Any:
    tap = admitted(find)
    result = await work()
    if tap:
        await tap.afinish("completed")
    return result
