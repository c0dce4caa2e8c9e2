import csv
import json
import os
import pty
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.logs.lines import answer, has, message


def at(number, time, **options):
    return answer(number, line={"timestamp": time}, **options)


def write(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_a_period_includes_both_of_its_days_in_the_time_zone(run):
    lines = [at(1, "2026-11-30T22:59:59Z"), at(2, "2026-11-30T23:00:00Z"), at(3, "2026-12-31T22:59:59Z")]
    lines.append(at(4, "2026-12-31T23:00:00Z"))
    for zone, first, last in (("Europe/Paris", "2026-12-01", "2026-12-31"), ("+01:00", "20261201", "2026/12/31")):
        report = run(lines, options=["--since", first, "--until", last, "--timezone", zone, "--by", "month"])
        assert [(row["month"], row["requests"]) for row in report["groups"]] == [("2026-12", 2)]
    has(run(lines, options=["--until", "2026-11-30T23:00"]), requests=1, code=0)


def test_an_undated_call_may_be_in_the_period(run):
    report = run([at(1, "2026-12-05T00:00:00Z"), at(2, None)], options=["--since", "2026-12-01"])
    has(report, requests=1, total=None, low="0.002", high="0.004", no_total_because={"undated-calls": 1}, code=1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "01/02/2026"], "write it as 2026-12-31"),
        (["--timezone", "Mars/Olympus"], "no time zone"),
        (["--since", "2026-12-02", "--until", "2026-12-01"], "after --until"),
        (["nowhere"], "cannot read nowhere"),
    ],
)
def test_a_wrong_option_is_refused(cli, tmp_path, options, cause):
    result = cli("report", write(tmp_path / "a.jsonl", answer(1)), *options)
    assert result.code == 2 and cause in result.err


def test_a_folders_other_files_are_passed_over_unless_they_hold_counts_or_cannot_be_read(cli, tmp_path):
    log = write(tmp_path / "deep/calls.jsonl.1", answer(1, model="claude-haiku-4-5"))
    write(tmp_path / "settings.json", {"theme": "dark"})
    (tmp_path / "debug.log").write_text("started\n")
    (tmp_path / "notes.md").write_text("# Notes\n")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("create table message (text)")
    result = cli("report", tmp_path, log)
    assert (result.code, result.err) == (0, "") and "1 request cost $0.0015" in result.out and "logs: 1" in result.out
    assert "no reader knows" in cli("report", tmp_path / "other.db").err
    write(tmp_path / "stats.json", {"inputTokens": 5})
    (tmp_path / "rollout.jsonl.zst").write_bytes(b"\x28\xb5\x2f\xfd...")
    result = cli("report", tmp_path)
    assert result.code == 1 and "stats.json:1" in result.err and "zstd -d" in result.err


def test_the_table_fits_80_columns_and_rounds_a_range_outwards(cli, tmp_path):
    huge = {"new": 123_456_789, "read": 9_876_543_210, "written": 999_999}
    long = "claude-" + "x" * 120
    lines = [answer(1, 12_345, model="claude-haiku-4-5", **huge), answer(2, model=long), at(3, None, stop=None)]
    out = cli("report", write(tmp_path / "a.jsonl", *lines), "--by", "model,session,provider").out
    assert max(map(len, out.splitlines())) <= 80 and long in out.replace("\n", "")
    # 123.456789 + 987.654321 + 1.24999875 + 0.061725 is 1,112.4228
    assert "At least $1,112.42; 1 of 3 calls are exact\n" in out
    assert any(line.split()[-6:-2] == ["123M", "9.88B", "1M", "12,345"] for line in out.splitlines())
    assert "2  The catalog has no rates for the model (not-in-catalog)" in out and "Give --rates" in out


def test_a_report_with_no_rows_says_so(cli, tmp_path):
    log = write(tmp_path / "a.jsonl", answer(1))
    assert cli("report", log, "--until", "2020-01-01").out.startswith("No calls in this period\n")


