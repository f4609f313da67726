import pytest

from s3_jax.report.page import write_report
from tests.support.browser import monitor_page, open_chromium_tab
from tests.support.report_data import NoiseThumbnailReader
from tests.support.report_page import wait_until_ready


@pytest.fixture(scope="package")
def tab():
    with open_chromium_tab() as tab:
        yield tab


@pytest.fixture
def page(tab):
    with monitor_page(tab) as page:
        yield page


@pytest.fixture
def open_report(page, tmp_path):
    """A function that writes report.html, opens it in `page` and returns its path."""

    def write_and_open(data, read_thumbnails=None, **options):
        path = tmp_path / "report.html"
        write_report(path, data, read_thumbnails or NoiseThumbnailReader(8), **options)
        page.goto(path.as_uri())
        wait_until_ready(page)
        return path

    return write_and_open
