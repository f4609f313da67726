"""The close look of report.html, and the originals that it loads."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from s3_jax.data.sources.file_system import EmbeddedFile
from s3_jax.report.report_data import DuplicateSet
from tests.support.report_data import create_expected_table, create_pets_data, replace_columns
from tests.support.report_page import (
    get_card,
    press_keys,
    save_table,
    wait_until_ready,
)


def expect_image_width(page, width):
    expect(page.locator("#close-look-image img")).to_have_js_property("naturalWidth", width)


def test_neighbours_are_named_and_can_be_opened_and_decided(page, open_report):
    data = create_pets_data()
    open_report(data)
    get_card(page, 0).locator(".thumbnail").click()
    expect(page.locator("#related button")).to_have_text(["dog" + "1.png", "fox" + "11.png"])
    page.locator("#related button").last.click()
    expect(page.locator("#close-look-details .name")).to_have_text("11.png")
    press_keys(page, "x", "b")
    expect(page.locator("#related button").last).to_contain_text("Left out")

    press_keys(page, "a", "l", "c", "Enter", "r", "u")
    expect(page.locator("#close-look-details .name")).to_have_text("2.png")
    expect(page.locator("#close-look-progress")).to_have_text("2 of 5 decided")
    page.locator('#close-look button[value="accept"]').dblclick()  # decides one image
    press_keys(page, "Escape")
    expect(get_card(page, 3)).to_be_focused()
    changes = {11: ("", "yes"), 0: ("dog", "yes"), 1: ("cat", "yes"), 2: ("cat", "yes")}
    assert save_table(page) == create_expected_table(data, changes)


def test_close_look_at_a_duplicate_shows_its_set_and_closes_at_the_end(page, open_report):
    open_report(replace(create_pets_data(), duplicate_sets=[DuplicateSet(np.array([9, 6]), True)]))
    page.click("#duplicates-tab")
    press_keys(page, "Enter")
    expect(page.locator("#related .name")).to_have_text(["6.png"])
    press_keys(page, "r", "x")
    expect(page.locator("#list-end")).to_be_focused()


@pytest.mark.parametrize("name", ["100% #1 猫?.png", "caf\udce9\n.png"])
def test_original_is_shown_and_linked(page, open_report, tmp_path, name):
    Image.new("RGB", (300, 200)).save(tmp_path / name)
    open_report(create_pets_data(ids=[name, *"abcdefghijklm"], root=str(tmp_path)))
    get_card(page, 0).locator(".thumbnail").click()
    expect_image_width(page, 300)
    press_keys(page, "t")
    expect_image_width(page, 8)
    with page.context.expect_page() as opened:
        page.click("#open-original")
    expect(opened.value.locator("img")).to_have_js_property("naturalWidth", 300)


def test_original_is_found_after_it_has_moved_with_the_page(page, open_report, tmp_path):
    path = open_report(create_pets_data(root=str(tmp_path / "pets")))
    (tmp_path / "moved/pets").mkdir(parents=True)
    Image.new("RGB", (300, 200)).save(tmp_path / "moved/pets/0.png")
    page.goto(path.rename(tmp_path / "moved/report.html").as_uri())
    wait_until_ready(page)
    get_card(page, 0).locator(".thumbnail").click()
    expect_image_width(page, 300)


def test_image_in_an_archive_has_an_enlarged_thumbnail_and_no_link(page, open_report):
    files = [EmbeddedFile(f"/pets.zip/{index}.png", bytes) for index in range(14)]
    open_report(replace_columns(create_pets_data(), files=files))
    get_card(page, 0).locator(".thumbnail").click()
    expect_image_width(page, 8)
    assert page.locator("#close-look-image img").bounding_box()["width"] > 400
    expect(page.locator("#close-look-source")).to_have_text("Enlarged thumbnail")
    expect(page.locator("#open-original")).to_be_hidden()
