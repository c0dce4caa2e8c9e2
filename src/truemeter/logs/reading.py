"""Reads one file: gives each line to the reader of its kind, and prices the calls that the reader finds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from truemeter._base.values import Json
from truemeter.adapter.logs import LogFormat, LoggedCall, LogReader, NoCall
from truemeter.adapter.plugins import Loaded, Plugins
from truemeter.errors import TruemeterError, UnrecognizedPayload
from truemeter.jobs import job_id
from truemeter.limits import MAX_JUNK_LINES
from truemeter.logs.entries import Traits, digest, entry_of
from truemeter.logs.files import Line, Source, numbered, parse_line
from truemeter.logs.options import OpenLog, Options
from truemeter.logs.packed import Packed, pack, traits_in
from truemeter.logs.unread import key_of_counts, numbers_of, place_of_counts
from truemeter.record import UsageRecord

plugins = Plugins(LogFormat, package="truemeter_adapters.logs", attribute="log", group="truemeter.logs")

_LAST_RESORT = "responses"
_BATCH_LINES = 4096
_PRICED_AT_ONCE = 64  # calls: a report takes a tenth longer if parsing and pricing take turns on every line


@cache
def formats() -> Loaded[LogFormat]:
    """Every kind of log, with the one that claims any line last, and why any plug-in did not load."""
    found, faults = plugins.load_all()
    return Loaded(sorted(found, key=lambda each: each.name == _LAST_RESORT), faults)


class Fault(NamedTuple):
    place: str
    message: str


class _Found(NamedTuple):
    call: LoggedCall
    program: str
    number: int


class JobLine(NamedTuple):
    """One reading of a job. It is priced later, once the job's other readings have been merged with it."""

    call: LoggedCall
    usage: UsageRecord
    program: str
    file: str


@dataclass
class Batch:
    """What some lines of a file gave. It is sent from one process to another."""

    entries: list[Packed] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    """The digest of each entry's key."""
    traits: dict[bytes, Traits] = field(default_factory=dict)
    jobs: list[JobLine] = field(default_factory=list)
    parents: dict[bytes, bytes] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[Fault] = field(default_factory=list)


