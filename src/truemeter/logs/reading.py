"""Reads one file: gives each line to the reader of its kind, and prices each call once."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from truemeter._base.values import Json
from truemeter.adapter.logs import LogFormat, LoggedCall, LogReader, NoCall
from truemeter.adapter.plugins import Plugins
from truemeter.errors import TruemeterError, UnrecognizedPayload
from truemeter.logs.files import Line, Source, numbered, parse_line
from truemeter.logs.options import OpenLog, Options
from truemeter.logs.packed import digest
from truemeter.logs.priced import Group, Records, priced
from truemeter.logs.unread import key_of_counts, numbers_of, place_of_counts
from truemeter.sums import Sums

plugins = Plugins(LogFormat, package="truemeter_adapters.logs", attribute="log", group="truemeter.logs")

_LAST_RESORT = "responses"
_OTHER, _REPEAT = NoCall.OTHER, NoCall.REPEAT  # looking a member up in its enum is slow
_BATCH_LINES = 4096
_WORTH_A_SUM = 32  # calls
_MOST_WHOLES = 64  # of one call, so that endless copies in different sessions take no longer than other lines
# A call waits for at least this many others before it is priced, since its later lines would replace it.
# A repeat from further away is priced too, and merged later. More calls would not fit in the processor's cache.
_WAITING_CALLS = 16


@cache
def formats() -> tuple[list[LogFormat], list[str]]:
    """Every kind of log, with the one that claims any line last, and why any plug-in did not load."""
    found, faults = plugins.load_all()
    return sorted(found, key=lambda each: each.name == _LAST_RESORT), faults


@dataclass
class Batch:
    """What some lines of a file gave. It is sent from one process to another."""

    calls: list[tuple[int | None, Group, bytes]] = field(default_factory=list)
    """Each call's key, group and packed figures."""
    sums: dict[Group, Sums] = field(default_factory=dict)
    """Of the larger groups. Adding them up here, beside other files, spares the one process that ends the report."""
    parents: dict[int, int] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


