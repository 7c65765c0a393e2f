"""Loads a team's own function as a scorer."""

import inspect
import pkgutil
import sys
from pathlib import Path

from antumbra.errors import InvalidInput
from antumbra.scorers.context import Scorer
from antumbra.scorers.time_limit import TimeLimited
from antumbra.values import Json, digest


def load_custom(name: str, target: str, folder: Path, seconds: float) -> Scorer:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    where = f"[scoring] custom.{name} = {target!r}"
    try:
        function = pkgutil.resolve_name(target)
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"{where} cannot be imported: {type(error).__name__}: {error}") from None
    if not _takes_a_context(function):
        raise InvalidInput(f"{where} must be a plain function (not async) of one argument, the context")
    description = (inspect.getdoc(function) or target).partition("\n")[0]
    return Scorer(name, description, TimeLimited(function, seconds), version=_version(function, target))


def _takes_a_context(function: Json) -> bool:
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        return False
    return not inspect.iscoroutinefunction(function)


def _version(function: Json, target: str) -> str:
    """An edited function gets a new version, so that its scores are not mixed with the old ones."""
    if declared := getattr(function, "version", None):
        return str(declared)
    try:
        return digest(inspect.getsource(function))[:8]
    except (OSError, TypeError):
        return digest(target)[:8]
