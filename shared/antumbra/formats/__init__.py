"""Reads the files that people bring: recorded runs, tool schemas and sheets of cases."""

from antumbra.formats.items import Document, Events, Problem, Spans
from antumbra.formats.json_files import documents
from antumbra.formats.recordings import read_file
from antumbra.formats.sheet_rows import SheetRow
from antumbra.formats.sheets import read_sheet
from antumbra.formats.tool_schemas import read_tools

__all__ = [
    "Document",
    "Events",
    "Problem",
    "SheetRow",
    "Spans",
    "documents",
    "read_file",
    "read_sheet",
    "read_tools",
]
