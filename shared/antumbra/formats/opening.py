"""Opens a file, packed or not, and names the cause when that fails."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from antumbra.errors import InvalidInput

_GZIP = b"\x1f\x8b"
_WORKBOOKS_AND_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[io.BufferedReader | gzip.GzipFile, Callable[[], int]]]:
    """The file's content, and a function that tells how many of its bytes on disk have been read."""
    try:
        with path.open("rb") as file:
            start = file.peek(4)
            if start.startswith(_WORKBOOKS_AND_ARCHIVES):
                raise InvalidInput(f"{path} is a workbook or zip archive: unpack it, or save it as CSV")
            content = gzip.GzipFile(fileobj=file) if start.startswith(_GZIP) else file
            yield content, file.tell if file.seekable() else lambda: 0
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InvalidInput(f"{path}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
