"""The time and peak memory of `truemeter report` on 100,000 and 1,000,000 lines, each about another call."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def line(n):
    usage = {
        "input_tokens": 100 + n % 977,
        "output_tokens": n % 499,
        "cache_read_input_tokens": 20_000 + n % 9973,
        "cache_creation_input_tokens": n % 1999,
    }
    message = {
        "id": f"msg_{n:024}",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-4-5",
        "usage": usage,
    }
    return json.dumps({"timestamp": 1796083200 + n, "tenant": f"tenant-{n % 50}", "message": message}) + "\n"


with tempfile.TemporaryDirectory() as folder:
    log = Path(folder, "log.jsonl")
    for count in (100_000, 1_000_000):
        with log.open("w") as file:
            file.writelines(map(line, range(count)))
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "truemeter", "report", log, "--json"], stdout=subprocess.PIPE)
        requests = json.load(process.stdout)["totals"][0]["requests"]
        peak, taken = os.wait4(process.pid, 0)[2].ru_maxrss / 1024, time.perf_counter() - start
        print(f"{requests:>9,} requests  {taken:6.1f} s  {taken / count * 1e6:5.0f} us a line  {peak:4.0f} MiB at most")
