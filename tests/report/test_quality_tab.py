"""The Image quality tab of report.html."""

from dataclasses import replace

import numpy as np
from playwright.sync_api import expect

from s3_jax.report.report_data import QUALITY_ISSUES, QualityIssue
from tests.support.report_data import create_expected_table, create_pets_data
from tests.support.report_page import (
    click_action,
    get_card,
    get_card_indices,
    run_bulk_action,
    save_table,
)


def test_issues_are_sorted_filtered_and_left_out_in_bulk(page, open_report):
    issues = [(9, "blank", 1), (13, "dark", 0.9), (0, "dark", 0.8), (9, "dark", 0.7)]
    issues.append((6, "odd_size", 0.6))
    data = replace(
        create_pets_data(),
        quality_issues=[QualityIssue(*issue) for issue in issues],
        image_sizes=np.tile([640, 480], (14, 1)),
    )
    open_report(data)
    expect(page.locator(".tile.quality b")).to_have_text("4")
    page.click(".tile.quality")
    assert get_card_indices(page) == [9, 13, 0, 6]
    tags = ["train", "640 × 480", "blank 1.00", "dark 0.70"]
    expect(get_card(page, 9).locator(".tag")).to_have_text(tags)
    options = page.locator("#issue-filter option").evaluate_all("all => all.map(one => one.value)")
    assert options == ["", *QUALITY_ISSUES]

    page.select_option("#issue-filter", label="dark (3)")
    assert get_card_indices(page) == [13, 0, 9]
    click_action(page, 13, "reject")
    assert run_bulk_action(page) == "This changes 0 labels and leaves out 2 images."
    changes = {13: ("dog", "yes"), 0: ("", "no"), 9: ("", "no")}
    assert save_table(page) == create_expected_table(data, changes)
