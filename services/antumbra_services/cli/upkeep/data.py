"""`antumbra export`, `backup`, `restore` and `delete`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from antumbra.errors import InvalidInput
from antumbra.model import DEFAULT_PROJECT
from antumbra.phrasing import count
from antumbra_services.cli.client import Client, segment
from antumbra_services.cli.options import AsJson, Project
from antumbra_services.cli.output import complain, print_json, say
from antumbra_services.cli.serve import DEFAULT_DATA, Data
from antumbra_services.cli.upkeep.downloading import STDOUT, Downloader, download


def export(
    what: Annotated[str, typer.Argument(help="A view such as `runs` or `scores`, or one SELECT.")] = "runs",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: named after the view. `-` is stdout.")
    ] = None,
    form: Annotated[
        Literal["parquet", "csv"] | None,
        typer.Option("--format", help="Default: by the ending of --output, else parquet."),
    ] = None,
    project: Project = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Write a view of one project, or a query across all, as Parquet or CSV."""
    view = what if what.isidentifier() else None
    ending = output.suffix.lower().removeprefix(".") if output else ""
    if form is None and ending not in ("", "parquet", "csv"):
        raise InvalidInput(f"cannot tell the format of {output}; pass --format parquet or --format csv")
    chosen = form or ending or "parquet"
    target = output or Path(f"{view or 'query'}.{chosen}")
    with Downloader(project) as client:
        size = download(
            client, "/v1/api/export", target, view=view, sql=None if view else what, format=chosen
        )
    _announce(target, size, as_json)


def backup(
    file: Annotated[Path | None, typer.Argument(help="Default: named after the time. `-` is stdout.")] = None,
    project: Project = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Save everything that a running server has stored, of all projects, in one DuckDB file."""
    target = file or Path(f"antumbra-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.duckdb")
    with Downloader(project) as client:
        size = download(client, "/v1/api/backup", target)
    _announce(target, size, as_json)


def restore(
    file: Annotated[Path, typer.Argument(help="What `antumbra backup` wrote.")],
    data: Data = DEFAULT_DATA,
    force: Annotated[bool, typer.Option("--force", help="Set the folder's database aside.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a backup and put it in a data folder. The sink must be stopped."""
    from antumbra_services.sink.app.upkeep import backups

    runs, aside = backups.restore(file, data, replace=force)
    if as_json:
        print_json({"data": str(data), "runs": runs, "replaced": aside and str(aside)})
        return
    say(f"Restored {count(runs, 'production run')} to {data}.")
    if aside:
        say(f"The database that was there is now in {aside}.")


def delete(
    operation_id: Annotated[str, typer.Argument(help="An operationId, or a trace id.")],
    project: Project = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Delete an operation everywhere, for good. Events with its id are dropped from then on."""
    with Client(project) as client:
        deleted = client.request("DELETE", f"/v1/api/traces/{segment(operation_id)}")
    if as_json:
        print_json(deleted)
        return
    kinds = ("run", "simulation", "score", "case", "dead letter")
    counts = ", ".join(count(deleted[f"{kind.replace(' ', '_')}s"], kind) for kind in kinds)
    say(f"Deleted {operation_id}: {counts}, {count(deleted['queued'], 'queued entry', 'queued entries')}.")
    for sweep_id in deleted["cancelled_sweeps"]:
        complain(f"sweep {sweep_id} was running on it, and is cancelled", "note")


def _announce(target: Path, size: int, as_json: bool) -> None:
    if target == STDOUT:
        return
    if as_json:
        print_json({"file": str(target), "bytes": size})
    else:
        say(f"Wrote {target} ({count(size, 'byte')}).")
