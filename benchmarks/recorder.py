"""What recording costs the agent's thread, with Redis up and down. Needs `redis-server`.

Run: python benchmarks/recorder.py
"""

import json
import logging
import statistics
import subprocess
import sys
import tempfile
import time

import antumbra

BUDGET_MICROSECONDS = 50
ROUNDS = 5
TURNS = 300
EVENTS_A_TURN = 7

MESSAGES = [{"role": "user", "content": "The jacket from order A1001 came with a broken zip. " * 4}] * 8
ORDER = {
    "id": "A1001",
    "lines": [{"sku": n, "name": "rain jacket, size M", "price": 129.0} for n in range(32)],
}


def get_order(order_id: str) -> dict:
    return ORDER


recorded_get_order = antumbra.tool(get_order)


def bare_turn() -> None:
    for _ in range(3):
        get_order("A1001")


def recorded_turn(recorder: antumbra.Recorder) -> None:
    with recorder.operation(MESSAGES, conversation_id="c1", authorization="Bearer abc123def456") as operation:
        for _ in range(2):
            with antumbra.model_call("model") as call:
                call.input_tokens = 900
        for _ in range(3):
            recorded_get_order("A1001")
        operation.output = "Your refund is on its way."


def time_turns(turn, *arguments) -> list[float]:
    """Microseconds an event, by the wall clock, so that waiting for the GIL counts too."""
    times = []
    for _ in range(TURNS):
        began = time.perf_counter()
        turn(*arguments)
        times.append((time.perf_counter() - began) * 1e6 / EVENTS_A_TURN)
        # An agent spends its time waiting for a model, and that is when the buffer empties.
        time.sleep(0.002)
    return times


def main() -> int:
    logging.getLogger("antumbra.recorder").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "redis-server",
            "--port",
            "0",
            "--unixsocket",
            f"{folder}/up",
            "--save",
            "",
            "--dir",
            folder,
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                return measure(folder)
            finally:
                server.terminate()


def measure(folder: str) -> int:
    recorders = {
        "Redis up": antumbra.Recorder(f"unix://{folder}/up"),
        "Redis down": antumbra.Recorder(f"unix://{folder}/down"),
        "Redis down, buffer full": antumbra.Recorder(f"unix://{folder}/down", max_buffer_bytes=10_000),
    }
    bare = statistics.median(time_turns(bare_turn))
    times = {name: [] for name in recorders}
    background = time.process_time() - time.thread_time()
    for _ in range(ROUNDS):
        for name, recorder in recorders.items():
            times[name] += [taken - bare for taken in time_turns(recorded_turn, recorder)]
            recorder.flush(30 if name == "Redis up" else 0)
    background = time.process_time() - time.thread_time() - background

    print(f"Messages of {len(json.dumps(MESSAGES)):,} bytes, results of {len(json.dumps(ORDER)):,} bytes")
    print(f"{'µs an event':<26}{'median':>8}{'mean':>8}{'p99':>8}{'to up':>8}{'sent':>8}{'dropped':>9}")
    medians = {name: statistics.median(values) for name, values in times.items()}
    for name, values in times.items():
        stats = recorders[name].stats
        print(
            f"{name:<26}{medians[name]:>8.1f}{statistics.mean(values):>8.1f}"
            f"{statistics.quantiles(values, n=100)[98]:>8.1f}{medians[name] / medians['Redis up']:>8.2f}"
            f"{stats.sent:>8}{stats.dropped:>9}"
        )
    sent = recorders["Redis up"].stats.sent
    print(f"Background thread: {background * 1e6 / sent:.0f} microseconds of CPU an event")
    for recorder in recorders.values():
        recorder.close(0)
    return int(max(medians.values()) >= BUDGET_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())
