"""What every function of the application layer works with."""

from dataclasses import dataclass

from antumbra.config import Config
from antumbra.scorers import Scorers
from antumbra.streams.bus import Bus
from antumbra_services.common.context import Context
from antumbra_services.sink.store.database import Database


@dataclass(frozen=True)
class Sink:
    context: Context
    db: Database
    scorers: Scorers

    @property
    def config(self) -> Config:
        return self.context.config

    @property
    def bus(self) -> Bus:
        return self.context.bus