def test_the_cache_is_explained_for_each_conversation_dearest_first(run, cli, tmp_path):
    main = [at(1, "2026-12-01T10:00:00Z", written=10_000), at(3, "2026-12-01T10:30:00Z", written=12_000)]
    aside = answer(2, read=50, line={"timestamp": "2026-12-01T10:01:00Z", "agentId": "a"})
    losses = run([main[1], aside], main, options=["--cache"])["cache"]
    assert [(loss["kind"], loss["tokens"], loss["extra_cost"], loss["cause"]) for loss in losses] == [
        ("miss", 10_000, "0.0115", "idle"),
        ("unread-write", 12_000, "0.003", "no-later-call"),
        ("unread-write", 10_000, "0.0025", "idle"),
    ]
    command = ("report", tmp_path / "1.jsonl", "--cache", "--rates", tmp_path / "card.toml")
    assert "idle for 30 min" in cli(*command).out
    assert next(csv.DictReader(cli(*command, "--csv").out.splitlines()))["extra_cost"] == "0.0115"


PLUGIN = """
from truemeter.adapter import LogFormat, LoggedCall, LogReader

class Acme(LogReader):
    def read(self, line):
        body = line["acme"]["body"]
        return LoggedCall(lambda: self.log.record(body, named="anthropic"), key=f"acme {body['id']}")

log = LogFormat("acme", claims=lambda line: "acme" in line, reader=Acme, source="a test")
"""


def test_a_plug_in_adds_a_reader_and_its_faults_cost_only_its_own_lines(tmp_path):
    (tmp_path / "acme_logs.py").write_text(PLUGIN)
    (installed := tmp_path / "acme-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[truemeter.logs]\nacme = acme_logs:log\nbroken = nowhere:log\n")
    log = write(tmp_path / "log", *[{"acme": {"body": message(1, model="claude-haiku-4-5")}}] * 2, {"acme": {}})
    command = [sys.executable, "-m", "truemeter", "report", log]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "At least $0.0015; 1 of 1 call" in done.stdout
    assert "log:3: its reader failed on it: KeyError" in done.stderr and "'broken' (nowhere:log)" in done.stderr


def test_objects_in_a_row_are_read_and_a_cut_array_is_reported(run):
    first, second = json.dumps(answer(1)), json.dumps(answer(2))
    for between in ("", "\r", ","):
        has(run([first + between + second]), requests=2, code=0)
    has(run(["[", first + ",", second]), requests=2, bad_lines=1, code=1)
    has(run([f"[{first},{second}"]), requests=2, bad_lines=1, code=1)


def test_projects_branches_and_weeks_are_dearest_first(run, cli, tmp_path):
    session = "0116d0a6-67f4-4eb5-8d18-9ffa2ff34500"
    cheap = [
        answer(1, line={"cwd": "/a", "gitBranch": "main", "timestamp": "2026-12-27T12:00:00Z", "sessionId": session})
    ]
    moved = {"gitBranch": "fix", "timestamp": "2027-01-02T12:00:00Z"}
    dear = [answer(2, line={"cwd": "/b", **moved}), answer(3, line={"cwd": "/b/tests", **moved})]
    for by, wanted in (("project", ["/b", "/a"]), ("branch", ["fix", "main"]), ("week", ["2026-W53", "2026-W52"])):
        assert [row[by] for row in run(cheap, dear, options=["--by", by])["groups"]] == wanted
    table = cli("report", tmp_path / "0.jsonl", "--by", "session").out
    assert "0116d0a6 " in table and session not in table


def test_the_table_gives_no_top_of_zero_to_a_cost_that_is_unknown(cli, tmp_path):
    line = answer(1)
    line["message"]["model"] = "no-such-model"
    table = cli("report", write(tmp_path / "log.jsonl", line)).out
    assert "unknown" in next(row for row in table.splitlines() if "total" in row) and "$0.00+" not in table


