"""Headless Chromium, for the pages."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def browser_page(**options):
    """Fails if anything was logged as an error, which a breach of the content security policy is."""
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with playwright.sync_playwright() as driver:
        executable = shutil.which("chromium") or driver.chromium.executable_path
        if not Path(executable).exists():
            pytest.skip("Chromium is neither on PATH nor installed by Playwright")
        page, errors = driver.chromium.launch(executable_path=executable).new_page(**options), []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
        assert errors == []
