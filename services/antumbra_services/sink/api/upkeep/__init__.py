"""The routes that keep an installation healthy."""

from typing import Any

ROUTES: list[Any] = []
