"""What a reader for one kind of log is written with.

A reader turns lines into `LoggedCall`s, gives each its id, and marks those that add up other calls. It merges nothing
and prices nothing. `truemeter.logs` does that, across all the files of a report. docs/adapters.md has an example.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from enum import Enum
from typing import Any, NamedTuple, Protocol

from truemeter._base.stored import assemble
from truemeter._base.values import Json, text, to_time
from truemeter.findings import Finding
from truemeter.record import UsageRecord

_UNIQUE_ID_LENGTH = 20
_NESTED = frozenset({dict, list})


class Gap(Enum):
    """What a log leaves out about a call. Each value is the report's wording, and says what bounds the cost."""

    NEXT_TURN = "Unfinished calls, whose output is at most the growth of the next turn's input"
    OUTPUT_LIMIT = "Unfinished calls, whose output is at most the model's limit"
    COMPACTION = "Compactions, which are logged with no usage"
    RECAP = "Recaps, which are logged with no usage, bounded by a short answer from a warm cache"
    SUBAGENT = "Subagents whose own file is absent, bounded by their tool uses and their last call"
    SUBAGENT_MODEL = "Subagents whose own file is absent, and whose model is not named: give their files"
    BACKGROUND = "Background subagents and workflows: give their own files"
    SEARCH = "Web searches, whose fee is counted, and whose helper call is not logged"
    WEB_TOOL = "Page fetches and other web tools, whose helper call or fee is not logged"


class Summary(NamedTuple):
    """Marks a line that adds up other calls. It counts only what the calls in the files do not explain."""

    scope: str | None = None
    """The calls in this scope are certainly in the sum, and are taken off it."""
    run_of: str | None = None
    """A scope, such as a session, of which the sum is one run. It is explained if calls in a row add up to it."""
    may_hold: Sequence[str] = ()
    """Scopes whose calls may be in the sum too. If they have any, what is left of the sum adds only to the top."""
    is_sure: bool = True
    """False if the sum may hold calls from before this log. What is left of it then adds only to the top."""


@dataclass(slots=True)
class LoggedCall:
    """One call as a line tells it. Keys and scopes are shared by all readers, so start them with the log's name."""

    read: Callable[[], UsageRecord | Sequence[UsageRecord]]
    """Gives the record. Where the log leaves the price open, it gives each possible record: the first has the counts,
    and the cost is the range of them all."""
    key: str | None = None
    """The log's own id for the call. Lines with one key are one call, and so are lines with one response id."""
    rank: float = 0
    """Of the lines with one key, the one with the highest rank counts, and the later one among equals."""
    _: KW_ONLY
    guess: bool = False
    """Different calls could have this key too. The cost is then a range, unless both lines have a
    response id and the same time."""
    scopes: Sequence[str] = ()
    """What the call belongs to, such as a session or a span, for any `Summary` of that."""
    summary: Summary | None = None
    gap: Gap | None = None
    """Why the possible records differ. A complete summary of one of the call's scopes fills the gap."""
    requests: int = 1
    """0 for paid work that the log mentions and gives no counts for."""
    at: object = None
    """When it was made, as Unix time or ISO 8601, if that is to be preferred to the record's time."""
    last_at: object = None
    """Where it stands for several requests: when the last was made."""
    session: object = None
    conversation: object = None
    """Tells apart the prompts within a session that share no cache: a subagent's, or those after a compaction."""
    task: object = None
    tenant: object = None
    project: object = None
    branch: object = None
    miss_cause: str | None = None
    """Why the call missed the cache, where the log says: one of the causes of a `CacheLoss`."""
    bill: object = None
    """A stored bill, as JSON."""
    logged_cost: Decimal | None = None
    """What the program made the cost, in dollars. It chooses among possible records, and stands in for absent rates."""


class NoCall(Enum):
    """Why a line gives no call."""

    REPEAT = "its counts are those of calls that other lines give"
    UNBILLED = "it has counts, or an error, but nothing was charged"
    OTHER = "it is about something else; if it holds token counts all the same, it is reported"


