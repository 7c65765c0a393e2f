"""structlog for a worker process: readable on a terminal, JSON elsewhere, and always redacted."""

import logging
import os
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from antumbra.redaction import Redactor


def configure_logging(level: str) -> None:
    redactor = Redactor(os.urandom(16))

    def redact(_logger: Any, _method: str, event: EventDict) -> EventDict:
        return {
            name: redactor.text(value) if isinstance(value, str) else value for name, value in event.items()
        }

    renderer: Processor = (
        structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    )
    steps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # As plain text, because a rich traceback would print local variables.
        structlog.processors.format_exc_info,
        redact,
    ]
    structlog.configure(
        processors=[*steps, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=steps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
