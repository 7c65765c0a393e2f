"""Which run an entry is about, read from any kind of message, even one that is not valid."""

import re
from collections.abc import Mapping

from msgspec import Struct

from antumbra.errors import InvalidInput
from antumbra.model import DEFAULT_PROJECT
from antumbra.values import Json, parse_json

_NAME = re.compile(rb'"(operationId|project)"\s*:\s*"([^"\\]{1,512})"')


class Subject(Struct, frozen=True):
    project: str
    trace_id: str
    simulation_execution_id: str | None = None


def subject_of(fields: Mapping[bytes, bytes]) -> Subject | None:
    """None for text that names no operation, and for scores and omissions, which are about many runs."""
    data = fields.get(b"spans") or fields.get(b"event", b"")
    try:
        value = parse_json(data)
    except InvalidInput:
        value = {name.decode(): text.decode(errors="replace") for name, text in _NAME.findall(data)[::-1]}
    match value:
        case {"operationId": str(trace_id)} | {"spans": [{"trace_id": str(trace_id)}, *_]}:
            return Subject(_project(value), trace_id)
        case {"simulation": {"source_trace_id": str(trace_id), "simulation_execution_id": str(name)}}:
            return Subject(_project(value["simulation"]), trace_id, name)
        case {"run": {"trace_id": str(trace_id)}}:
            return Subject(_project(value["run"]), trace_id)
    return None


def _project(record: dict[str, Json]) -> str:
    project = record.get("project")
    return project if isinstance(project, str) else DEFAULT_PROJECT
