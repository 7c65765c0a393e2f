"""What a worker is given, and what it gives back to the process that hosts it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, get_args

from antumbra.config import Config
from antumbra.model import Mode
from antumbra.redaction import Redactor
from antumbra.streams import messages, names
from antumbra.streams.allowance import Allowance
from antumbra.streams.bus import Bus
from antumbra.streams.consumer import Consumer
from antumbra_services.common.keyring import Keyring
from antumbra_services.common.tally import Tally

M = TypeVar("M", bound=messages.Message)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `antumbra up` and `antumbra worker`."""

    config: Config
    data: Path
    host: str = "127.0.0.1"
    port: int = 0
    redis_url: str | None = field(default=None, repr=False)
    request_timeout_seconds: float = 30.0
    quota_per_minute: int | None = None
    # The address at which others, HTTP candidates among them, reach this process.
    public_url: str | None = None


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    bus: Bus
    redaction_key: bytes
    url: str
    tally: Tally = field(default_factory=Tally)

    @property
    def config(self) -> Config:
        return self.settings.config

    @property
    def streams(self) -> list[str]:
        """Every stream that a group reads, with the queues of the configured candidates."""
        queues = [names.jobs(mode, name) for name in self.config.candidates for mode in get_args(Mode)]
        return [*names.GROUPS, *queues]

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.redaction_key)

    @cached_property
    def keyring(self) -> Keyring:
        return Keyring(self.config.keys)

    @cached_property
    def quota(self) -> Allowance | None:
        """The records that each project may write in a minute."""
        limit = self.settings.quota_per_minute
        return Allowance(self.bus, "quota", limit) if limit else None

    def consumer(
        self,
        stream: str,
        group: str,
        kind: type[M],
        handle: Callable[[list[M]], Awaitable[None]],
        *,
        batch_size: int = 200,
        concurrency: int | None = None,
        abandon: Callable[[M, str], Awaitable[None]] | None = None,
    ) -> Consumer[M]:
        async def counted(batch: list[M]) -> None:
            await handle(batch)
            self.tally.handled(stream, group, batch)

        return Consumer(
            self.bus,
            self.redactor,
            stream,
            group,
            lambda entry: messages.decode(kind, entry.event),
            counted,
            batch_size=batch_size,
            concurrency=concurrency,
            abandon=abandon,
        )


@dataclass(frozen=True, kw_only=True)
class Service:
    """A running worker's side of the HTTP port."""

    routes: Sequence[Any] = ()
    # Objects that route handlers ask for by name.
    dependencies: Mapping[str, object] = field(default_factory=dict)
    # Plain ASGI apps by path prefix.
    mounts: Mapping[str, Any] = field(default_factory=dict)
    # Raises if the worker cannot do its job now.
    check_ready: Callable[[], Awaitable[object]] | None = None