def test_the_cache_table_opens_with_the_causes_and_a_compaction_is_no_miss(run, cli, tmp_path):
    stated = at(2, "2026-12-01T10:01:00Z", written=12_000)
    stated["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    paused = at(3, "2026-12-01T12:00:00Z", written=20_000)
    paused["message"]["diagnostics"] = {"cache_miss_reason": {"type": "previous_message_not_found"}}
    compacted = {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "uuid": "u"}
    compacted["compactMetadata"] = {"preTokens": 21_000}
    lines = [at(1, "2026-12-01T10:00:00Z", written=10_000), stated, paused, compacted]
    report = run([*lines, at(4, "2026-12-01T12:01:00Z", written=4000)], options=["--cache"])
    assert [(row["cause"], row["losses"], row["extra_cost"]) for row in report["cache_causes"]] == [
        ("idle", 1, "0.0138"),
        ("tools-changed", 1, "0.0115"),
        ("no-later-call", 2, "0.006"),
    ]
    table = cli("report", tmp_path / "0.jsonl", "--cache", "--rates", tmp_path / "card.toml").out.splitlines()
    # The four calls cost 0.0655.
    assert table[4].split()[:5] == ["a", "pause", "1", "$0.0138", "21.1%"] and max(map(len, table)) <= 80
    assert "2026-W49" in cli("report", tmp_path / "0.jsonl", "--cache", "--by", "week").out


def test_a_loss_of_unknown_cost_is_not_added_up_as_nothing(cli, tmp_path):
    def causes(*models):
        lines = [
            answer(number, written=10_000, model=model, line={"sessionId": model})
            for number, model in enumerate(models)
        ]
        path = write(tmp_path / "log.jsonl", *lines)
        (row,) = json.loads(cli("report", path, "--cache", "--json").out)["cache_causes"]
        return (row["losses"], row["extra_cost"], row["unpriced_losses"]), cli("report", path, "--cache").out

    # Writing costs Haiku 4.5 a quarter of a dollar more than new input, for a million tokens.
    row, table = causes("claude-haiku-4-5", "claude-unheard-of")
    assert row == (2, "0.0025", 1) and "$0.0025*" in table and "* without 1 whose cost is unknown" in table
    row, table = causes("claude-unheard-of")
    assert row == (1, None, 1) and re.search(r"never read +1 +unknown +-", table)


def test_a_codex_miss_after_hours_says_how_long_the_pause_was(run, cli, tmp_path):
    def call(time, cached, total):
        usage = {"input_tokens": 9000, "cached_input_tokens": cached, "output_tokens": 1}
        info = {"last_token_usage": usage, "total_token_usage": {name: count * total for name, count in usage.items()}}
        return {"timestamp": time, "type": "event_msg", "payload": {"type": "token_count", "info": info}}

    run([call("2026-12-01T10:00:00Z", 8000, 1), call("2026-12-01T15:00:00Z", 0, 2)])
    assert "idle for 5 h" in cli("report", tmp_path / "0.jsonl", "--cache", "--model", "gpt-5").out


def test_with_no_path_at_a_terminal_the_agents_usual_folders_are_read(tmp_path):
    def report():
        screen, terminal = pty.openpty()
        environment = {name: value for name, value in os.environ.items() if name in ("PATH", "PYTHONPATH")}
        command, environment["HOME"] = [sys.executable, "-m", "truemeter", "report"], str(tmp_path)
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=environment, check=False)
        os.close(screen)
        os.close(terminal)
        return done

    (tmp_path / ".codex/sessions").mkdir(parents=True)
    assert "no agent has left logs" in report().stderr
    (tmp_path / ".claude/projects").mkdir(parents=True)
    write(tmp_path / ".claude/projects/app/s.jsonl", answer(1, model="claude-haiku-4-5"))
    done = report()
    assert done.stderr == f"truemeter: reading {tmp_path}/.claude/projects\n"
    assert done.stdout.startswith("1 request cost $0.0015")
