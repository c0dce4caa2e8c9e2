"""Metering for streams, clients and whole runs. Nothing here raises into a request, except a tally's budget.

A request meets a hook in `http/`, which `watch` (clients.py) or `tally` (tallies.py) has put there. The hook starts a
tap (tap.py), which takes the request through its life (`truemeter/life/`) and tells each watcher (reporting.py).
"""

from truemeter.wrappers.clients import watch
from truemeter.wrappers.inside import carry
from truemeter.wrappers.streams import metered
from truemeter.wrappers.tallies import tally, watch_all
from truemeter.wrappers.tasks import task

__all__ = ["carry", "metered", "tally", "task", "watch", "watch_all"]
