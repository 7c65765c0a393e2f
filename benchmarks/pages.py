"""How much longer each page takes with 100,000 runs stored than with 10,000. Exits 1 above three times.

    python benchmarks/pages.py [--keep FOLDER]

Two servers run at once and are asked in turn. Before each request for a page that holds a report, a
new operation goes through the whole pipeline, so that no earlier answer can be served again.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.fill import CONFIG, fill
from tests.support.events import operation
from tests.support.server import Server
from tests.support.waiting import wait_until

SIZES = (10_000, 100_000)
LIMIT = 3
REPORTS = ["/", "/?last=7d", "/candidate?id=v2", "/candidate?id=v2&last=30d", "/report?id=v2"]
COUNTED = "/simulations?candidate=v2&reported=true"
OTHERS = [
    "/simulations",
    f"{COUNTED}&outcome=changed&tool=refund&argument=amount",
    f"{COUNTED}&beside=v1&group=conclusive&tool=refund",
    *(f"{COUNTED}&scorer=answered&variant={{variant}}&score={how}" for how in ("fell", "paired")),
    "/simulation?id=sim-v2-5000",
    "/runs",
    "/runs?text=op-5000",
    "/runs?text=Kettle",
    "/runs?has_error=true",
    "/runs?failed_scorer=answered",
    "/run?id=op-5000",
    "/datasets",
    "/dataset?id=kept",
    "/case?dataset=kept&id=op-1",
    "/sweeps",
    "/sweep?id={sweep}",
    "/compare?candidate={sweep}",
]


def prepare(server):
    server.post("/v1/api/datasets", {"name": "kept"})
    server.post("/v1/api/datasets/kept/capture", {"trace_ids": [f"op-{n}" for n in range(30)]})
    sweep = server.post("/v1/api/sweeps", {"candidate": "v2", "dataset": "kept"})["id"]
    wait_until(lambda: server.get(f"/v1/api/sweeps/{sweep}")["status"] == "done", 120)
    return {"sweep": sweep}


def milliseconds(server, path, live):
    if live:  # It joins an old conversation, which is the costly case.
        server.send(operation(str(uuid4()), conversationId="chat-7"))
    started = time.perf_counter()
    server.http.get(path).raise_for_status()
    return (time.perf_counter() - started) * 1000


def measure(folder, rounds, only):
    with ExitStack() as stack:
        servers = {}
        for size in SIZES:
            if not (folder / str(size) / "data").exists():
                fill(folder / str(size) / "data", size)
            server = stack.enter_context(Server(folder / str(size), CONFIG))
            servers[server] = prepare(server)
        print(f"{'ms, at 10,000':>14} {'at 100,000':>11} {'ratio':>6}  page")
        first = [milliseconds(server, "/", live=False) for server in servers]
        show(*first, "/ for the first time after a start (one request; not held to the limit)")
        for server, ids in servers.items():
            ids["variant"] = server.get("/v1/api/candidates/v2/report")["scorers"][0]["variant"]
        ratios = []
        for path in (path for path in REPORTS + OTHERS if only in path):
            times = [
                [milliseconds(s, path.format(**ids), path in REPORTS) for s, ids in servers.items()]
                for _ in range(rounds)
            ]
            ratios.append(show(*map(statistics.median, zip(*times, strict=True)), path))
        return max(ratios)


def show(small, large, label):
    print(f"{small:14.0f} {large:11.0f} {large / small:6.1f}  {label}", flush=True)
    return large / small


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="fill this folder once, and use it again")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", default="", help="pages whose address holds this text")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(measure(options.keep or Path(scratch), options.rounds, options.only) > LIMIT)