class FileReader:
    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        self._log = OpenLog(source.name, options)
        self._readers: dict[LogFormat, LogReader] = {}
        self._format: LogFormat | None = None
        """Of the latest line that was some program's own."""
        self._is_a_log = not source.in_folder
        """A folder also holds settings and notes. A file in it is taken for a log once it shows a call or counts."""
        self._number = 0
        self._junk = 0
        """The bad lines since the latest call."""
        self._waiting: list[_Found] = []
        self._batch = Batch()

    def batches(self) -> Iterator[Batch]:
        """A fault in a line is kept in its batch, and the rest still count. One in the whole file is raised."""
        lines = chatter = 0
        for number, line in numbered(self._source, [query for each in formats().found for query in each.queries]):
            lines, self._number = lines + 1, number
            if type(line) is bytes and self._is_chatter(line):
                chatter += 1
                continue
            self._take(line)
            if self._junk > MAX_JUNK_LINES:
                if self._is_a_log:
                    self._fault(
                        UnrecognizedPayload(
                            f"{MAX_JUNK_LINES:,} lines since the last call are bad; the rest is not read"
                        )
                    )
                break
            if lines >= _BATCH_LINES:
                yield self._full_batch(lines, chatter)
                lines = chatter = 0
        for format, reader in self._readers.items():
            try:
                self._hold(reader.finish(), format)
            except Exception as error:  # noqa: BLE001 - it is reported
                self._fault(error)
        yield self._full_batch(lines, chatter)

    def _is_chatter(self, data: bytes) -> bool:
        """Whether a line can be passed over unparsed. One that was cut off may have lost its counts, so it cannot."""
        check = self._format.is_chatter if self._format else None
        return check is not None and not key_of_counts(data) and data.endswith((b"}\n", b"}\r\n")) and check(data)

    def _take(self, line: Line) -> None:
        value: object = None
        try:
            value = parse_line(line) if type(line) is bytes else line
            if type(value) is dict:
                self._read(value)
            elif isinstance(value, Exception):
                raise value
            elif type(value) is list and value and all(type(item) is dict for item in value):
                self._batch.counts["lines"] += len(value) - 1
                for item in value:
                    if self._junk <= MAX_JUNK_LINES:
                        self._take(item)
            elif value != []:
                raise UnrecognizedPayload("it is not a JSON object: a log has an object for each call")
            else:
                self._junk += 1
        except Exception as error:  # noqa: BLE001 - it is reported, and a reader's bug costs only this line
            self._junk += 1
            seen = line.decode(errors="replace") if value is None and type(line) is bytes else value
            if self._is_a_log or not isinstance(error, UnrecognizedPayload) or _has_counts(seen):
                self._fault(error)
            else:
                self._batch.counts["skipped_lines"] += 1

    def _read(self, line: Json) -> None:
        format = self._format
        if format is None or not format.claims(line):
            format = next(each for each in formats().found if each.claims(line))
            if format.name != _LAST_RESORT:
                self._format, self._is_a_log = format, True
        reader = self._readers.get(format) or self._readers.setdefault(format, format.reader(self._log))
        said = reader.read(line)
        calls = (said,) if isinstance(said, LoggedCall) else () if isinstance(said, NoCall) else said
        self._hold(calls, format)
        if unread := line if said is NoCall.OTHER else reader.beside(line):
            _refuse_counts(unread, format, calls, strict=said is NoCall.OTHER and format.name == _LAST_RESORT)
        if type(said) is NoCall:
            self._batch.counts["merged_lines" if said is NoCall.REPEAT else "skipped_lines"] += 1

    def _hold(self, calls: Sequence[LoggedCall], format: LogFormat) -> None:
        for call in calls:
            self._is_a_log, self._junk = True, 0
            self._waiting.append(_Found(call, format.program or format.name, self._number))
        if len(self._waiting) >= _PRICED_AT_ONCE:
            self._price()

    def _price(self) -> None:
        waiting, self._waiting, ready = self._waiting, [], []
        for found in waiting:
            try:
                ready.append((found, _records(found.call)))
            except Exception as error:  # noqa: BLE001 - it is reported
                self._fault(error, found.number)
        for (call, program, number), records in ready:
            try:
                entry = entry_of(call, records, program, self._log.name, self._options)
                if job_id(records[0]):
                    self._batch.jobs.append(JobLine(replace(call, read=list), records[0], program, self._log.name))
                else:
                    key = None if call.key is None else digest(call.key)
                    self._batch.entries.append(pack(entry))
                    self._batch.keys.append(key)
            except Exception as error:  # noqa: BLE001 - it is reported
                self._fault(error, number)

    def _fault(self, error: Exception, number: int | None = None) -> None:
        said = str(error) if isinstance(error, TruemeterError) else f"its reader failed on it: {error!r}"
        self._batch.counts["bad_lines"] += 1
        self._batch.faults.append(Fault(f"{self._log.name}:{number or self._number}", said))

    def _full_batch(self, lines: int, chatter: int) -> Batch:
        self._price()
        batch, self._batch = self._batch, Batch()
        batch.traits = traits_in(batch.entries)
        batch.counts.update(lines=lines, skipped_lines=chatter)
        for reader in self._readers.values():
            batch.parents |= {digest(scope): digest(parent) for scope, parent in reader.parents.items()}
            reader.parents.clear()
        return batch


def _records(call: LoggedCall) -> Sequence[UsageRecord]:
    read = call.read()
    return read if type(read) is list or isinstance(read, Sequence) else [read]


def _refuse_counts(unread: Json, format: LogFormat, calls: Sequence[LoggedCall], *, strict: bool) -> None:
    """Raises if what the reader left of a line has token counts, other than those of the line's own calls."""
    place = place_of_counts(unread, format.not_usage, strict=strict)
    if place is not None and calls:
        repeats = {count for call in calls for count in numbers_of(_records(call)[0])}
        place = place_of_counts(unread, format.not_usage, strict=strict, repeats=repeats)
    if place is not None:
        raise UnrecognizedPayload(f"it has token counts at {place!r}, where no reader knows them")


def _has_counts(value: object) -> bool:
    try:
        return place_of_counts(value, frozenset(), strict=True) is not None
    except TruemeterError:
        return True
