"""The commands that keep an installation healthy."""

import typer


def register(app: typer.Typer) -> None:
    pass
