"""Flags that the commands of the regression loop share."""

from pathlib import Path
from typing import Annotated

import typer

from antumbra.config import sweeps
from antumbra.errors import InvalidInput
from antumbra.values import Json, parse_json

Scorers = Annotated[
    list[str] | None,
    typer.Option("--scorer", "--scorers", help="A scorer or judge criterion. Repeat it, or use commas."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A scorer's setting, like max_ms=8000.")
]
Rule = Annotated[
    sweeps.Rule,
    typer.Option(help="Fail on any fall of a mean, or only on one that is more than noise."),
]
MinCoverage = Annotated[float, typer.Option(min=0, max=1, help="Under this measured share, exit 3.")]
JUnit = Annotated[Path | None, typer.Option("--junit", help="Write the checks as JUnit XML.")]
Markdown = Annotated[Path | None, typer.Option(help="Write a summary for a pull request.")]


def scorer_ids(given: list[str] | None) -> list[str] | None:
    return [name for item in given for name in item.replace(",", " ").split()] if given else None


def settings_of(given: list[str] | None) -> dict[str, Json]:
    """Each is `key=value`, whose value stays text, or a JSON object."""
    settings: dict[str, Json] = {}
    for item in given or []:
        key, equals, value = item.partition("=")
        if item.lstrip().startswith("{"):
            settings |= parse_json(item)
        elif equals and key:
            settings[key.strip()] = value
        else:
            raise InvalidInput(f"a setting reads like max_ms=8000, not {item!r}")
    return settings
