"""Reserve plus settle with ten thousand and with a million events stored, beside two bare committed inserts.

python benchmarks/ledger.py [URL URL]: two empty databases. Without them, two SQLite files.
"""

import statistics
import sys
import tempfile
import time
import uuid

import sqlalchemy as sa

import truemeter as tm
from truemeter.ledger import Ledger, schema

USAGE = tm.normalize(
    {"input_tokens": 600, "output_tokens": 50, "cache_read_input_tokens": 400},
    provider="anthropic",
    model="claude-haiku-4-5",
)
BILL = tm.price(USAGE)


def pair(ledger):
    name = uuid.uuid4().hex
    ledger.reserve(name, task_id=name, tenant="acme", amount="0.01")
    ledger.settle(name, USAGE, BILL)


def filled(url, events):
    """A ledger whose rows are copies of one real pair under random ids, since booking them would take an hour."""
    ledger = Ledger(url)
    ledger.set_budget("acme", 10**9)
    pair(ledger)
    engine = ledger._database.engine
    with engine.connect() as connection:
        models = {
            table: connection.execute(table.select().where(table.c.attempt_id.is_not(None))).mappings().all()
            for table in (schema.events, schema.attempts)
        }
    for _ in range(events // 10_000):
        names = [uuid.uuid4().hex for _ in range(5000)]
        with ledger._database.writing() as connection:
            for table, rows in models.items():
                copies = [
                    {key: value for key, value in row.items() if key != "id"} | {"attempt_id": name, "task_id": name}
                    for name in names
                    for row in rows
                ]
                connection.execute(table.insert(), copies)
    return ledger


def main(urls):
    small, large = filled(urls[0], 10_000), filled(urls[1], 1_000_000)
    engine, bare = small._database.engine, sa.Table("bare", sa.MetaData(), sa.Column("value", sa.Text))
    bare.create(engine)

    def inserts():
        for _ in range(2):
            with engine.begin() as connection:
                connection.execute(bare.insert(), {"value": "x"})

    works = {"10,000 events": lambda: pair(small), "1,000,000 events": lambda: pair(large), "two bare inserts": inserts}
    times = {name: [] for name in works}
    for _ in range(15):
        for name, work in works.items():
            start = time.perf_counter()
            for _ in range(100):
                work()
            times[name].append((time.perf_counter() - start) / 100)
    base = statistics.median(times["10,000 events"])
    for name, taken in times.items():
        middle = statistics.median(taken)
        print(f"{name:<17} {1 / middle:6.0f} a second   {middle / base:.2f}x the time of the first")


with tempfile.TemporaryDirectory() as folder:
    main(sys.argv[1:] or [f"{folder}/small.db", f"{folder}/large.db"])
