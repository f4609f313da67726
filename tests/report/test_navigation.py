"""Filters, pagination, the focus and the progress in report.html."""

from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from tests.support.report_data import create_expected_table, create_pets_data
from tests.support.report_page import (
    click_action,
    get_card,
    get_card_indices,
    press_keys,
    reload_report,
    run_bulk_action,
    save_table,
    wait_until_ready,
)


def test_filters_and_overview_clicks_select_cards(page, open_report):
    open_report(replace(create_pets_data(), error_probability=np.linspace(0, 0.9, 12)))
    assert get_card_indices(page) == [4, 3, 2, 1, 0]
    page.select_option("#given-filter", label="cat")
    assert get_card_indices(page) == [3, 0]
    page.select_option("#verdict-filter", "ok")
    assert get_card_indices(page) == [9, 6]
    page.click(".tile.out_of_set")
    assert get_card_indices(page) == [4]
    page.click("#splits button:has-text('test')")
    assert get_card_indices(page) == [3]
    page.get_by_label("of the true fox are labelled dog").click()
    assert get_card_indices(page) == [1]
    click_action(page, 1, "accept")
    page.click("#start-review")
    page.select_option("#decision-filter", "undecided")
    assert get_card_indices(page) == [4, 3, 2, 0]


def test_keyboard_focus_and_undo_cross_pages(page, open_report):
    open_report(create_pets_data(audited_count=200, flagged_count=130))
    assert get_card_indices(page) == list(range(24))
    page.click("#next-page")
    press_keys(page, "ArrowLeft")
    for _ in range(3):  # auto-repeat makes one decision
        page.keyboard.down("a")
    page.keyboard.up("a")
    expect(get_card(page, 24)).to_be_focused()
    press_keys(page, "u")
    expect(get_card(page, 23)).to_be_focused()
    expect(get_card(page, 23).locator(".decision")).to_be_empty()
    press_keys(page, "y")
    expect(get_card(page, 23).locator(".decision")).to_contain_text("Now cat")
    press_keys(page, "Control+z", "Control+Shift+z", "u", "r")  # a new decision ends the redo
    expect(page.locator("#redo")).to_be_disabled()
    expect(get_card(page, 24)).to_be_focused()


def test_filter_and_bulk_accept_agree_after_back_navigation(page, open_report, tmp_path):
    data = create_pets_data()
    open_report(data)
    page.select_option("#given-filter", label="cat")
    (tmp_path / "other.html").write_text("<p>Another page")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    wait_until_ready(page)
    run_bulk_action(page)
    assert page.locator("#given-filter option:checked").text_content() == "cat"
    assert get_card_indices(page) == [0, 3]
    changes = dict.fromkeys([0, 3], ("dog", "no"))
    assert save_table(page) == create_expected_table(data, changes)


def test_reload_returns_to_the_filter_and_its_first_open_card(page, open_report):
    data = create_pets_data(audited_count=200, flagged_count=130)
    open_report(data)
    page.select_option("#given-filter", label="dog")
    press_keys(page, *"a" * 26)
    reload_report(page)
    expect(page.locator("#progress")).to_have_text("26 of 43 decided")
    expect(get_card(page, 79)).to_be_focused()
    expect(get_card(page, 79)).to_be_in_viewport(ratio=0.99)
    page.select_option("#decision-filter", "undecided")
    expect(page.locator("#progress")).to_have_text("26 of 43 decided")

    open_report(create_pets_data())  # other results do not inherit the filter
    assert get_card_indices(page) == [0, 1, 2, 3, 4]


def test_keys_after_the_end_of_the_list_change_no_decision(page, open_report):
    data = create_pets_data()
    open_report(data)
    click_action(page, 2, "reject")
    press_keys(page, "ArrowLeft", "a", "a", "r", "x", "x", "Backspace")  # skips card 2
    expect(page.locator("#list-end")).to_be_focused()
    expect(page.locator("#toast")).to_have_text("End of the list: 4 of 5 decided.")
    page.click("#first-open")
    press_keys(page, "x", "x")
    expect(page.locator("#list-end-text")).to_have_text("End of the list: 5 of 5 decided.")
    labels = ["", "fox", "fox", "dog", "dog"]
    changes = {index: (label, "yes") for index, label in enumerate(labels)}
    assert save_table(page) == create_expected_table(data, changes)


def test_key_does_not_decide_a_card_whose_image_is_under_the_toolbar(page, open_report):
    open_report(create_pets_data(audited_count=40, flagged_count=24))
    page.click("#start-review")
    get_card(page, 0).evaluate("card => scrollBy(0, card.getBoundingClientRect().top + 100)")
    expect(get_card(page, 0)).to_be_in_viewport()  # its buttons are, but not its image
    press_keys(page, "a")
    expect(page.locator("#progress")).to_have_text("0 of 24 decided")
    expect(get_card(page, 2)).to_be_focused()


def test_type_ahead_in_a_filter_decides_no_card(page, open_report):
    open_report(create_pets_data(class_names=("cat", "carx", "fox")))
    page.focus("#given-filter")
    press_keys(page, *"carx")
    assert get_card_indices(page) == [1, 4]
    expect(page.locator("#progress")).to_have_text("0 of 2 decided")
    press_keys(page, "Enter", "a")
    expect(page.locator("#progress")).to_have_text("1 of 2 decided")
