"""Opens reports in an offline Chromium."""

import csv
import io
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from benchmarks.browsers import find_executable, open_chromium_page


def require_browser(browser_name):
    if find_executable(browser_name) is None:
        fail_or_skip = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        fail_or_skip(f"There is no {browser_name} on PATH.")


def open_chromium_tab():
    """A context manager of a tab. Tests share it, since opening one takes as long as a test."""
    require_browser("chromium")
    return open_chromium_page()


@contextmanager
def monitor_page(page):
    """Assert that `page` logs no error and loads only local files. Clears localStorage on exit."""
    errors = []

    def on_request(request):
        if not request.url.startswith("file:///"):
            errors.append(request.url)

    def on_page_error(error):
        errors.append(error)

    def on_dialog(dialog):
        dialog.dismiss()
        errors.append(dialog.message)

    def on_console(message):
        # The page tries to load the originals, which most tests do not create.
        if message.type == "error" and "ERR_FILE_NOT_FOUND" not in message.text:
            errors.append(message.text)

    listeners = {
        "request": on_request,
        "pageerror": on_page_error,
        "dialog": on_dialog,
        "console": on_console,
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size({"width": 1000, "height": 700})
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    for other_page in page.context.pages[1:]:
        other_page.close()
    page.evaluate("location.protocol === 'file:' && localStorage.clear()")
    assert errors == []


def download_file(page, trigger=None):
    """The bytes of the file that `trigger()` downloads. By default it clicks "Save table"."""
    with page.expect_download() as event:
        if trigger is None:
            page.click("#save")
        else:
            trigger()
    return Path(event.value.path()).read_bytes()


def parse_table(content):
    return list(csv.reader(io.StringIO(content.decode(errors="surrogateescape"), newline="")))
