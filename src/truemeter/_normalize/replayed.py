"""An answer from a gateway's or a layer's own cache repeats the usage of the call that was cached.

Whoever sees the hit only adds the note `served-from-cache`. What that does to the record is written here.
"""

from truemeter._base.money import ZERO
from truemeter.findings import SERVED_FROM_CACHE
from truemeter.record import Billable, UsageRecord


def free_if_replayed(record: UsageRecord) -> UsageRecord:
    """The record with its counts as they are, and with nothing left to pay if it has the note."""
    if not any(finding.code == SERVED_FROM_CACHE.code for finding in record.findings):
        return record
    nothing = Billable(
        reason="answered from a cache in front of the provider",
        cache_convention=record.cache_convention,
        reasoning_convention=record.reasoning_convention,
        reported_input_tokens=0,
        reported_output_tokens=0,
    )
    cost = None if record.reported_cost is None else ZERO
    return record.model_copy(update={"billable": nothing, "parts": (), "units": {}, "reported_cost": cost})
