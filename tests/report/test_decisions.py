"""Decisions in report.html, and the corrected table that they produce."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from s3_jax.data.sources.table import list_table
from tests.support.browser import download_file, parse_table
from tests.support.report_data import create_expected_table, create_pets_data, replace_columns
from tests.support.report_page import (
    click_action,
    get_card,
    get_card_indices,
    press_keys,
    reload_report,
    run_bulk_action,
    save_table,
)

SPECIAL_NAMES = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    '<!--<script> "quoted", ${1} $script',
    "two\nlines\r\nand\ra third",
    "caf\udce9 is not UTF-8",
    "猫 🐈 \u2028",
    "=HYPERLINK(1)",
    "'@guarded already",
    "__proto__",
]


def test_mouse_decisions_persist_after_a_reload_and_are_saved(page, open_report, tmp_path):
    data = replace_columns(create_pets_data(), groups=["", "clip"] * 7, reviewed=np.arange(14) == 8)
    open_report(data)
    click_action(page, 0, "accept")
    click_action(page, 1, "reject")
    click_action(page, 2, "other")
    page.locator("#label-dialog").get_by_text("dog").click()
    click_action(page, 3, "leave-out")
    click_action(page, 4, "accept")
    reload_report(page)
    expect(page.locator(".decision span")).to_have_text(
        ["Now dog", "Kept as dog", "Now dog", "Left out", "Left out"]
    )
    table = download_file(page)
    changes = {index: (label, "yes") for index, label in enumerate(["dog", "dog", "dog", "", ""])}
    assert parse_table(table) == create_expected_table(data, changes)
    expect(page.locator("#toast")).to_contain_text("14 rows, 2 relabelled and 2 left out")

    (tmp_path / "corrected.csv").write_bytes(table)
    samples = list_table(tmp_path / "corrected.csv")
    labels = {
        file: samples.class_names[label]
        for file, label in zip(samples.files, samples.labels, strict=True)
        if label >= 0
    }
    assert len(labels) == 12
    assert labels["/pets/0.png"] == "dog"


def test_keyboard_decisions_among_a_thousand_classes(page, open_report):
    data = create_pets_data(class_names=range(999, -1, -1))
    open_report(data)
    press_keys(page, "a")  # only focuses a card
    expect(get_card(page, 0)).to_be_focused()
    press_keys(page, "a", "r", "l", "Escape", "l", "7", "Enter", "x", "x", "u")
    expect(get_card(page, 4)).to_be_focused()
    press_keys(page, "ArrowLeft", "Backspace", "Control+z", "Control+a")
    changes = {0: (998, "yes"), 1: (998, "yes"), 2: (7, "yes"), 3: ("", "yes")}
    table = download_file(page, lambda: press_keys(page, "s"))
    assert parse_table(table) == create_expected_table(data, changes)


def test_bulk_accept_respects_the_filter_and_does_not_set_reviewed(page, open_report):
    data = create_pets_data(audited_count=200, flagged_count=187)
    open_report(data)
    click_action(page, 3, "reject")
    page.select_option("#given-filter", label="cat")
    page.click("#bulk-action")
    expect(page.locator("#bulk-transitions div")).to_have_text(["cat → dog61", "cat → left out1"])
    page.click("#bulk-cancel")
    assert save_table(page) == create_expected_table(data, {3: ("cat", "yes")})
    assert run_bulk_action(page) == "This changes 61 labels and leaves out 1 image."
    expect(page.locator("#bulk-action")).to_be_disabled()
    bulk = {**dict.fromkeys(range(0, 186, 3), ("dog", "no")), 186: ("", "no")}
    assert save_table(page) == create_expected_table(data, bulk | {3: ("cat", "yes")})
    effect = run_bulk_action(page, "#clear")
    assert effect == "This changes 61 labels and leaves out 0 images, and puts back 1 image."
    assert save_table(page) == create_expected_table(data, {})
    press_keys(page, "u", "u")
    reload_report(page)
    assert save_table(page) == create_expected_table(data, {3: ("cat", "yes")})


def test_minimum_probability_includes_its_bound(page, open_report):
    data = create_pets_data()
    data.error_probability[:5] = 0.9, 0.57304, 0.57296, 0.5729, 0.1  # labels.csv has 4 decimals
    open_report(data)
    page.fill("#probability-filter", "57.3")
    assert get_card_indices(page) == [0, 1, 2]


@pytest.mark.parametrize("root", ["/pets", None])
def test_special_characters_are_shown_as_text_and_saved_unchanged(page, open_report, root):
    names = SPECIAL_NAMES
    data = create_pets_data(
        audited_count=10, flagged_count=10, class_names=names, ids=[*names, *"abc"], root=root
    )
    data = replace_columns(data, groups=[*names, *"abc"], splits=[*names[::-1], *"abc"])
    open_report(replace(data, title=names[0]))
    readable = [name.replace("\udce9", "\ufffd") for name in names]
    assert page.title().startswith(names[0])
    assert page.locator(".name").all_text_contents()[:9] == readable
    assert page.locator(".given").all_text_contents()[:9] == readable
    assert page.locator("script, img[src=x]").count() == 4

    page.click("#start-review")
    press_keys(page, *"a" * 9)
    reload_report(page)
    changes = {index: (names[(index + 1) % 9], "yes") for index in range(9)}
    table = download_file(page)
    assert parse_table(table) == create_expected_table(data, changes)
    assert b"caf\xe9 is" in table
    assert b",'=HYPERLINK(1)," in table
