"""The size limit of report.html."""

import pytest
from playwright.sync_api import expect

from s3_jax.report.page import MAX_PAGE_BYTES, get_sidecar_path, write_report
from s3_jax.report.thumbnails import encode_thumbnail, get_max_encoded_length
from tests.support.browser import download_file, parse_table
from tests.support.report_data import (
    NoiseThumbnailReader,
    create_expected_table,
    create_large_data,
    create_pets_data,
)
from tests.support.report_page import (
    click_action,
    read_thumbnail_indices,
    run_bulk_action,
    save_table,
)


def test_page_is_filled_with_the_most_suspect_samples_and_duplicates(page, open_report):
    data, reader = create_large_data(audited_count=3000, name_bytes=20), NoiseThumbnailReader(500)
    path = open_report(data, reader, max_bytes=1_200_000)
    assert 1_150_000 < path.stat().st_size <= 1_200_000
    assert not get_sidecar_path(path).exists()

    indices = read_thumbnail_indices(page)
    assert reader.requested_indices == indices
    flagged_indices = {index for index in indices if index < 400}
    assert flagged_indices == set(range(len(flagged_indices)))
    assert {502, 503} < indices  # the first set in two splits
    missing_count = 400 - len(flagged_indices)
    expect(page.locator("#coverage")).to_contain_text(f"{missing_count} of them without a thumb")

    # Bulk actions cover the samples without a thumbnail too.
    assert run_bulk_action(page) == "This changes 399 labels and leaves out 1 image."
    page.click("#duplicates-tab")
    assert run_bulk_action(page) == "This changes 0 labels and leaves out 1,250 images."
    changes = {index: (["dog", "fox", "cat"][index % 3], "no") for index in range(399)}
    changes |= dict.fromkeys([399, *range(501, 3000, 2)], ("", "no"))
    assert save_table(page) == create_expected_table(data, changes)


def test_large_base_table_is_read_from_the_sidecar_file(page, open_report, tmp_path):
    data = create_large_data(audited_count=2000, name_bytes=200)
    path = open_report(data, NoiseThumbnailReader(500), max_bytes=400_000)
    assert path.stat().st_size <= 400_000
    expect(page.locator("#sidecar-notice")).to_contain_text("of 2,002 images")
    click_action(page, 0, "accept")
    page.click("#save")
    expect(page.locator("#sidecar-dialog")).to_contain_text("report.table.csv.gz")

    other = tmp_path / "other.html"
    write_report(
        other,
        create_large_data(audited_count=1000, name_bytes=200),
        NoiseThumbnailReader(8),
        max_bytes=200_000,
    )
    page.set_input_files("#sidecar-input", get_sidecar_path(other))
    expect(page.locator("#sidecar-error")).to_be_visible()
    table = download_file(
        page, lambda: page.set_input_files("#sidecar-input", get_sidecar_path(path))
    )
    assert parse_table(table) == create_expected_table(data, {0: ("dog", "yes")})
    expect(page.locator("#sidecar-notice")).to_be_hidden()
    expect(page.locator("#progress")).to_have_text("1 of 400 decided")

    open_report(create_pets_data())
    assert not get_sidecar_path(path).exists()


@pytest.mark.parametrize("image_size", [8, 32, 500])
def test_page_does_not_exceed_max_bytes(tmp_path, image_size):
    assert MAX_PAGE_BYTES < 20_000_000
    data, path = create_large_data(audited_count=600, name_bytes=30), tmp_path / "report.html"
    for max_bytes in (160_000, 220_000, 450_000):
        write_report(path, data, NoiseThumbnailReader(image_size), max_bytes)
        assert max_bytes - 30_000 < path.stat().st_size <= max_bytes


def test_thumbnail_is_downscaled_to_fit_its_length_bound():
    pixels = NoiseThumbnailReader(128).create_image(0, 128)
    assert len(encode_thumbnail(pixels, 128)) > get_max_encoded_length(64)
    assert len(encode_thumbnail(pixels, 64)) <= get_max_encoded_length(64)
