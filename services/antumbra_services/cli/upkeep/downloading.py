"""Saves a file that the server streams."""

import sys
import tempfile
from pathlib import Path
from typing import IO

import httpx

from antumbra.errors import AntumbraError, InvalidInput
from antumbra.values import Json
from antumbra_services.cli.client import Client

STDOUT = Path("-")


class Downloader(Client):
    """Files are too large to be read as one answer, and may take long to make."""

    def receive(self, path: str, params: dict[str, Json], file: IO[bytes]) -> int:
        self.get("/healthz")  # Says how to mend it, if no server is there.
        query = self._query(params)
        try:
            with self._http.stream("GET", self.url + path, params=query, timeout=None) as response:
                if not response.is_success:
                    response.read()
                    self._read(response)
                return sum(map(file.write, response.iter_bytes()))
        except httpx.TransportError as error:
            raise AntumbraError(f"the download was cut off: {error}") from None


def download(client: Downloader, path: str, target: Path, **params: Json) -> int:
    """Returns the size. A download that fails leaves an earlier file of that name as it was."""
    if target == STDOUT:
        return client.receive(path, params, sys.stdout.buffer)
    if target.is_dir() or not target.parent.is_dir():
        raise InvalidInput(f"cannot write {target}: name a file in a folder that exists")
    if target.exists() and not target.is_file():  # A pipe or a device is written to, and never replaced.
        with target.open("wb") as device:
            return client.receive(path, params, device)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".antumbra-") as folder:
        partial = Path(folder, target.name)
        partial.touch(0o600)
        with partial.open("wb") as file:
            size = client.receive(path, params, file)
        partial.replace(target)
    return size
