"""What a release has stored must open, whole, in every later one. The files in stored/ never change."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal as D
from pathlib import Path

import sqlalchemy as sa

import truemeter as tm
from tests.ledger.conftest import plain_engine, url  # noqa: F401
from truemeter.ledger import Ledger

V1 = Path(__file__).parent / "stored/v1"
# The record's main part is 600 new at 1, 400 read at 0.1, 200 written at 2 and 50 output at 5, with a compaction of
# 1,000 at 1 and 10 at 5; all at 1.1 for the region, and two searches at 0.01.
TOTAL = D("0.022574")


def holds(found, stored):
    """Later releases may add fields, but must keep these."""
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    return len(found) == len(stored) and all(map(holds, found, stored)) if isinstance(stored, list) else found == stored


def test_a_record_its_bill_and_its_rate_cards():
    usage, bill = (
        model.model_validate_json((V1 / name).read_bytes())
        for model, name in ((tm.UsageRecord, "record.json"), (tm.Bill, "bill.json"))
    )
    for loaded, name in ((usage, "record.json"), (bill, "bill.json")):
        assert holds(loaded.model_dump(mode="json"), json.loads((V1 / name).read_bytes()))
    assert (
        bill.total
        == tm.price(usage, bill.rates).total
        == tm.price(usage, tm.load_rates(V1 / "rates.toml")).total
        == TOTAL
    )


def test_a_ledger(url):  # noqa: F811
    script = (V1 / f"ledger.{url.partition(':')[0]}.sql").read_text()
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(sa.make_url(url).database)) as connection:
            connection.executescript(script)
    else:
        with plain_engine(url).connect() as connection:
            connection.exec_driver_sql(script)
    with Ledger(url) as ledger:
        task = ledger.explain("t1")
        assert {each.attempt_id: each.state for each in task.attempts} == {
            "a1": "settled",
            "a2": "released",
            "a3": "resolved",
            "a4": "unresolved",
        }
        assert [event.kind for event in task.attempts[0].events] == ["reserve", "settle", "adjust", "reverse"]
        assert holds(task.attempts[0].usage.model_dump(mode="json"), json.loads((V1 / "record.json").read_bytes()))
        ledger.settle("a1", task.attempts[0].usage, task.attempts[0].bill)  # still a harmless repeat
        ledger.resolve("a4", amount="0.25", reason="written by a later release")
        assert ledger.balance("acme").available == 10 - TOTAL - D("0.5") - D("0.25")
