"""The commands that keep an installation healthy."""

import typer

from antumbra_services.cli.upkeep import data, dead_letters


def register(app: typer.Typer) -> None:
    app.add_typer(dead_letters.app, name="dead-letters", rich_help_panel="Operate")
    for command in (data.export, data.backup, data.restore, data.delete):
        app.command(rich_help_panel="Operate")(command)
