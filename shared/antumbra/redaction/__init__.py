"""Takes credentials out of what is recorded, and leaves ordinary values alone."""

from antumbra.redaction.names import PLACEHOLDER, is_credential
from antumbra.redaction.redactor import Redactor, Removed
from antumbra.redaction.shapes import holds_secret

__all__ = ["PLACEHOLDER", "Redactor", "Removed", "holds_secret", "is_credential"]
