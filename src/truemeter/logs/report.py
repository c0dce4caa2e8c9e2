"""Reads the files of a report, side by side where that is quicker, and totals them."""

import atexit
import gc
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from glob import glob
from pathlib import Path

from truemeter.errors import InvalidInput
from truemeter.logs.files import Source, find, may_be_a_log
from truemeter.logs.identity import Calls
from truemeter.logs.options import Options
from truemeter.logs.reading import Batch, Fault, FileReader, formats
from truemeter.logs.summaries import Summaries
from truemeter.logs.totals import Report

_WORTH_A_PROCESS = 4 * 2**20  # bytes of logs
_MOST_PROCESSES = 8
_worker_options = Options()


def read(paths: Sequence[Path], options: Options, on_lines: Callable[[int], None] = lambda _: None) -> Report:
    """The report on these files and folders. `on_lines` is called now and then with the number of lines so far.

    Raises `InvalidInput` for a path that does not exist, or a named file that cannot be read at all.
    """
    sources, other_files = find(paths)
    report, calls = Report(options), Calls(options)
    parents: dict[bytes, bytes] = {}
    report.counts.update(files=len(sources), other_files=other_files)
    for batch in _batches(sources, options):
        calls.add(batch)
        parents |= batch.parents
        report.counts.update(batch.counts)
        report.add_faults(batch.faults)
        on_lines(report.counts["lines"])
    entries = calls.each_once()
    report.counts["merged_lines"] += calls.merged + Summaries(entries, parents, options.rates).reduce()
    report.add(entries)
    return report


def usual_paths() -> list[Path]:
    """The places on this machine where the agents that a reader knows have left logs."""
    patterns = [pattern for each in formats().found if each.usual_paths for pattern in each.usual_paths()]
    found = (Path(name) for pattern in patterns for name in sorted(glob(os.path.expanduser(pattern))))  # noqa: PTH111, PTH207
    return [path for path in found if path.is_file() or any(map(may_be_a_log, path.rglob("*")))]


def _batches(sources: list[Source], options: Options) -> Iterator[Batch]:
    """In the order of the files, however many processes read them, so that the result is always the same."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    processes = min(cores, len(sources), sum(source.size for source in sources) // _WORTH_A_PROCESS, _MOST_PROCESSES)
    # Another process cannot read this one's stdin, or a pipe that the shell opened for it.
    if processes < 2 or not all(source.in_folder or source.path.is_file() for source in sources):
        for source in sources:
            yield from _of_file(source, options)
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    context = get_context("fork" if sys.platform == "linux" else "spawn")  # a fork need not import everything again
    pool = ProcessPoolExecutor(processes, context, _start_worker, (options,))
    try:
        for batches in pool.map(_in_worker, sources, chunksize=max(len(sources) // (processes * 32), 1)):
            yield from batches
    finally:
        pool.shutdown(cancel_futures=True)


def _of_file(source: Source, options: Options) -> Iterator[Batch]:
    try:
        yield from FileReader(source, options).batches()
    except InvalidInput as error:
        if not source.in_folder:
            raise InvalidInput(f"{source.name}: {error}") from None
        yield Batch(counts=Counter(bad_lines=1), faults=[Fault(source.name, str(error))])


def _start_worker(options: Options) -> None:
    """The options are sent once, since the look-ups of rates are cached for one rate book object."""
    global _worker_options
    _worker_options = options
    collect_seldom()  # a worker that was spawned, and not forked, does not inherit this


def collect_seldom() -> None:
    """Keep the garbage collector out of the way, for the rest of this process."""
    gc.freeze()  # what was imported is no garbage, and to search it would make each forked process copy it
    gc.set_threshold(100_000)  # the usual threshold would search for reference cycles every few lines
    atexit.register(gc.freeze)  # Python's last search, at exit, would take a sixth of a short report's time


def _in_worker(source: Source) -> list[Batch]:
    return [*_of_file(source, _worker_options)]
