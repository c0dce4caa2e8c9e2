"""Each folder under fixtures/logs/NAME is a log of that kind. Its expect.toml says where it is from, and its sums."""

import gzip
import json
import os
import random
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from truemeter._base.jsontext import values_in
from truemeter.logs import report
from truemeter.logs.reading import formats

FIXTURES = Path(__file__).parents[2] / "fixtures/logs"
CASES = sorted(path.parent for path in FIXTURES.glob("*/*/expect.toml"))
ROUNDS = int(os.getenv("TRUEMETER_FUZZ", "1500")) // 15
ODD = [None, True, 0, -1, 1.5, 10**30, "", "x", "12", "\ud800", "9999-12-31T23:59:59Z", "0001-01-01T00:00Z", [], {}]
ODD += [[1], [{}], {"a": 1}]


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case.parent.name}/{case.name}")


each_case, each_text = each_of(CASES), each_of([case for case in CASES if not any(case.glob("*.sql"))])


def logs_of(case):
    return [path for path in sorted(case.rglob("*.*")) if path.suffix != ".toml"]


def check(cli, case, *paths):
    label = tomllib.loads((case / "expect.toml").read_text())
    assert label["origin"] in ("recorded", "reconstructed", "synthetic") and label["source"]
    rates = ["--rates", case / "rates.toml"] if (case / "rates.toml").exists() else []
    result = cli("report", *paths, "--json", *rates, *label.get("options", ()))
    (total,) = json.loads(result.out)["totals"]
    assert {name: total[name] for name in label["expect"]} == label["expect"]
    assert (result.err, result.code) == ("", label.get("exit", 0))


def test_every_reader_has_a_fixture():
    assert {each.name for each in formats()[0]} == {case.parent.name for case in CASES}


@each_case
def test_a_folder_gives_its_sums(cli, case, tmp_path):
    for script in case.glob("*.sql"):
        with closing(sqlite3.connect(tmp_path / "a b?.db")) as database:
            database.executescript(script.read_text())
        return check(cli, case, tmp_path)
    check(cli, case, case)


@each_text
def test_a_copy_changes_nothing_however_it_is_saved_and_whichever_process_reads_it(cli, case, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "_WORTH_A_PROCESS", 1)
    for number, path in enumerate(logs_of(case)):
        values = list(values_in(path.read_text()))
        (tmp_path / f"{number}.json").write_text(json.dumps(values, indent=2), "utf-8-sig", newline="\r\n")
        (tmp_path / f"{number}.json.gz").write_bytes(gzip.compress(json.dumps(values).encode()))
    check(cli, case, tmp_path)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@each_text
def test_no_odd_value_breaks_a_reader(cli, case, tmp_path):
    rng = random.Random(case.name)
    logs = [json.dumps(list(values_in(path.read_text()))) for path in logs_of(case)]
    for number in range(ROUNDS):
        values = json.loads(rng.choice(logs))
        spots = list(places(values))
        for holder, key in rng.sample(spots, max(len(spots) // 50, 1)):
            holder[key] = rng.choice(ODD)
        (tmp_path / f"{number}.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values))
    result = cli("report", tmp_path, "--by", "day,session,task,tenant,model", "--timezone", "+14:00", "--cache")
    assert result.code in (0, 1)
    assert [line for line in result.err.splitlines() if "failed on" in line] == []
