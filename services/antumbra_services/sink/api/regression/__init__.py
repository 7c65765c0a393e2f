"""The routes of the regression loop."""

from typing import Any

ROUTES: list[Any] = []
