"""One review in each browser, and in each way that report.html is opened."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from benchmarks.browsers import BROWSER_NAMES, ChromiumTab, open_firefox_tab
from s3_jax.report.notebook import Report
from s3_jax.report.page import write_report
from s3_jax.report.report_data import DuplicateSet, QualityIssue
from tests.support.browser import parse_table, require_browser
from tests.support.report_data import NoiseThumbnailReader, create_expected_table, create_pets_data

THUMBNAIL_WIDTH, ORIGINAL_WIDTH = 8, 300
IMAGE_WIDTH = "document.querySelector('#close-look-image img').naturalWidth"


@pytest.fixture(scope="module", params=BROWSER_NAMES)
def browser_tab(request):
    require_browser(request.param)
    if request.param == "firefox":
        with open_firefox_tab() as tab:
            yield tab
    else:
        page = request.getfixturevalue("tab").context.browser.new_page()
        yield ChromiumTab(page)
        page.close()


@pytest.fixture
def data(tmp_path):
    """Writes the originals, runs/report.html, and two notebooks that display it."""
    (tmp_path / "my pets").mkdir()
    (tmp_path / "runs").mkdir()
    for index in range(14):
        Image.new("RGB", (ORIGINAL_WIDTH, 200)).save(tmp_path / f"my pets/{index}.png")
    data = replace(
        create_pets_data(root=str(tmp_path / "my pets")),
        title=str(tmp_path),  # no stored state is shared between tests
        duplicate_sets=[DuplicateSet(np.array([9, 6]), is_exact=True)],
        quality_issues=[QualityIssue(8, "dark", 0.9)],
    )
    write_report(tmp_path / "runs/report.html", data, NoiseThumbnailReader(THUMBNAIL_WIDTH))
    frame = Report(tmp_path / "runs/report.html")._repr_html_()
    sandboxed = frame.replace("<iframe", '<iframe sandbox="allow-scripts allow-downloads"', 1)
    for name, element in {"notebook": frame, "sandboxed": sandboxed}.items():
        page = f'<!doctype html><meta charset="utf-8">{element}<div style="height: 200vh"></div>'
        (tmp_path / f"{name}.html").write_text(page, encoding="utf-8")
    return data


@contextmanager
def serve_directory(directory):
    """Yield the server's URL, and the list of the paths that it is asked for."""
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requested_paths
        finally:
            server.shutdown()


def open_page(tab, url):
    tab.open_url(url)
    if not url.endswith("report.html"):
        tab.enter_frame()
    tab.wait_for("document.body.ariaBusy === 'false'")


def get_text(tab, element_id):
    return tab.evaluate(f"document.getElementById('{element_id}').textContent")


@pytest.mark.parametrize("location", ["disk", "runs/report", "notebook", "sandboxed"])
def test_review_from_start_to_saved_table(browser_tab, data, tmp_path, location):
    tab, is_framed = browser_tab, location in ("notebook", "sandboxed")
    with serve_directory(tmp_path) as (root_url, _):
        url = f"{root_url}/{location}.html"
        if location == "disk":
            url = (tmp_path / "runs/report.html").as_uri()
        open_page(tab, url)
        has_storage = tab.evaluate("document.getElementById('storage-warning').hidden")
        assert has_storage == (location != "sandboxed")

        tab.click("#start-review")
        tab.press_keys("a", "Enter")
        tab.wait_for(f"{IMAGE_WIDTH} === {THUMBNAIL_WIDTH if is_framed else ORIGINAL_WIDTH}")
        (tmp_path / "close_look.png").write_bytes(tab.take_screenshot())
        tab.press_keys("l", "c", "Enter", "Escape", "x", "u", "y")
        assert get_text(tab, "progress") == "3 of 5 decided"
        if has_storage:
            open_page(tab, url)
            assert get_text(tab, "progress") == "3 of 5 decided"
            # A frame leaves the focus with its notebook.
            assert tab.evaluate("document.activeElement.dataset.index ?? null") == (
                None if is_framed else "3"
            )

        tab.click("#start-review")
        tab.press_keys("r", "r", "x")
        assert get_text(tab, "toast") == "End of the list: 5 of 5 decided."
        tab.press_keys("/", *"13.", "Enter", "x")
        for tab_name in ("duplicates", "quality"):
            tab.click(f"#{tab_name}-tab")
            tab.click("#bulk-action")
            assert get_text(tab, "bulk-effect") == "This changes 0 labels and leaves out 1 image."
            tab.click("#bulk-confirm")
        (tmp_path / "cards.png").write_bytes(tab.take_screenshot())
        table = parse_table(tab.download_file("#save"))

    labels = {0: "dog", 1: "cat", 2: "", 3: "cat", 4: "dog", 13: ""}
    changes = {index: (label, "yes") for index, label in labels.items()}
    assert table == create_expected_table(data, changes | {6: ("", "no"), 8: ("", "no")})


def test_review_keys_act_on_the_cards_after_a_filter_is_chosen(browser_tab, data, tmp_path):
    open_page(browser_tab, (tmp_path / "runs/report.html").as_uri())
    browser_tab.evaluate("document.getElementById('given-filter').focus()")
    browser_tab.press_keys("ArrowDown", "ArrowDown", "x", "x")  # the first x focuses a card
    assert browser_tab.evaluate("document.getElementById('given-filter').value") == "1"
    assert get_text(browser_tab, "progress") == "1 of 2 decided"


def test_no_original_is_requested_from_above_the_servers_root(browser_tab, data, tmp_path):
    with serve_directory(tmp_path / "runs") as (root_url, requested_paths):
        open_page(browser_tab, f"{root_url}/report.html")
        browser_tab.click(".thumbnail")
        browser_tab.wait_for(f"{IMAGE_WIDTH} === {THUMBNAIL_WIDTH}")
        assert get_text(browser_tab, "close-look-source") == "Enlarged thumbnail"
    assert requested_paths == ["/report.html"]


@pytest.mark.parametrize("selector", ["#start-review", ".thumbnail"])
def test_key_does_not_decide_an_image_that_the_notebook_scrolled_away(
    browser_tab, data, tmp_path, selector
):
    with serve_directory(tmp_path) as (root_url, _):
        open_page(browser_tab, f"{root_url}/notebook.html")
    browser_tab.click(selector)
    browser_tab.evaluate(
        """new Promise((resolve) => {
            parent.scrollTo(0, 1000);
            const observer = new IntersectionObserver((records) => {
                if (!records.at(-1).isIntersecting) setTimeout(resolve);
            });
            observer.observe(document.activeElement);
        })"""
    )
    browser_tab.press_keys("a")
    assert get_text(browser_tab, "progress") == "0 of 5 decided"
    if selector == "#start-review":  # the first key has scrolled the card back into view
        browser_tab.press_keys("a")
        assert get_text(browser_tab, "progress") == "1 of 5 decided"