class FileReader:
    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        self._log = OpenLog(source.name, options)
        self._readers: dict[LogFormat, LogReader] = {}
        self._format: LogFormat | None = None
        """Of the latest line that was some program's own."""
        self._waiting: OrderedDict[object, tuple[LoggedCall, int]] = OrderedDict()
        self._batch = Batch()
        self._sums: defaultdict[Group, list[Sums]] = defaultdict(list)

    def batches(self) -> Iterator[Batch]:
        """A fault in a line is kept in its batch, and the rest still count. One in the whole file is raised."""
        number, lines, chatter = 0, 0, 0
        for number, line in numbered(self._source, [query for each in formats()[0] for query in each.queries]):
            lines += 1
            if type(line) is bytes and not key_of_counts(line) and self._is_chatter(line):
                chatter += 1
            else:
                self._take(line, number)
            if lines == _BATCH_LINES:
                yield self._full_batch(lines, chatter)
                lines = chatter = 0
        for reader in self._readers.values():
            try:
                for call in reader.finish():
                    self._hold(call, number)
            except Exception as error:  # noqa: BLE001 - it is reported
                self._fault(number, error)
        self._price(self._waiting.values())
        yield self._full_batch(lines, chatter)

    def _is_chatter(self, data: bytes) -> bool:
        """Whether a line that has no key about tokens can be passed over unparsed."""
        check = self._format.is_chatter if self._format else None
        # A line that was cut off may have lost its counts, so it is parsed and reported.
        return check is not None and data.endswith((b"}\n", b"}\r\n")) and check(data)

    def _take(self, line: Line, number: int) -> None:
        value: object = None
        try:
            value = parse_line(line) if type(line) is bytes else line
            if type(value) is dict:
                self._read(value, number)
            elif isinstance(value, Exception):
                raise value
            elif type(value) is list and all(type(item) is dict for item in value):
                self._batch.counts["lines"] += max(len(value) - 1, 0)
                for item in value:
                    self._take(item, number)
            else:
                raise UnrecognizedPayload("it is not a JSON object: a log has an object for each call")
        except UnrecognizedPayload as error:
            # A folder also holds settings, notes and other files that are no logs.
            seen = line.decode(errors="replace") if value is None and type(line) is bytes else value
            is_no_log = self._source.in_folder and self._format is None and not self._waiting
            if is_no_log and place_of_counts(seen, frozenset(), strict=True) is None:
                self._batch.counts["skipped_lines"] += 1
            else:
                self._fault(number, error)
        except Exception as error:  # noqa: BLE001 - it is reported, and a reader's bug costs only this line
            self._fault(number, error)

    def _read(self, line: Json, number: int) -> None:
        format = self._format
        if format is None or not format.claims(line):
            format = next(each for each in formats()[0] if each.claims(line))
            if format.name != _LAST_RESORT:
                self._format = format
        reader = self._readers.get(format) or self._readers.setdefault(format, format.reader(self._log))
        said = reader.read(line)
        calls = (said,) if isinstance(said, LoggedCall) else () if isinstance(said, NoCall) else said
        for call in calls:
            self._hold(call, number)
        if unread := line if said is _OTHER else reader.beside(line):
            _refuse_counts(unread, format, calls, strict=said is _OTHER and format.name == _LAST_RESORT)
        if type(said) is NoCall:
            self._batch.counts["merged_lines" if said is _REPEAT else "skipped_lines"] += 1

    def _hold(self, call: LoggedCall, number: int) -> None:
        waiting, key = self._waiting, object() if call.key is None or call.guess else call.key
        if earlier := waiting.get(key):
            self._batch.counts["merged_lines"] += 1
            other = earlier[0]
            if call.rank < other.rank:
                (call, number), other = earlier, call
            if other.part_of != call.part_of:
                call.part_of = tuple(dict.fromkeys((*call.part_of, *other.part_of)))[:_MOST_WHOLES]
        waiting[key] = call, number
        if len(waiting) >= 2 * _WAITING_CALLS:
            self._price([waiting.popitem(last=False)[1] for _ in range(_WAITING_CALLS)])

    def _price(self, calls: Iterable[tuple[LoggedCall, int]]) -> None:
        """All are read before any is priced: a short loop stays in the processor's cache, and so is quicker."""
        ready = []
        for call, number in calls:
            try:
                ready.append((call, number, _records(call)))
            except Exception as error:  # noqa: BLE001 - it is reported
                self._fault(number, error)
        for call, number, records in ready:
            try:
                group, sums, packed = priced(call, records, self._log.name, self._options)
                self._batch.calls.append((None if call.key is None else digest(call.key), group, packed))
                self._sums[group].append(sums)
            except Exception as error:  # noqa: BLE001 - it is reported
                self._fault(number, error)

    def _fault(self, number: int, error: Exception) -> None:
        said = error if isinstance(error, TruemeterError) else f"its reader failed on it: {error!r}"
        self._batch.counts["bad_lines"] += 1
        self._batch.faults.append(f"{self._log.name}:{number}: {said}")

    def _full_batch(self, lines: int, chatter: int) -> Batch:
        batch, self._batch = self._batch, Batch()
        batch.counts.update(lines=lines, skipped_lines=chatter)
        for group, each in self._sums.items():
            if group.is_plain and len(each) >= _WORTH_A_SUM:
                batch.sums[group] = Sums.merged(each)
        self._sums.clear()
        for reader in self._readers.values():
            batch.parents |= {digest(child): digest(parent) for child, parent in reader.parents.items()}
            reader.parents.clear()
        return batch


def _refuse_counts(unread: Json, format: LogFormat, calls: Sequence[LoggedCall], *, strict: bool) -> None:
    """Raises if what the reader left of a line has token counts, other than those of the line's own calls."""
    place = place_of_counts(unread, format.not_usage, strict=strict)
    if place is not None and calls:
        repeats = {count for call in calls for count in numbers_of(_records(call)[0])}
        place = place_of_counts(unread, format.not_usage, strict=strict, repeats=repeats)
    if place is not None:
        raise UnrecognizedPayload(f"it has token counts at {place!r}, where no reader knows them")


def _records(call: LoggedCall) -> Records:
    read = call.read()
    return read if type(read) is list or isinstance(read, Sequence) else [read]
