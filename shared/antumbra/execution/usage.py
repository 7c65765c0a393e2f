"""Reads the usage that a candidate or a provider reports. A figure that makes no sense is unmeasured."""

from antumbra.values import Json

_LARGEST = 10**12


def count(usage: Json, *names: str) -> int | None:
    figure = _figure(usage, *names)
    return int(figure) if figure is not None and figure.is_integer() else None


def reported_cost(usage: Json) -> float | None:
    return _figure(usage, "cost")


def _figure(usage: Json, *names: str) -> float | None:
    for name in names if isinstance(usage, dict) else ():
        if type(value := usage.get(name)) in (int, float) and 0 <= value < _LARGEST:
            return float(value)
    return None
