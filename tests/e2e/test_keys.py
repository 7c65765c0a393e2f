import json

import httpx
import pytest

from tests.support.events import operation
from tests.support.server import Server, antumbra

KEYS = {
    "ingest": 'scopes = ["ingest"]',
    "read": 'scopes = ["read"]',
    "write": 'scopes = ["write"]',
    "admin": 'scopes = ["admin"]',
    "importer": 'scopes = ["ingest", "read"]\nproject = "imported"',
    "shop": 'scopes = ["admin"]\nproject = "shop"',
}
BROWSER = {"Accept": "text/html"}


def secret(name):
    return f"the-secret-of-the-{name}-key"


def bearer(name):
    return {"Authorization": f"Bearer {secret(name)}"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = "".join(f'[keys.{name}]\nkey = "{secret(name)}"\n{rest}\n' for name, rest in KEYS.items())
    config += '[candidates.v2]\npython = "agent:run"\n'
    with Server(tmp_path_factory.mktemp("keys"), config, "--log-level", "debug") as server:
        server.http.headers.update(bearer("admin"))
        server.send(operation("of-the-bank"), project="bank")
        server.send(operation("of-the-shop"), project="shop")
        yield server
        assert "the-secret-of" not in server.log


@pytest.fixture
def http(server):
    with httpx.Client(base_url=server.url) as client:
        yield client


@pytest.mark.parametrize(
    ("method", "path", "body", "allowed"),
    [
        ("POST", "/v1/events", [], {"ingest", "admin", "importer", "shop"}),
        ("POST", "/v1/traces", {"resourceSpans": []}, {"ingest", "admin", "importer", "shop"}),
        ("GET", "/v1/api/traces", None, {"read", "admin", "importer", "shop"}),
        ("POST", "/v1/api/replays", {}, {"write", "admin", "shop"}),
        ("POST", "/v1/api/candidates/v2/resume", None, {"write", "admin"}),
        ("POST", "/v1/api/query", {"sql": "SELECT 1"}, {"admin"}),
        ("POST", "/v1//api/query/", {"sql": "SELECT 1"}, {"admin"}),
        ("POST", "/v1/api/%71uery", {"sql": "SELECT 1"}, {"admin"}),
        ("DELETE", "/v1/api/traces/none", None, {"admin", "shop"}),
        ("GET", "/metrics", None, {"read", "admin"}),
    ],
)
def test_a_route_opens_to_its_scope_alone(http, method, path, body, allowed):
    statuses = {
        name: http.request(method, path, json=body, headers=bearer(name)).status_code for name in KEYS
    }
    assert {name for name, status in statuses.items() if status != 403} == allowed
    assert 401 not in statuses.values()
    assert http.request(method, path, json=body, headers=bearer("unknown")).status_code == 401


def test_every_documented_route_but_the_probes_needs_a_key(server, http):
    answers = {
        (method, path): http.request(method, path.replace("{", "").replace("}", "")).status_code
        for path, methods in server.get("/openapi.json")["paths"].items()
        for method in methods
    }
    assert {path for (_, path), status in answers.items() if status != 401} == {"/healthz", "/readyz"}


def test_the_gateway_answers_to_its_own_tokens_and_not_to_keys(http):
    refusal = http.post("/v1/gateway/replay/call", json={"name": "x"}, headers=bearer("admin"))
    assert refusal.status_code == 401
    assert "gateway token" in refusal.json()["error"]


def test_a_bound_key_reads_its_project_alone(http):
    http.headers.update(bearer("shop"))
    assert [run["trace_id"] for run in http.get("/v1/api/traces").json()["items"]] == ["of-the-shop"]
    assert http.get("/v1/api/traces?project=shop&text=Hello").json()["total"] == 1
    assert http.get("/v1/api/traces/of-the-bank").status_code == 404
    for query in ("project=bank", "project=default", "project=shop&project=bank", "%70roject=bank"):
        assert http.get(f"/v1/api/traces?{query}").status_code == 403


def test_a_bound_key_learns_no_other_projects_name(server, http):
    assert "bank" in server.get("/v1/api/status")["projects"]
    assert http.get("/v1/api/status", headers=bearer("shop")).json()["projects"] == ["shop"]


def test_another_projects_ids_open_nothing_to_a_bound_key(server, http):
    dataset = server.post("/v1/api/datasets", {"name": "ledger"}, project="bank")["id"]
    server.post(f"/v1/api/datasets/{dataset}/capture", {"trace_ids": ["of-the-bank"]}, project="bank")
    (case,) = server.get(f"/v1/api/datasets/{dataset}/items", project="bank")["items"]
    experiment = server.post("/v1/api/experiments", {"name": "audit"}, project="bank")["id"]
    http.headers.update(bearer("shop"))
    for method, path, body in [
        ("GET", f"datasets/{dataset}/items", None),
        ("DELETE", f"datasets/{dataset}/items/{case['id']}", None),
        ("GET", f"experiments/{experiment}", None),
        ("POST", "scores", [{"scorer_id": "mine", "value": 1, "experiment_id": experiment, "case_id": "c"}]),
        ("POST", "sweeps", {"candidate": "v2", "dataset": dataset}),
        ("POST", "replays", {"candidate": "v2", "operation_id": "of-the-bank"}),
    ]:
        assert http.request(method, f"/v1/api/{path}", json=body).status_code == 404, path
    http.delete("/v1/api/traces/of-the-bank")
    assert server.get("/v1/api/traces/of-the-bank", project="bank")["complete"]
    for page in ("/", "/runs"):
        shown = http.get(page)
        assert (shown.status_code, "bank" in shown.text) == (200, False)


def test_a_bound_key_cannot_write_through_an_events_own_project(server, http):
    events = [event | {"project": "bank"} for event in operation("misdirected")]
    receipt = http.post("/v1/events", json=events, headers=bearer("shop")).json()
    assert (receipt["accepted"], len(receipt["rejected"])) == (0, 2)
    server.settle()
    assert server.get("/v1/api/traces", project="bank")["total"] == 1


def test_an_import_needs_ingest_and_read_and_lands_in_the_keys_project(server):
    (server.folder / "runs.jsonl").write_text("\n".join(map(json.dumps, operation("from-a-file"))))
    refused = server.cli("import", "runs.jsonl")
    assert (refused.returncode, "ANTUMBRA_API_KEY" in refused.stderr) == (2, True)
    done = server.cli("import", "runs.jsonl", "--json", env={"ANTUMBRA_API_KEY": secret("importer")})
    assert json.loads(done.stdout)["operations"] == 1, done.stderr
    assert server.get("/v1/api/traces/from-a-file", project="imported")["complete"]


def test_a_browser_signs_in_returns_to_its_page_and_signs_out(http):
    form = http.get("/runs?text=a%20b", headers=BROWSER, follow_redirects=True)
    assert 'name="next" value="/runs?text=a%20b"' in form.text
    done = http.post("/login", data={"key": secret("read"), "next": "/runs?text=a%20b"})
    assert done.headers["location"] == "/runs?text=a%20b"
    cookie = done.headers["set-cookie"].lower()
    assert ("httponly" in cookie, "samesite=lax" in cookie, secret("read") in cookie) == (True, True, False)
    assert http.get("/v1/api/traces").status_code == 200
    assert http.post("/v1/api/replays", json={}).status_code == 403
    http.post("/logout")
    assert http.get("/v1/api/traces").status_code == 401


@pytest.mark.parametrize(("key", "status"), [("", 401), ("clé", 401), (secret("ingest"), 403)])
def test_only_a_key_that_may_read_signs_in(http, key, status):
    refusal = http.post("/login", data={"key": key, "next": '/"><b>'})
    assert (refusal.status_code, "set-cookie" in refusal.headers) == (status, False)
    assert "<b>" not in refusal.text


@pytest.mark.parametrize("back", ["https://other.example", "//other.example", "/\\other.example", "/\t/x"])
def test_signing_in_never_leads_to_another_site(http, back):
    assert http.post("/login", data={"key": secret("read"), "next": back}).headers["location"] == "/"


def test_another_site_cannot_use_the_session(server, http):
    http.post("/login", data={"key": secret("admin")})
    for origin, status in [(server.url, 200), ("http://127.0.0.1:1", 403), ("null", 403)]:
        answer = http.post("/v1/api/query", json={"sql": "SELECT 1"}, headers={"Origin": origin})
        assert answer.status_code == status


def test_without_keys_only_loopback_is_served(tmp_path):
    refused = antumbra("up", "--host", "0.0.0.0", "--port", 0, cwd=tmp_path)
    assert (refused.returncode, "[keys.NAME]" in refused.stderr) == (2, True)
    with Server(tmp_path) as server:
        for headers, status in [
            ({"Host": "localhost:1"}, 200),
            ({"Host": "[::1]:8470"}, 200),
            ({"Host": "localhost.other.example"}, 403),
            ({"Host": "["}, 403),
            ({"Origin": server.url}, 200),
            ({"Origin": "null", "Sec-Fetch-Site": "same-origin"}, 200),
            ({"Origin": "http://other.example"}, 403),
            ({"Origin": "null"}, 403),
        ]:
            assert server.http.get("/v1/api/status", headers=headers).status_code == status, headers
