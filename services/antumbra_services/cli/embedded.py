"""A pipeline of its own, for a command that has no server."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from antumbra.config import Config


@contextmanager
def embedded_pipeline(config: Config, port: int = 0) -> Iterator[str]:
    """Every worker on real streams, with data that is thrown away. Yields the server's URL."""
    from antumbra_services.common.context import Settings
    from antumbra_services.common.logs import configure_logging
    from antumbra_services.host.hosting import in_background

    configure_logging("warning")
    with (
        TemporaryDirectory(prefix="antumbra-") as data,
        in_background(Settings(config=config, data=Path(data), port=port)) as context,
    ):
        yield context.url
