"""The in-memory Redis for machines that have no redis-server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def in_memory_redis() -> Iterator[str]:
    """Yields its URL."""
    from fakeredis import TcpFakeServer

    server = TcpFakeServer(("127.0.0.1", 0))
    server.RequestHandlerClass = _sending_whole_replies(server.RequestHandlerClass)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"redis://127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


def _sending_whole_replies(handler_class: Any) -> Any:
    """fakeredis writes to a non-blocking socket, and hangs up on a reply that does not fit its buffer."""

    class Handler(handler_class):  # type: ignore[misc]
        disable_nagle_algorithm = True

        def setup(self) -> None:
            super().setup()
            self.writer.write = lambda reply: _send(self.connection, reply)

        def handle(self) -> None:
            with suppress(ConnectionError):  # A client that stops while it waits for entries.
                super().handle()

    return Handler


def _send(connection: socket.socket, reply: bytes) -> None:
    connection.setblocking(True)
    try:
        connection.sendall(reply)
    finally:
        connection.setblocking(False)
