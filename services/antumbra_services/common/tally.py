"""What a process counts for its metrics. Plain numbers, so that counting costs next to nothing."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from antumbra.streams.messages import CandidateRun, Unshadowed

ByLabels: TypeAlias = defaultdict[tuple[str, ...], float]


class Tally:
    def __init__(self) -> None:
        self.messages: ByLabels = defaultdict(float)
        self.outcomes: ByLabels = defaultdict(float)
        self.spend: ByLabels = defaultdict(float)
        self.omissions: ByLabels = defaultdict(float)

    def handled(self, stream: str, group: str, messages: Sequence[object]) -> None:
        self.messages[stream, group] += len(messages)
        # Several groups read the results, and a sum over all workers must count each once.
        if group != "sink":
            return
        for message in messages:
            if isinstance(message, CandidateRun):
                simulation = message.simulation
                self.outcomes[simulation.candidate, simulation.mode, str(simulation.outcome)] += 1
                if message.run is not None and message.run.cost is not None:
                    self.spend[simulation.candidate, simulation.mode] += message.run.cost
            elif isinstance(message, Unshadowed):
                for omission in message.omissions:
                    self.omissions[omission.candidate, omission.reason] += 1
