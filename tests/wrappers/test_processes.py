"""Calls in worker processes count in the run, and share its budget."""

import json
import os
import subprocess
import sys

import pytest

from tests import wire
from tests.loopback import json_reply, sse_reply
from tests.wrappers import celery_app
from tests.wrappers.libraries import CHAT


@pytest.fixture(params=["fork", "spawn"])
def program(request, server):
    def run(name, reply=None, command=()):
        server.replies += [reply or json_reply(CHAT)] * 20
        arguments = [*command, "-m", "tests.wrappers.workers", name, request.param, server.url]
        ran = subprocess.run([sys.executable, *arguments], capture_output=True, encoding="utf-8", timeout=120)
        return json.loads(ran.stdout or "null"), ran.stderr

    return run


def test_a_pools_jobs_count_for_whoever_gave_them_with_their_labels(program, server):
    total = "6 calls · 3,600 new · 2,400 cached · 300 output · $0.015"
    assert program("pools") == ([total, [["globex", "job"]]], "")
    assert len(server.requests) == 8


def test_workers_share_one_budget_which_ends_with_the_block(program):
    assert program("capped") == ([4, "0.01", True, 200], "")


@pytest.mark.parametrize("program", ["spawn"], indirect=True)
def test_joblibs_workers_count_at_each_tallys_own_rates(program):
    assert program("joblib") == (["0.0021", "0.0042"], "")


@pytest.mark.parametrize("program", ["fork"], indirect=True)
def test_a_fault_on_either_side_loses_no_call_and_stops_a_capped_run(program):
    assert program("broken_worker")[0] == ["0.0025", [200, "refused"], None]
    assert program("broken_parent")[0] == [[200, "refused"], None]


def test_a_pool_that_makes_no_call_changes_nothing(program):
    assert program("idle") == ([[1, 2], "0 calls", "0"], "")


def test_a_bare_process_counts_only_while_the_block_is_open(program, server):
    assert (program("bare"), len(server.requests)) == (([1, 0], ""), 2)


def test_a_worker_that_is_killed_leaves_its_call_as_a_range(program):
    assert program("killed", sse_reply(wire.chat_events(CHAT))) == ([1, None, True], "")


def test_unseen_work_in_workers_is_warned_of_once(program):
    result, printed = program("unseen", json_reply({}))
    assert (result, printed.count("cannot price")) == ([1, None], 1)


def test_truemeter_run_prints_each_call_of_a_worker_once(program, server):
    _, printed = program("pools", command=["-m", "truemeter", "run", "--host", f"{server.url}=openai"])
    assert (printed.count("truemeter: gpt-4o"), "total: 8 calls" in printed) == (8, True)


def test_celery_sums_a_job_from_the_tallies_that_its_workers_return(server, tmp_path):
    server.replies += [json_reply(CHAT)] * 3
    for name in ("queue", "results"):
        (tmp_path / name).mkdir()
    variables = os.environ | {"FOLDER": str(tmp_path), "C_FORCE_ROOT": "1"}  # as root, Celery refuses pickle otherwise
    command = [sys.executable, "-m", "tests.wrappers.celery_app"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as worker:
        try:
            asked = [celery_app.make(tmp_path).send_task("ask", [server.url]) for _ in range(3)]
            run = sum(each.get(timeout=120, interval=0.05) for each in asked)
        finally:
            worker.kill()
    assert str(run) == "3 calls · 1,800 new · 1,200 cached · 150 output · $0.0075"
