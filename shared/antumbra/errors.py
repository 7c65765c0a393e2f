"""The errors that Antumbra raises on purpose. Each message is fit to show to a person."""


class AntumbraError(Exception):
    """Base of every error below."""


class InvalidInput(AntumbraError):
    """An event, file, request or configuration that cannot be used as it is."""


class NotFound(AntumbraError):
    """A name or id that refers to nothing."""


class Conflict(AntumbraError):
    """A request that is well formed, but clashes with what is stored."""


class Backpressure(AntumbraError):
    """Work that is refused for now, and may be sent again."""

    def __init__(self, message: str, retry_after_seconds: float) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class ToolError(AntumbraError):
    """A tool call failed, as it did in production."""


class ToolMiss(ToolError):
    """The recording holds no answer to this read."""
