"""Programs with worker processes. `python -m tests.wrappers.workers NAME START_METHOD URL` prints one's result."""

import json
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor

import requests

import truemeter as tm
from truemeter.life import admission, flight

HELLO = {"model": "gpt-4o", "messages": [], "max_tokens": 100}


def call(url, path="/v1/chat/completions"):
    try:
        return requests.post(url + path, json=HELLO).status_code
    except tm.BudgetExceeded:
        return "refused"


def dies_in_a_call(url):
    requests.post(url + "/v1/chat/completions", json=HELLO | {"stream": True}, stream=True, hooks={"response": kill})


def kill(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)


def twice(url, called, go_on):
    call(url)
    called.set()
    go_on.wait(60)
    call(url)


def pools(context, url):
    with ProcessPoolExecutor(2, context) as executor, context.Pool(1) as pool:
        with tm.tally(hosts={url: "openai"}) as run, tm.task("job", tenant="globex"):
            list(executor.map(call, [url] * 2))
            pool.map(call, [url]), pool.apply(call, [url]), list(pool.imap(func=call, iterable=[url]))
            call(url)
        executor.submit(call, url).result(), pool.apply(call, [url])
    return [str(run), list(run.by("tenant", "task"))]


def capped(context, url):
    with ProcessPoolExecutor(3, context) as executor:
        with tm.tally(budget="0.01", hosts={url: "openai"}) as run:
            results = list(executor.map(call, [url] * 12))
        return [results.count(200), str(run.total), run.exceeded, executor.submit(call, url).result()]


def break_ceilings():
    flight.ceiling_of = lambda *_, **__: 1 / 0


def broken_worker(context, url):
    with ProcessPoolExecutor(1, context, break_ceilings) as executor:
        with tm.tally(hosts={url: "openai"}) as run:
            executor.submit(call, url).result()
        with tm.tally(budget=1, cap="hard", hosts={url: "openai"}) as capped:
            results = list(executor.map(call, [url] * 2))
    return [str(run.total), results, capped.total]


def broken_parent(context, url):
    admission.Cap.likely_cost = lambda *_: 1 / 0
    with ProcessPoolExecutor(1, context) as executor, tm.tally(budget=1, cap="hard", hosts={url: "openai"}) as run:
        return [list(executor.map(call, [url] * 2)), run.total]


def joblib(_, url):
    from joblib import Parallel, delayed

    totals = []
    for rate in (1, 2):  # the second tally uses the workers that the first one started
        with tm.tally(hosts={url: "openai"}, rates=tm.RateCard(input=rate, cache_read=rate, output=rate)) as run:
            Parallel(2)(delayed(call)(url) for _ in range(2))
        totals.append(str(run.total))
    return totals


def idle(context, url):
    warnings.simplefilter("always")
    with tm.tally() as run, ProcessPoolExecutor(2, context) as executor:
        return [list(executor.map(abs, [-1, -2])), str(run), str(run.total)]


def bare(context, url):
    called, go_on = context.Event(), context.Event()
    with tm.tally(hosts={url: "openai"}) as run:
        (process := context.Process(target=twice, args=(url, called, go_on))).start()
        called.wait(60)
    go_on.set()
    process.join()
    return [run.calls, process.exitcode]


def killed(context, url):
    with tm.tally(budget=1, hosts={url: "openai"}) as run:
        (process := context.Process(target=dies_in_a_call, args=(url,))).start()
        process.join()
        while run.remaining == 1:
            threading.Event().wait(0.01)
    return [run.calls, run.total, run.remaining == 1 - run.high]


def unseen(context, url):
    with tm.tally(hosts={url: "openai"}) as run, context.Pool(2) as pool:
        pool.starmap(call, [(url, "/v1/holograms")] * 2)
    return [len(run.unseen), run.total]


if __name__ == "__main__":
    name, method, url = sys.argv[1:]
    print(json.dumps(globals()[name](multiprocessing.get_context(method), url)))
