"""The web interface."""

from typing import Any

ROUTES: list[Any] = []
