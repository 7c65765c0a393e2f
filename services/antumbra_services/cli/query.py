"""`antumbra query`."""

from typing import Annotated

import typer

from antumbra.model import DEFAULT_PROJECT
from antumbra.phrasing import count
from antumbra.values import Json
from antumbra_services.cli.client import Client
from antumbra_services.cli.options import AsJson, Project
from antumbra_services.cli.output import Piece, complain, one_line, print_json, print_table, say


def query(
    sql: Annotated[str, typer.Argument(help="One SELECT. `SHOW TABLES` lists the views.")],
    limit: Annotated[int, typer.Option(help="The most rows to fetch, up to 100,000.")] = 10_000,
    project: Project = DEFAULT_PROJECT,
    as_json: AsJson = False,
) -> None:
    """Run SQL on the stored runs, simulations and scores. Every view has a `project` column."""
    with Client(project) as client:
        result = client.post("/v1/api/query", {"sql": sql, "limit": limit})
    columns, rows = result["columns"], result["rows"]
    if as_json:
        print_json([dict(zip(_distinct(columns), row, strict=True)) for row in rows])
    else:
        numeric = [
            name for i, name in enumerate(columns) if any(type(row[i]) in (int, float) for row in rows)
        ]
        print_table(columns, ([_cell(value) for value in row] for row in rows), right=numeric, indent=0)
        say((count(len(rows), "row"), "dim"))
    if result["truncated"]:
        complain(f"only the first {limit:,} rows are shown; raise --limit", "note")


def _cell(value: Json) -> Piece:
    return ("NULL", "dim") if value is None else one_line(value)


def _distinct(columns: list[str]) -> list[str]:
    return [
        f"{name}_{columns[:i].count(name)}" if name in columns[:i] else name for i, name in enumerate(columns)
    ]
