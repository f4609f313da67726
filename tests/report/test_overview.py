"""The headline, the counts, the noise matrix and the curves of report.html."""

import base64
import io
import re
from dataclasses import replace
from itertools import cycle, product

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.report_data import NoiseThumbnailReader, create_pets_data
from tests.support.report_page import (
    get_card,
    get_card_indices,
    press_keys,
)


def test_overview_and_card_show_the_report_data(page, open_report):
    open_report(create_pets_data())
    expect(page.locator("#headline")).to_have_text("5 of 12 labels look wrong")
    expect(page.locator("#error-rate")).to_contain_text("45.0%")
    expect(page.locator(".tile b")).to_have_text(["4", "1", "7", "0", "0"])
    expect(page.locator("#splits button")).to_contain_text(["train4 of 9", "test1 of 3"])
    expect(page.locator("#classes button")).to_contain_text(["cat2 of", "dog2 of", "fox1 of"])
    expect(page.locator(".cell").nth(1)).to_have_attribute(
        "aria-label", "20.0% of the true cat are labelled dog: no image flagged."
    )
    expect(page.locator("#matrix-title")).to_have_text("Noise matrix of the train split")
    expect(page.locator("#curves")).to_be_hidden()
    expect(page.locator("#storage-warning")).to_be_hidden()

    fields = get_card(page, 0).locator(".given, .suggested, .probability, .name, .caption")
    expect(fields).to_have_text(["cat", "dog", "90.0%", "0.png", "dog", "fox"])
    page.click("#start-review")
    expect(get_card(page, 0).locator("img")).to_have_count(3)
    urls = get_card(page, 0).locator("img").evaluate_all("images => images.map(image => image.src)")
    for index, url in zip([0, 1, 11], urls, strict=True):
        image = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        np.testing.assert_array_equal(image, NoiseThumbnailReader(8).create_image(index, 8))
    expect(get_card(page, 0).locator("img").first).to_have_js_property("naturalWidth", 8)


def test_matrix_of_many_classes_shows_the_most_confused_in_a_narrow_viewport(page, open_report):
    data = create_pets_data(
        audited_count=1000, class_names=[f"{'long ' * 9}{label}" for label in range(1000)]
    )
    data.noise_matrix[700, [700, 30]] = 0.2, 0.6
    page.set_viewport_size({"width": 340, "height": 700})
    open_report(data)
    expect(page.locator("#matrix-note")).to_contain_text("20 most confused of 1,000")
    expect(page.locator(".cell")).to_have_count(400)
    expect(page.locator(".cell[aria-label^='60.0%']")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

    page.select_option("#matrix-class", "500")
    expect(page.locator(".row-name")).to_have_text(
        [re.compile(f"^long .*…{label}$") for label in (500, 499, 501)]
    )


def test_every_matrix_cell_is_reached_by_keyboard_and_none_opens_an_empty_list(page, open_report):
    open_report(create_pets_data())
    # The train split's samples by (suggested, given). Sample 3 is a test image, and 4 out of set.
    expected = {(0, 0): [6, 9], (1, 1): [10], (2, 2): [5, 8], (1, 0): [0], (2, 1): [1], (0, 2): [2]}
    for row, column in product(range(3), repeat=2):
        page.focus('.cell[tabindex="0"]')
        press_keys(page, *["ArrowUp", "ArrowLeft"] * 2)
        press_keys(page, *["ArrowDown"] * row, *["ArrowRight"] * column, "Enter")
        if (row, column) in expected:
            assert get_card_indices(page) == expected[row, column]
        else:
            expect(page.locator(".cell").nth(3 * row + column)).to_be_focused()
            expect(page.locator("#matrix-cell-note")).to_contain_text("no image")


def test_abbreviated_class_names_are_distinct_and_short(page, open_report):
    rng = np.random.default_rng(0)
    words = ["Tomato", "Potato", "late blight", "late bloom", "x" * 30, "猫🐈", "1", "10"]
    names = sorted({"_".join(rng.choice(words, rng.integers(1, 7))) for _ in range(300)})
    open_report(create_pets_data(class_names=names))
    texts = page.locator("#given-filter option").all_text_contents()[1:]
    assert len(set(texts)) == len(names)
    assert max(map(len, texts)) <= 56 < max(map(len, names))
    for text, name in zip(texts, names, strict=True):
        parts = re.sub(r" #\d+$", "", text).split("…")
        assert re.fullmatch(".+".join(map(re.escape, parts)), name)


def test_unchecked_samples_are_tagged_and_counted_separately(page, open_report):
    open_report(replace(create_pets_data(), unchecked_indices=[6]))
    expect(page.locator(".tile.ok")).to_have_text("Audited ok" + "6" + "and 1 not audited")
    page.click(".tile.ok")
    expect(get_card(page, 5).locator(".tag")).to_have_text(["train"])
    expect(get_card(page, 6).locator(".tag")).to_have_text(["train", "not audited"])


def test_report_without_flagged_samples(page, open_report):
    open_report(create_pets_data(flagged_count=0, class_names=(0, 1)))
    expect(page.locator("#headline")).to_have_text("None of 12 labels looks wrong")
    expect(page.locator("#list")).to_contain_text("Nothing is flagged")
    press_keys(page, "a", "u")
    page.click(".tile.ok")
    assert get_card_indices(page) == list(range(12))


@pytest.mark.parametrize(
    ("epochs", "accuracies", "legend"),
    [
        (1, [None], ["total 1.00", "selected 9"]),
        (2000, [float("nan"), 0.75], ["test 75.0%", "total 0.00", "selected 9"]),
    ],
)
def test_curves_omit_missing_and_nan_values(page, open_report, epochs, accuracies, legend):
    metrics = [
        {"epoch": epoch, "loss": 1 / epoch, "selected": 9, "test_accuracy": accuracy}
        for epoch, accuracy in zip(range(1, epochs + 1), cycle(accuracies))
    ]
    open_report(replace(create_pets_data(), metrics=metrics))
    expect(page.locator(".legend dt")).to_have_text(legend)
    expect(page.locator(".legend dd").last).to_contain_text("working label is trusted")
    expect(page.locator("#curves svg").first).to_contain_text(f"epoch {epochs}")
