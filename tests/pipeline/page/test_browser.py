import shutil

import pytest
from playwright.sync_api import sync_playwright

from cckd.pipeline import write_report
from tests.pipeline.page.reading import CLASSES, MISLABELLED, write_board

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run"]
FLAGS += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_the_page_opens_offline_wide_and_narrow_with_names_as_text(run, tmp_path):
    page = write_report(run, write_board(run, tmp_path / "board.json"))
    alone = shutil.copy(page, tmp_path / "sent.html")
    requests, complaints = [], []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS).new_page(offline=True)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(alone.as_uri())
        for width in (1280, 360):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            sizes = tab.evaluate("[...document.images].map(each => Math.min(each.naturalWidth, each.width))")
            assert len(sizes) > 30
            assert min(sizes) >= 60
        assert tab.locator("h2").first.inner_text().startswith("Ship bundle/")
        assert tab.locator(".legend bdi").all_inner_texts() == CLASSES
        assert MISLABELLED in tab.locator("#mistakes").inner_text()
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not complaints
