import os
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import httpx
import pytest
from playwright.async_api import async_playwright, expect

PHONE = {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True, "device_scale_factor": 2}
DESK = {"viewport": {"width": 1280, "height": 900}}


@pytest.fixture(scope="module")
async def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need Chromium on the PATH"
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


async def _page(browser, device):
    """Fails the test on a script's error, a dialog, anything that the page's policy blocks, or an outside request."""
    page, faults = await (await browser.new_context(**device)).new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1") or faults.append(request.url))
    return page, faults


@pytest.fixture
async def phone(browser):
    page, faults = await _page(browser, PHONE)
    yield page
    await page.context.close()
    assert faults == []


@pytest.fixture
async def desk(browser):
    page, faults = await _page(browser, DESK)
    yield page
    await page.context.close()
    assert faults == []


@pytest.fixture
def shot(tmp_path):
    """Keeps a screenshot in SCREENSHOTS, and checks that the page fits the screen's width."""

    async def take(page, name):
        assert await page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        await page.screenshot(path=Path(os.environ.get("SCREENSHOTS", tmp_path), f"{name}.png"), full_page=True)

    return take


@pytest.fixture
async def console(stack):
    """Makes a client that is signed in with a role, or not at all."""
    async with AsyncExitStack() as opened:

        async def client(role=None):
            http = await opened.enter_async_context(httpx.AsyncClient(base_url=stack.url("console"), timeout=30))
            if role:
                await http.get(stack.sign_in_link(role), follow_redirects=True)
            return http

        yield client


@pytest.fixture
async def http():
    async with httpx.AsyncClient(timeout=30) as http:
        yield http
