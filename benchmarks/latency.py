"""From an operation's completion event to its visible simulation, at half the highest rate.

python -m benchmarks.latency
"""

import statistics
import threading
import time

from benchmarks import load
from benchmarks.rig import AUDIT, append, events_per_second, rig

SECONDS = 30
CONFIG = """
[tools]
read = ["get_*"]
[candidates.instant]
python = "instant:run"
shadow = 1.0
"""


def write_candidate(folder):
    (folder / "instant.py").write_text("def run(task, tools):\n    return 'Done.'\n")


def produce(redis, rate, sent):
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS:
        names = [f"timed-{number}" for number in range(len(sent), int(elapsed * rate))]
        sent.update(dict.fromkeys(names, time.perf_counter()))
        append(redis, AUDIT, names)
        time.sleep(0.01)


def main():
    with rig(CONFIG, write_candidate) as (server, redis):
        highest = events_per_second(server, redis, 4000, candidates=1) / load.PARTS
        sent, waits = {}, []
        row = server.sql("SELECT max(rowid) FROM simulation_records")[0][0]
        producer = threading.Thread(target=produce, args=(redis, highest / 2, sent))
        producer.start()
        while producer.is_alive() or len(waits) < len(sent):
            found = server.sql(f"SELECT rowid, operation_id FROM simulation_records WHERE rowid > {row}")
            waits += [(time.perf_counter() - sent[name]) * 1000 for _, name in found]
            row = max([row, *(rowid for rowid, _ in found)])
            time.sleep(0.025)
    cuts = statistics.quantiles(waits, n=100)
    print(f"at half of {highest:,.0f} operations/s: p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms")


if __name__ == "__main__":
    main()
