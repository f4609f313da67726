"""The Duplicates tab of report.html."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from s3_jax.report.report_data import DuplicateSet, QualityIssue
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


def test_duplicate_sets_are_sorted_by_severity_and_can_be_decided(page, open_report):
    index_sets = [[6, 9], [8, 11], [*range(12, 480, 12), 5]]
    duplicates = [
        DuplicateSet(np.array(indices), is_exact=len(indices) == 2) for indices in index_sets
    ]
    data = replace(create_pets_data(audited_count=480), duplicate_sets=duplicates)
    open_report(data)
    page.click("#duplicates-tab")
    headings = page.locator(".duplicate-set h3")
    expect(headings).to_have_text(["40 near-duplicates" + "conflicting labels" + "24 shown"])
    assert len(set(page.locator(".given").all_text_contents())) == 2
    click_action(page, 5, "leave-out")
    page.click("#next-page")
    expect(headings).to_have_text(
        ["2 exact duplicates" + "in more than one split", "2 exact duplicates"]
    )
    click_action(page, 11, "reject")
    assert save_table(page) == create_expected_table(data, {5: ("", "yes"), 11: ("fox", "yes")})


@pytest.mark.parametrize("root", ["/pets", None])
def test_unaudited_test_split_duplicate_is_shown_decided_and_saved(page, open_report, root):
    # As in a training run, only the training split is audited. Without files, ids recur by split.
    ids = None if root else [*range(12), 0, 1]
    data = replace_columns(
        create_pets_data(ids=ids, root=root),
        splits=["train"] * 12 + ["test"] * 2,
        content_hashes=[bytes([index]) * 16 for index in range(14)],
    )
    data = replace(data, duplicate_sets=[DuplicateSet(np.array([0, 13]), is_exact=False)])
    open_report(data)
    expect(page.locator("#headline")).to_have_text("5 of 12 labels look wrong")
    page.select_option("#verdict-filter", label="All")
    assert get_card_indices(page) == list(range(12))

    page.click("#duplicates-tab")
    expect(page.locator(".duplicate-set h3")).to_have_text(
        "2 near-duplicates" + "conflicting labels" + "in more than one split"
    )
    assert get_card_indices(page) == [0, 13]
    expect(page.locator(".card .tag")).to_have_text(["train", "test"])
    card = get_card(page, 13)
    expect(card.locator(".field")).to_have_text(["Given" + "dog", "Verdict" + "not audited"])
    expect(card.locator(".actions button")).to_have_text(["Keep", "Other…", "Leave out"])
    expect(card.locator("img")).to_have_js_property("naturalWidth", 8)

    click_action(page, 13, "leave-out")
    assert save_table(page) == create_expected_table(data, {13: ("", "yes")})
    click_action(page, 13, "reject")
    assert save_table(page) == create_expected_table(data, {13: ("dog", "yes")})
    click_action(page, 13, "other")
    page.locator("#label-dialog").get_by_text("cat").click()
    reload_report(page)
    page.click("#duplicates-tab")
    expect(page.locator(".decision span")).to_have_text(["Now cat"])
    table = save_table(page)
    assert table == create_expected_table(data, {13: ("cat", "yes")})
    assert table[-1] == ["/pets/13.png" if root else "1", "cat", "test", "yes"]


def create_data_with_sets():
    """At the default threshold the sets are [7, 0, 6], [1, 10] and [8, 5]."""
    similarities_by_set = {
        (7, 0, 6, 9): [1, 0.99, 0.9, 0.85],
        (1, 10): [1, 1],
        (8, 5): [1, 0.95],
        (2, 11): [1, 0.8],
    }
    duplicate_sets = [
        DuplicateSet(np.array(indices), min(values) == 1, np.array(values, np.float32))
        for indices, values in similarities_by_set.items()
    ]
    return replace(create_pets_data(), duplicate_sets=duplicate_sets, duplicate_threshold=0.9)


def test_threshold_selects_the_members_that_keep_one_leaves_out(page, open_report):
    data = create_data_with_sets()
    open_report(data)
    expect(page.locator("#duplicates-tab .tag")).to_have_text("3")
    page.click("#duplicates-tab")
    assert get_card_indices(page) == [7, 0, 6, 1, 10, 8, 5]
    page.fill("#threshold-filter", "0.8")
    assert get_card_indices(page) == [7, 0, 6, 9, 1, 10, 8, 5, 2, 11]
    page.fill("#threshold-filter", "0.96")
    reload_report(page)
    assert get_card_indices(page) == [7, 0, 1, 10]
    assert run_bulk_action(page) == "This changes 0 labels and leaves out 2 images."
    expect(page.locator("#progress")).to_have_text("2 of 2 resolved")
    assert save_table(page) == create_expected_table(data, dict.fromkeys([0, 10], ("", "no")))


def test_resolved_sets_are_marked_and_filtered(page, open_report):
    data = create_data_with_sets()
    open_report(data)
    page.click("#duplicates-tab")
    page.locator(".keep-one").first.click()
    expect(page.locator(".duplicate-set.resolved .card")).to_have_count(3)
    click_action(page, 6, "keep-only")  # replaces the choice of sample 7
    click_action(page, 8, "reject")
    expect(page.locator("#progress")).to_have_text("1 of 3 resolved")
    click_action(page, 5, "reject")
    page.select_option("#resolution-filter", label="Unresolved")
    assert get_card_indices(page) == [1, 10]
    press_keys(page, "ArrowRight", "o")
    expect(page.locator("#list-end")).to_be_focused()
    expect(page.locator("#progress")).to_have_text("3 of 3 resolved")
    changes = dict.fromkeys([7, 0, 1], ("", "yes")) | dict.fromkeys([8, 5], ("fox", "yes"))
    assert save_table(page) == create_expected_table(data, changes)


def test_keep_one_in_all_sets_does_not_override_individual_decisions(page, open_report):
    data = replace_columns(create_data_with_sets(), reviewed=np.arange(14) == 10)
    open_report(data)
    page.click("#duplicates-tab")
    click_action(page, 7, "leave-out")  # so the next copy, 0, is kept
    click_action(page, 5, "reject")
    assert run_bulk_action(page) == "This changes 0 labels and leaves out 2 images."
    changes = {7: ("", "yes"), 6: ("", "no"), 5: ("fox", "yes"), 10: ("", "yes")}
    assert save_table(page) == create_expected_table(data, changes)


def test_keep_one_keeps_the_next_copy_if_the_first_was_left_out_for_quality(page, open_report):
    data = replace(create_data_with_sets(), quality_issues=[QualityIssue(8, "dark", 0.9)])
    open_report(data)
    for tab_name in ["quality", "duplicates"]:
        page.click(f"#{tab_name}-tab")
        run_bulk_action(page)
    changes = dict.fromkeys([8, 0, 6, 10], ("", "no"))  # 5 remains, as the last copy of 8
    assert save_table(page) == create_expected_table(data, changes)


def test_sets_that_the_bulk_action_skips_are_counted(page, open_report):
    open_report(create_data_with_sets())
    click_action(page, 0, "accept")  # a surplus copy
    click_action(page, 1, "accept")  # a preferred copy, which is kept in any case
    page.click("#duplicates-tab")
    run_bulk_action(page)
    warning = page.locator("#bulk-warning")
    expect(warning).to_contain_text("In 1 set (1 in more than one split), the bulk action skips")
    page.locator(".keep-one").first.click()
    expect(warning).to_be_empty()


def test_keep_one_covers_members_that_are_not_shown(page, open_report):
    indices = np.arange(10, 50)
    data = replace(create_pets_data(audited_count=50), duplicate_sets=[DuplicateSet(indices, True)])
    open_report(data)
    page.click("#duplicates-tab")
    press_keys(page, "o")
    expect(page.locator("#toast")).to_contain_text("out of view")
    page.get_by_role("button", name="Keep one, leave out 39").click()
    assert save_table(page) == create_expected_table(data, dict.fromkeys(indices[1:], ("", "yes")))
