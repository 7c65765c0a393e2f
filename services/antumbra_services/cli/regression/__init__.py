"""The commands of the regression loop."""

import typer


def register(app: typer.Typer) -> None:
    pass
