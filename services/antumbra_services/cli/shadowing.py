"""`antumbra pause` and `antumbra resume`."""

from antumbra.model import DEFAULT_PROJECT
from antumbra_services.cli.client import Client, segment
from antumbra_services.cli.options import AsJson, CandidateName, Project
from antumbra_services.cli.output import print_json, say


def pause(name: CandidateName, project: Project = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Stop shadowing live traffic with a candidate. What it skips is counted."""
    _switch(name, "pause", f"{name} is paused. Replays and sweeps still run.", project, as_json)


def resume(name: CandidateName, project: Project = DEFAULT_PROJECT, as_json: AsJson = False) -> None:
    """Shadow live traffic with a paused candidate again."""
    _switch(name, "resume", f"{name} is shadowing again.", project, as_json)


def _switch(name: str, action: str, sentence: str, project: str, as_json: bool) -> None:
    with Client(project) as client:
        state = client.post(f"/v1/api/candidates/{segment(name)}/{action}")
    if as_json:
        print_json(state)
    else:
        say(sentence)
