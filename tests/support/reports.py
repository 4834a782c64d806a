"""Reports in a real browser, and as data."""

import base64
import gzip
import json
import os
import re
import shutil
from contextlib import contextmanager
from html import unescape

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextmanager
def opened(browser, path, **options):
    """Fails on any console message, script error or request besides the file itself."""
    page = browser.new_page(
        **{"viewport": {"width": 1280, "height": 900}, "offline": True} | options
    )
    page.set_default_timeout(60_000)
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    try:
        page.goto(path.as_uri())
        yield page
    finally:
        page.close()
        assert not faults, faults
    outside = [url for url in requests if not url.startswith("data:")]
    assert outside == [path.as_uri()], outside


def words_of(path, section=None):
    """What the page, or one section of it, says without its script."""
    html = path.read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]
    if section:
        html = html.partition(f'<section id="{section}"')[2].partition("</section>")[0]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def texts_of(path):
    """What a click on each program shows, by its id."""
    bundles = re.findall(r'data-bundle="([^"]*)"', path.read_text(encoding="utf-8"))
    unpacked = (json.loads(gzip.decompress(base64.b64decode(bundle))) for bundle in bundles)
    return {name: texts for bundle in unpacked for name, texts in bundle.items()}
