"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_PORT = 8470

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Project = Annotated[str, typer.Option(envvar="ANTUMBRA_PROJECT", help="The project to work in.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", envvar="ANTUMBRA_CONFIG", help="Default: antumbra.toml, if there is one."),
]
CandidateName = Annotated[str, typer.Argument(help="A candidate's name in the configuration.")]
