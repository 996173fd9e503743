"""Headless Chromium, and servers on this machine for it to visit. Set SCAE_SCREENSHOTS to a folder to keep pictures."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=120_000)  # a first parse compiles the kernels


@contextmanager
def opened():
    """A page at laptop width. It fails the test if it asks for anything that is not on this machine."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("SCAE_NEEDS_BROWSER") else pytest.skip)("Chromium is not installed.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, outside = browser.new_page(viewport={"width": 1280, "height": 800}), []
        page.set_default_timeout(120_000)
        page.route(
            lambda url: not url.startswith(("http://127.0.0.1:", "file:", "data:", "blob:")),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        yield page
        assert not outside


def at_both_widths(page, name, selector="html"):
    """Check that an element needs no sideways scrolling, on a phone or on a laptop."""
    for label, width in (("phone", 390), ("laptop", 1280)):
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_timeout(500)
        if folder := os.environ.get("SCAE_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{label}.png"))
        assert page.locator(selector).first.evaluate("each => each.scrollWidth <= each.clientWidth + 1"), label


@contextmanager
def serving(*command, **options):
    """Run a server, in whose command {port} stands for a free port, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([str(each).replace("{port}", str(port)) for each in command], **options) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
            try:
                server.wait(20)
            except subprocess.TimeoutExpired:
                server.kill()
