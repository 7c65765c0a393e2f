"""The commands of the regression loop."""

import typer

from antumbra_services.cli.regression import dataset, gate, score, sweep

_PANEL = "Guard against regressions"


def register(app: typer.Typer) -> None:
    app.add_typer(dataset.app, name="dataset", rich_help_panel=_PANEL)
    app.command(rich_help_panel=_PANEL)(score.score)
    app.command(rich_help_panel=_PANEL)(sweep.sweep)
    app.command(rich_help_panel=_PANEL)(gate.gate)
