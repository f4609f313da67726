"""The search by file name in report.html."""

import numpy as np
from PIL import Image
from playwright.sync_api import expect

from tests.support.report_data import NoiseThumbnailReader, create_expected_table, create_pets_data
from tests.support.report_page import (
    get_card,
    get_card_indices,
    press_keys,
    read_thumbnail_indices,
    save_table,
)


def test_samples_without_a_thumbnail_are_found_and_relabelled(page, open_report, tmp_path):
    data = create_pets_data(audited_count=2000, flagged_count=400, root=str(tmp_path))
    Image.new("RGB", (300, 200)).save(tmp_path / "1500.png")
    open_report(data, NoiseThumbnailReader(128), max_bytes=300_000)
    assert not {1500, 2001} & read_thumbnail_indices(page)
    press_keys(page, "/", *"1500", "Enter")
    expect(get_card(page, 1500).locator(".thumbnail img")).to_have_js_property("naturalWidth", 300)
    press_keys(page, "l", "f", "Enter", "/", *"2001", "Enter")  # 2001 is not audited
    expect(get_card(page, 2001).locator(".thumbnail")).to_have_text("no image")
    press_keys(page, "x", "/", "Escape")
    expect(get_card(page, 0)).to_be_focused()
    assert save_table(page) == create_expected_table(
        data, {1500: ("fox", "yes"), 2001: ("", "yes")}
    )


def test_escape_in_the_results_closes_the_close_look_and_then_ends_the_search(page, open_report):
    open_report(create_pets_data())
    press_keys(page, "/", *"11", "Enter", "Enter", "Escape")
    expect(get_card(page, 11)).to_be_focused()
    press_keys(page, "Escape")
    expect(page.locator("#search-filter")).to_have_value("")
    expect(get_card(page, 0)).to_be_focused()


def test_search_agrees_with_a_substring_filter(page, open_report):
    rng = np.random.default_rng(0)
    ids = [f"{index}/{''.join(rng.choice(list('aB.(é*'), 4))}" for index in range(24)]
    open_report(create_pets_data(audited_count=22, ids=ids))
    for query in ["a", "b", "É", "(", ".*", "a b", "1/", "zz"]:
        page.fill("#search-filter", query)
        words = query.lower().split()
        expected = [index for index, name in enumerate(ids) if all(map(name.lower().count, words))]
        assert sorted(get_card_indices(page)) == expected


def test_exact_name_comes_first_and_a_path_or_a_decomposed_name_matches(page, open_report):
    open_report(create_pets_data(ids=["a/11.png", "a/1.png", "cafe\u0301.png", *"defghijklmn"]))
    for query, expected in {"1": [1, 0], "/pets/a/1.png": [1], "café": [2]}.items():
        page.fill("#search-filter", query)
        assert get_card_indices(page) == expected
