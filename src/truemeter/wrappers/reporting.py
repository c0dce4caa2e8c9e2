"""Tells the watchers of an attempt: each tally counts it, and each callback gets it once."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from weakref import WeakMethod

from truemeter import jobs, unseen
from truemeter._base.recent import Recent
from truemeter.attempt import Attempt, new_id, with_reading
from truemeter.life.flight import Claim, Labels
from truemeter.life.quiet import bill_of, log
from truemeter.wrappers import delivery
from truemeter.wrappers.tasks import current_labels
from truemeter.wrappers.watchers import Watcher, same_callback

_REDIRECTS = range(300, 400)
_OnEnd = Callable[[Claim | None, Attempt | None], None]

_ordered: Recent[str, set[WeakMethod[_OnEnd]]] = Recent(10_000)
"""By job, the tallies of this process that ordered it. Its polls settle it there, wherever they are made."""


class Told(NamedTuple):
    pending: list[Awaitable[Any]]
    """What the async callbacks have still to do."""
    interrupt: BaseException | None
    """What stopped a callback, such as Ctrl-C. It is to be raised now that the others have been told."""


def tell(watchers: Sequence[Watcher], attempts: Sequence[Attempt], claim: Claim | None = None) -> Told:
    """Give each watcher its attempt."""
    pending: list[Awaitable[Any]] = []
    interrupt: BaseException | None = None
    usage = attempts[0].usage
    job = jobs.job_id(usage) if usage and usage.findings else None
    is_poll = attempts[0].is_poll
    orderers = [on_end for each in _ordered.get(job) or () if (on_end := each())] if job and is_poll else []
    for on_end in orderers:
        on_end(claim, attempts[0])
    for at, (watcher, attempt) in enumerate(zip(watchers, attempts, strict=True)):
        try:
            if watcher.on_end and watcher.on_end not in orderers:
                watcher.on_end(claim, attempt)
                if job and not is_poll:
                    _ordered.put(job, {*(_ordered.get(job) or ()), WeakMethod(watcher.on_end)})
            # The attempt is the request that follows a redirect.
            if watcher.on_attempt is None or attempt.status_code in _REDIRECTS:
                continue
            if at and any(same_callback(earlier, watcher) for earlier in watchers[:at]):
                continue
            news = _news_of_job(watcher, attempt, is_poll) if job else attempt
            if news and (result := watcher.on_attempt(news)) is not None and inspect.isawaitable(result):
                pending.append(result)
        except Exception:  # noqa: BLE001 - logged; raising would fail or repeat a paid call
            log.exception("the on_attempt callback failed")
        except (KeyboardInterrupt, SystemExit, asyncio.CancelledError) as error:
            interrupt = error
    if usage and usage.findings and (warning := unseen.warning_in(usage)):
        _warn_once(warning, watchers)
    return Told(pending, interrupt)


def _news_of_job(watcher: Watcher, reading: Attempt, is_poll: bool) -> Attempt | None:
    """The job's attempt as it now stands. None for a poll that says nothing new."""
    earlier = watcher.jobs.get(reading.attempt_id)
    watcher.jobs.put(reading.attempt_id, now := with_reading(earlier, reading, watcher.rates) if earlier else reading)
    return None if earlier and is_poll and now.bill == earlier.bill else now


def _warn_once(warning: str, watchers: Sequence[Watcher]) -> None:
    """One warning for each host or program, however many of its paths and tallies there are."""
    place = warning.partition(": ")[0].partition("/")[0]
    memories = [watcher.warned for watcher in watchers if watcher.warned]
    is_new = memories and not any(warned.get(place) for warned in memories)
    for warned in memories:  # before the logging, during which another thread can come here
        warned.put(place, True)
    if is_new:
        log.warning("truemeter cannot price %s", warning)


def labelled(task: Labels, watchers: Sequence[Watcher]) -> Labels:
    """An attempt has one tenant and application for all who hear of it: the task's, or else the latest `watch`'s."""
    task_id, tenant, application = task
    for watcher in watchers:
        tenant, application = tenant or watcher.tenant, application or watcher.application
    return Labels(task_id, tenant, application)


def report_fault(work: unseen.Unseen, watchers: Sequence[Watcher]) -> None:
    """Tell the watchers of work that truemeter failed on. It needs no flight, since that may be what failed."""
    if not watchers:
        return
    now, labels, attempt_id = datetime.now(UTC), labelled(current_labels(), watchers), new_id()
    usage = unseen.record_of(work, None, now)
    attempt = Attempt(
        attempt_id=attempt_id,
        task_id=labels.task_id or attempt_id,
        provider=usage.provider,
        outcome="completed",
        usage=usage,
        bill=bill_of(usage, None),
        started_at=now,
        tenant=labels.tenant,
        application=labels.application,
    )
    told = tell(watchers, [attempt] * len(watchers))
    for pending in told.pending:
        delivery.hand_off(pending, delivery.home())
    if told.interrupt:
        raise told.interrupt
