"""Posts JSON to one address, for many attempts at once."""

import asyncio
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec import Struct

from antumbra.errors import InvalidInput
from antumbra.execution.endpoint import LARGEST_BODY
from antumbra.values import Json, is_too_deep, parse_json, too_deep

# Shorter than common servers keep a connection, so that none is reused just as it closes.
_LIMITS = httpx.Limits(keepalive_expiry=1.5)
# 800 starts a second, which is more than httpx can serve.
_TURNS, _TURN_SECONDS = 4, 0.005


class Response(Struct, frozen=True):
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Json:
        value = parse_json(self.body.removeprefix(b"\xef\xbb\xbf"))
        if is_too_deep(value):
            raise too_deep()
        return value

    def __str__(self) -> str:
        text = " ".join(self.body[:100_000].decode(errors="replace").split())
        return f"HTTP {self.status}: {text}" if text else f"HTTP {self.status}"


class Client:
    """One httpx client for each request in flight: a shared pool scans every connection on every event."""

    def __init__(self, url: str, api_key: str = "") -> None:
        self._url = url
        self._headers = {"content-type": "application/json"}
        if api_key:
            self._headers["authorization"] = f"Bearer {api_key.strip()}"
        self._tls = httpx.create_ssl_context()
        self._turns = asyncio.Semaphore(_TURNS)
        self._all: list[httpx.AsyncClient] = []
        self._idle: list[httpx.AsyncClient] = []

    async def take_turn(self) -> None:
        """Spreads a burst out. Requests that start together stay in step, each waiting for all the others."""
        async with self._turns:
            await asyncio.sleep(_TURN_SECONDS)

    async def post(self, value: object) -> Response:
        """Raises `ConnectionError` if no answer came, and `InvalidInput` for one that is too large."""
        try:
            client = self._idle.pop() if self._idle else self._new()
            try:
                return await self._post(client, msgspec.json.encode(value))
            finally:
                self._idle.append(client)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise ConnectionError(f"{type(error).__name__}: {error}".removesuffix(": ")) from None

    async def aclose(self) -> None:
        clients, self._all, self._idle = self._all, [], []
        await asyncio.gather(*(client.aclose() for client in clients))

    async def _post(self, client: httpx.AsyncClient, content: bytes) -> Response:
        client.cookies.clear()  # One attempt must not inherit another's session.
        async with client.stream("POST", self._url, content=content, headers=self._headers) as response:
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > LARGEST_BODY:
                    raise InvalidInput(f"larger than {LARGEST_BODY >> 20} MiB")
        return Response(response.status_code, response.headers, bytes(body))

    def _new(self) -> httpx.AsyncClient:
        local = urlsplit(self._url).hostname in ("localhost", "127.0.0.1", "::1")
        client = httpx.AsyncClient(verify=self._tls, timeout=None, limits=_LIMITS, trust_env=not local)
        self._all.append(client)
        return client
