"""Finds each case's counterpart, and which cases are not independent of each other."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from antumbra.statistics.observations import Case


class Pairing(Struct, frozen=True):
    pairs: list[tuple[Case, Case]]
    baseline_only: list[Case]
    candidate_only: list[Case]


class Cluster(Struct, frozen=True):
    size: int
    total: float


def pair(baseline: list[Case], candidate: list[Case]) -> Pairing:
    """One to one: by case id, what is left by operation, and what is left then by equal input."""
    pairs: list[tuple[Case, Case]] = []
    for key in map(attrgetter, ("case_id", "operation_id", "input_digest")):
        waiting: defaultdict[str, deque[Case]] = defaultdict(deque)
        for case in baseline:
            if key(case):
                waiting[key(case)].append(case)
        found = {case: waiting[key(case)].popleft() for case in candidate if waiting.get(key(case))}
        pairs += [(before, after) for after, before in found.items()]
        taken = set(found.values())
        baseline = [case for case in baseline if case not in taken]
        candidate = [case for case in candidate if case not in found]
    return Pairing(pairs, baseline, candidate)


def clusters(items: Iterable[tuple[set[str], float]]) -> list[Cluster]:
    """Adds up values that share a conversation, directly or through others."""
    parents: dict[str, str] = {}

    def root(name: str) -> str:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parents[name]
        return name

    alone, linked = [], []
    for conversations, value in items:
        if not conversations:
            alone.append(Cluster(1, value))
            continue
        first, *others = conversations
        for other in others:
            parents[root(other)] = root(first)
        linked.append((first, value))
    groups: defaultdict[str, list[float]] = defaultdict(list)
    for conversation, value in linked:
        groups[root(conversation)].append(value)
    return alone + [Cluster(len(values), math.fsum(values)) for values in groups.values()]