Said = LoggedCall | Sequence[LoggedCall] | NoCall


class Log(Protocol):
    """The file that is being read, with the user's options."""

    name: str
    """The file's path."""
    provider: str | None
    """The value of `--provider`."""
    no_forks: bool
    """The value of `--no-forks`."""

    def record(self, payload: object, *, named: object = None, implied: str | None = None, **given: Any) -> UsageRecord:
        """`normalize`, or `normalize_stream` for a list of events. `given` are their options.

        The provider is the one that the line has `named`, or else `--provider`, or else the `implied` one. `named` may
        be a list, of which the first that is known counts. A named provider that has no adapter keeps its tokens,
        with no price, unless it is given as `provider`, which refuses it. `--model` is used if the record has no model.
        """

    def providers_in(self, payload: Json) -> list[object]:
        """The names and base URLs by which a layer's payload, such as a span, names its provider."""

    def in_any_region(self, record: UsageRecord) -> Sequence[UsageRecord]:
        """The possible records of a call on a cloud that charges more for a regional endpoint than for a global one."""

    def output_limit(self, record: UsageRecord) -> int | None:
        """The most tokens that the record's model can give in one answer, if the rates say."""


class LogReader:
    """Reads the lines of one file that its format claims, in order. It may keep state between them."""

    usage_keys: frozenset[str] | None = None
    """The keys of a line under which this reader understands token counts. None stands for all of them."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.parents: dict[str, str] = {}
        """Nests scopes: a call in the key's scope is in the value's scope too."""

    def read(self, line: Json) -> Said:
        """The calls in this line. An empty list holds them back, to be given with a later line or by `finish`."""
        raise NotImplementedError

    def beside(self, line: Json) -> Json:
        """The rest of a line that has usage. Token counts in it are reported, unless they repeat that usage."""
        if (known := self.usage_keys) is None:
            return {}
        return {
            key: item for key, item in line.items() if (type(item) in _NESTED or "oken" in key) and key not in known
        }

    def finish(self) -> Sequence[LoggedCall]:
        """The calls that are still held back at the end of the file."""
        return ()


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class LogFormat:
    """A kind of log. A plug-in gives one as an entry point in the group `truemeter.logs`."""

    name: str
    _: KW_ONLY
    claims: Callable[[Json], bool]
    """Whether a line is of this kind. It takes any JSON object without raising."""
    reader: type[LogReader]
    source: str
    """The program's source or docs that the reader was checked against."""
    program: str | None = None
    """The program that writes it, where that has several kinds of log whose readers share keys and scopes."""
    keys_are_requests: bool = False
    """Two keys are two requests. If they have one response id all the same, the range covers one call and two."""
    not_usage: frozenset[str] = frozenset()
    """Keys under which token counts are known not to be a call's usage, such as a tool's output."""
    is_chatter: Callable[[bytes], bool] | None = None
    """Whether a line with no token counts is certainly this program's, and need not even be parsed."""
    queries: Sequence[str] = ()
    """For a program that keeps its log in SQLite: statements that each give a line of JSON for each row."""
    usual_paths: Callable[[], Sequence[str]] | None = None
    """Where the program keeps its logs, for a report that is given no path. They may hold `~` and `*`."""


def is_unique(response_id: object) -> bool:
    """Whether no other call can have this id. Local servers reuse short ids such as `chatcmpl-12`."""
    return type(response_id) is str and len(response_id) >= _UNIQUE_ID_LENGTH


def flagged(record: UsageRecord, *findings: Finding, **changes: object) -> UsageRecord:
    """The record with what only the log shows about it: more findings, or other values of its fields."""
    return assemble(UsageRecord, {**vars(record), "findings": (*record.findings, *findings), **changes})


def stated_in(line: Json) -> Json:
    """The options for `Log.record` that an application may write beside a response."""
    given: Json = {"created_at": to_time(line.get("timestamp") or line.get("created_at") or line.get("processed_time"))}
    for name in ("model", "service_tier", "region", "via"):
        if name in line:
            given[name] = text(line[name])
    return given
