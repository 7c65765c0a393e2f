"""`antumbra up` on a Redis of its own, and the measurements that several benchmarks take of it."""

import os
import signal
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks import load
from tests.support.redis_server import RedisServer
from tests.support.server import Server

AUDIT = "antumbra:audit"
DEFAULT_SCORERS = 5


@contextmanager
def rig(config="", prepare=lambda folder: None):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        with (
            RedisServer(folder / "redis", "--appendonly", "yes") as redis,
            Server(folder, config, "--redis", redis.url) as server,
        ):
            yield server, redis.client


def append(redis, stream, names):
    with redis.pipeline(transaction=False) as pipeline:
        for name in names:
            for event in load.operation(name):
                pipeline.xadd(stream, {"event": event})
            if len(pipeline) >= 2000:
                pipeline.execute()
        pipeline.execute()


def stored(server):
    """How many runs and scores can be queried."""
    return server.sql("SELECT (SELECT count(*) FROM run_records), (SELECT count(*) FROM score_records)")[0]


def wait_for_scored_runs(server, before, runs, scores):
    while any(
        now < was + more for now, was, more in zip(stored(server), before, (runs, scores), strict=True)
    ):
        time.sleep(0.1)


def events_per_second(server, redis, operations, candidates=0):
    """The server is held while the stream fills, so that, as for the bare loop, producing is not timed."""
    before, batch = stored(server), time.monotonic_ns()
    processes = family(server.process.pid)
    for pid in processes:
        os.kill(pid, signal.SIGSTOP)
    try:
        append(redis, AUDIT, (f"{batch}-{number}" for number in range(operations)))
    finally:
        for pid in processes:
            os.kill(pid, signal.SIGCONT)
    began = time.perf_counter()
    scores = DEFAULT_SCORERS + candidates * (DEFAULT_SCORERS + 1)
    wait_for_scored_runs(server, before, operations * (1 + candidates), operations * scores)
    return operations * load.PARTS / (time.perf_counter() - began)


def family(pid):
    """A process and all its descendants. Linux only."""
    children = (task / "children" for task in Path(f"/proc/{pid}/task").iterdir())
    return [pid, *(p for file in children for child in file.read_text().split() for p in family(int(child)))]


def resident_megabytes(pid):
    pages = sum(int(Path(f"/proc/{member}/statm").read_text().split()[1]) for member in family(pid))
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6
