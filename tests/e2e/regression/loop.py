"""What the tests of the regression loop share."""

from pathlib import Path
from uuid import uuid4

from tests.support.events import operation
from tests.support.waiting import wait_until

CONFIG = """
[tools]
read = ["get_*"]
[candidates]
buggy = { python = "refunds:buggy" }
fixed = { python = "refunds:fixed" }
crashing = { python = "refunds:crashing" }
curious = { python = "refunds:curious" }
flaky = { python = "refunds:flaky" }
held = { python = "refunds:held", concurrency = 2 }
"""
RIGHT_REFUND = [{"name": "refund", "arguments": {"id": "A1", "amount": 80}}]


def with_candidates(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "refunds.py").write_text(Path(__file__).with_name("refunds.py").read_text())
    return folder


def refund(operation_id, paid=100, **more):
    """With `paid` under 100, production's refund is the failure."""
    return operation(
        operation_id,
        ("get_order", {"id": "A1"}, {"id": "A1", "price": 100, "paid": paid}),
        ("refund", {"id": "A1", "amount": 100}, {"status": "ok"}),
        asked="Refund A1",
        answer="Refunded 100.",
        **more,
    )


def rows(comparison):
    return {row["scorer_id"]: row for row in comparison["scorers"]}


class Project:
    """One project of a server. Paths are under /v1/api."""

    def __init__(self, server, name=None):
        self.server = server
        self.name = name or uuid4().hex

    def request(self, method, path, body=None, **params):
        return self.server.http.request(
            method, f"/v1/api{path}", json=body, params={"project": self.name, **params}
        )

    def get(self, path, **params):
        return self.server.get(f"/v1/api{path}", project=self.name, **params)

    def post(self, path, body=None):
        return self.server.post(f"/v1/api{path}", body, project=self.name)

    def refused(self, path, body, status=400):
        response = self.request("POST", path, body)
        assert response.status_code == status, response.text
        return response.json()["error"]

    def cli(self, *arguments):
        return self.server.cli(*arguments, "--project", self.name)

    def send(self, *operations):
        self.server.send([event for events in operations for event in events], project=self.name)

    def dataset(self, *cases, name="cases"):
        path = f"/datasets/{self.post('/datasets', {'name': name})['id']}"
        if cases:
            self.post(f"{path}/items", list(cases))
        return path

    def cases(self, name="cases"):
        return self.get(f"/datasets/{name}/items", limit=1000)["items"]

    def start(self, candidate, **request):
        source = {} if "last" in request else {"dataset": "cases"}
        return self.post("/sweeps", {"candidate": candidate, **source, **request})

    def ended(self, sweep):
        path = f"/sweeps/{sweep['id']}"
        return wait_until(lambda: (now := self.get(path))["status"] != "running" and now, 120)

    def sweep(self, candidate, **request):
        return self.ended(self.start(candidate, **request))
