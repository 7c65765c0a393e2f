"""The one middleware that every request passes before it is routed."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from litestar.connection import ASGIConnection
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Receive, Send
from litestar.utils import normalize_path

from antumbra_services.common.access import Need, bound_project, need_of
from antumbra_services.common.keyring import SESSION_COOKIE, Keyring
from antumbra_services.common.origins import is_own_host, is_own_origin

_NO_KEY = "an API key is needed: send `Authorization: Bearer KEY`, or set ANTUMBRA_API_KEY"


class _Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Guard:
    """Leaves the key's name in `scope["state"]["key"]`, and its project in `scope["state"]["project"]`."""

    def __init__(self, app: ASGIApp, keyring: Keyring, url: str) -> None:
        self._app = app
        self._keyring = keyring
        self._url = url

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        try:
            name = self._admit(scope, headers)
        except _Refused as refusal:
            await _answer(scope, headers, refusal)(scope, receive, send)
            return
        project = None if name is None else self._keyring.keys[name].project
        scope["state"] = {**scope.get("state", {}), "key": name, "project": project}
        token = bound_project.set(project)
        try:
            await self._app(scope, receive, send)
        finally:
            bound_project.reset(token)

    def _admit(self, scope: Any, headers: Mapping[str, str]) -> str | None:
        if not self._keyring.keys:
            if not is_own_host(headers.get("host", "localhost"), self._url):
                raise _Refused(403, "without API keys, `Host` must be a loopback address or --public-url's")
            self._check_origin(headers)
            return None
        need = need_of(scope["method"], normalize_path(scope["path"]))
        if need is None:
            if scope["method"] == "POST":
                self._check_origin(headers)
            return None
        name = self._identify(scope, headers)
        self._authorise(name, need, scope)
        return name

    def _identify(self, scope: Any, headers: Mapping[str, str]) -> str:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if (name := self._keyring.name_of(secret)) is None:
                raise _Refused(401, "the API key is not one that this server knows")
            return name
        session = ASGIConnection(scope).cookies.get(SESSION_COOKIE, "")
        if (name := self._keyring.name_in_session(session, time.time())) is None:
            raise _Refused(401, _NO_KEY)
        # SameSite does not tell one port or subdomain from another.
        self._check_origin(headers)
        return name

    def _check_origin(self, headers: Mapping[str, str]) -> None:
        if not is_own_origin(headers, self._url):
            raise _Refused(403, "the request's `Origin` is another site")

    def _authorise(self, name: str, need: Need, scope: Any) -> None:
        key = self._keyring.keys[name]
        if not key.allows(need.scope):
            raise _Refused(403, f"this needs the scope `{need.scope}`, which the key {name!r} lacks")
        if key.project is None:
            return
        bound = f"the key {name!r} is bound to the project {key.project!r}"
        if need.all_projects:
            raise _Refused(403, f"this reaches every project, and {bound}")
        query = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
        if any(value != key.project for field, value in query if field == "project"):
            raise _Refused(403, bound)
        # Written anew, so that the router cannot read anything but what was checked.
        others = [(field, value) for field, value in query if field != "project"]
        scope["query_string"] = urlencode([*others, ("project", key.project)]).encode()


def _answer(scope: Any, headers: Mapping[str, str], refusal: _Refused) -> ASGIResponse:
    wants_page = "text/html" in headers.get("accept", "") and not scope["path"].startswith("/v1/")
    if refusal.status == 401 and wants_page:
        query = scope["query_string"].decode("latin-1")
        page = scope["raw_path"].decode("latin-1") + (f"?{query}" if query else "")
        back = page if scope["method"] == "GET" else "/"
        return ASGIResponse(status_code=303, headers={"Location": f"/login?next={quote(back, safe='')}"})
    return ASGIResponse(
        body=msgspec.json.encode({"error": str(refusal)}),
        status_code=refusal.status,
        media_type="application/json",
        headers={"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {},
    )
