"""Headless Chromium for tests."""

import shutil
from contextlib import contextmanager

import pytest

QUIET_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 120_000  # a loaded machine must not fail a test


@contextmanager
def chromium_page(width=1280, height=900, **context_options):
    """A Playwright page in the Chromium on PATH. Skips the test if there is none."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs Chromium on PATH (apt install chromium)")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=QUIET_FLAGS)
        try:
            page = browser.new_page(viewport={"width": width, "height": height}, **context_options)
            page.set_default_timeout(PATIENCE_MS)
            yield page
        finally:
            browser.close()


def sign_in(page, password):
    """On the form that Prefect's UI shows to a stranger."""
    page.get_by_placeholder("admin:pass").fill(password)
    page.get_by_role("button", name="Login").click()
