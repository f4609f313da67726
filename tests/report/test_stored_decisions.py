"""Decisions in localStorage: their format, and which reports they apply to."""

import gzip
import hashlib
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from s3_jax.data.sample_table import SampleTable
from s3_jax.report.page import get_sidecar_path
from tests.support.report_data import (
    NoiseThumbnailReader,
    create_expected_table,
    create_large_data,
    create_pets_data,
    replace_columns,
)
from tests.support.report_page import (
    click_action,
    get_card_indices,
    press_keys,
    read_stored_decisions,
    read_thumbnail_indices,
    reload_report,
    run_bulk_action,
    save_table,
)


def test_storage_format_for_image_files(page, open_report):
    """A change of the key or the value would orphan the decisions that users have stored."""
    open_report(replace_columns(create_pets_data(), content_hashes=[bytes(range(16))] * 14))
    click_action(page, 0, "accept")
    identity = hashlib.sha256(b'"pets"').hexdigest()[:16]
    expected_value = '[{"hash":"00010203","from":"cat","to":"dog","reviewed":true}]'
    assert read_stored_decisions(page) == {f"s3-jax-2/{identity}//pets/0.png": expected_value}


def test_storage_key_for_arrays_hashes_the_audited_rows_and_the_first_image(page, open_report):
    split = np.zeros((2, 8, 8, 3), np.uint8), np.arange(2)
    samples = SampleTable.from_arrays({"train": split, "test": split}, ["cat", "dog", "fox"])
    open_report(replace(create_pets_data(audited_count=2, flagged_count=2), samples=samples))
    click_action(page, 0, "accept")
    table = b"id,label,split,reviewed\r\n0,cat,train,no\r\n1,dog,train,no\r\n"
    digest = hashlib.sha256(b'"pets"')
    digest.update(gzip.compress(table, compresslevel=6, mtime=0))
    digest.update(NoiseThumbnailReader(8).create_image(0, 8).tobytes())
    assert list(read_stored_decisions(page)) == [f"s3-jax-2/{digest.hexdigest()[:16]}/train/0"]


def test_decisions_persist_after_a_new_audit(page, open_report):
    open_report(create_pets_data())
    page.click("#start-review")
    press_keys(page, "a", "x", "a")
    # The samples and the classes are in another order, a file is new, and 2.png was relabelled.
    ids = [f"{index}.png" for index in range(14, -1, -1)]
    second_audit = create_pets_data(audited_count=13, class_names=("fox", "dog", "cat"), ids=ids)
    second_audit.samples.labels[12] = 1
    open_report(second_audit)
    assert save_table(page) == create_expected_table(
        second_audit, {14: ("dog", "yes"), 13: ("", "yes")}
    )


def test_decisions_do_not_apply_to_other_datasets(page, open_report):
    open_report(create_pets_data())
    click_action(page, 0, "leave-out")
    open_report(create_pets_data(root="/zoo"))
    assert save_table(page) == create_expected_table(create_pets_data(root="/zoo"), {})

    # Samples 0 and 3 have the same id, in two splits.
    arrays = create_pets_data(ids=[0, 1, 2, 0, *range(4, 14)], root=None)
    open_report(arrays)
    click_action(page, 0, "leave-out")
    open_report(arrays, NoiseThumbnailReader(8, seed=1))
    assert save_table(page) == create_expected_table(arrays, {})
    open_report(replace(arrays, error_probability=np.zeros(12)))
    assert save_table(page) == create_expected_table(arrays, {0: ("", "yes")})


def test_clear_affects_only_this_dataset_and_is_reversible_after_a_reload(page, open_report):
    # All three have the same title, and the first two the same directory.
    current, same_directory = (
        create_pets_data(),
        create_pets_data(ids=[f"other{index}.png" for index in range(14)]),
    )
    others = [same_directory, create_pets_data(root="/zoo/pets")]
    for data in (*others, current):
        open_report(data)
        click_action(page, 0, "leave-out")
    run_bulk_action(page, "#clear")
    assert save_table(page) == create_expected_table(current, {})
    for data in others:
        open_report(data)
        expect(page.locator("#restore")).to_be_hidden()
        assert save_table(page) == create_expected_table(data, {0: ("", "yes")})

    open_report(current)
    assert save_table(page) == create_expected_table(current, {})
    click_action(page, 1, "reject")
    expect(page.locator("#restore")).to_have_text("Restore 1 cleared decision")
    run_bulk_action(page, "#restore")
    assert save_table(page) == create_expected_table(current, {0: ("", "yes"), 1: ("dog", "yes")})


@pytest.mark.parametrize("max_bytes", [1_000_000, 300_000])
def test_clear_includes_decisions_on_samples_without_a_thumbnail(page, open_report, max_bytes):
    data = create_large_data(audited_count=1500, name_bytes=50)
    open_report(data, NoiseThumbnailReader(500), max_bytes=1_000_000)
    click_action(page, 0, "leave-out")
    all_ok = replace(data, verdicts=np.zeros(1500, int), error_probability=np.arange(1500) / 1e4)
    all_ok.neighbour_indices[:] = -1
    path = open_report(all_ok, NoiseThumbnailReader(500), max_bytes=max_bytes)
    assert 0 not in read_thumbnail_indices(page)
    assert get_sidecar_path(path).exists() == (max_bytes == 300_000)
    page.click("#clear")
    if get_sidecar_path(path).exists():
        page.set_input_files("#sidecar-input", get_sidecar_path(path))
    expect(page.locator("#bulk-title")).to_have_text("Clear 1 decision")
    page.click("#bulk-confirm")
    assert save_table(page) == create_expected_table(data, {})
    run_bulk_action(page, "#restore")
    assert save_table(page) == create_expected_table(data, {0: ("", "yes")})


def test_two_label_sets_for_the_same_files_keep_separate_decisions(page, open_report):
    species, colours = create_pets_data(), create_pets_data(class_names=("red", "tan", "grey"))
    for data in (species, colours):
        open_report(data)
        click_action(page, 0, "accept")
    run_bulk_action(page, "#clear")
    assert save_table(page) == create_expected_table(colours, {})
    open_report(species)
    assert save_table(page) == create_expected_table(species, {0: ("dog", "yes")})


def test_applied_bulk_decision_expires_when_the_sample_is_flagged_again(page, open_report):
    first = create_pets_data()
    open_report(first)
    click_action(page, 1, "accept")
    run_bulk_action(page)
    # The second audit has the accepted labels, and flags the same samples again.
    labels = np.array([1, 2, 0, 1, *first.samples.labels[4:]])
    suggested = np.array([0, 1, 2, 0, *labels[4:12]])
    second = replace(replace_columns(first, labels=labels), suggested_labels=suggested)
    open_report(second)
    page.select_option("#decision-filter", "undecided")
    assert get_card_indices(page) == [0, 2, 3]
    run_bulk_action(page)
    changes = {0: ("cat", "no"), 1: ("fox", "yes"), 2: ("fox", "no"), 3: ("cat", "no")}
    assert save_table(page) == create_expected_table(second, changes | {4: ("", "no")})

    open_report(first)  # the labels are back at their first values
    page.select_option("#decision-filter", "undecided")
    assert get_card_indices(page) == [0, 2, 3]


def test_decision_on_a_sample_without_a_thumbnail_requires_the_same_content(page, open_report):
    hashes = [bytes([index]) * 16 for index in range(14)]
    open_report(replace_columns(create_pets_data(), content_hashes=hashes))
    click_action(page, 3, "leave-out")
    click_action(page, 4, "accept")
    # Samples 3 and 4 are no longer audited, and sample 3 has other content.
    hashes[3] = b"\xff" * 16
    samples = replace_columns(create_pets_data(), content_hashes=hashes).samples
    data = replace(create_pets_data(audited_count=3, flagged_count=1), samples=samples)
    open_report(data)
    assert save_table(page) == create_expected_table(data, {4: ("", "yes")})


@pytest.mark.parametrize("action", ["apply", "discard"])
def test_decisions_without_a_content_hash_need_confirmation(page, open_report, action):
    data = create_pets_data()
    open_report(data)
    identity = hashlib.sha256(b'"pets"').hexdigest()[:16]
    prefix = f"s3-jax/{identity}/"
    items = {
        f"{prefix}/pets/0.png": '{"from":"cat","to":"cat","reviewed":true}',
        f"{prefix}/pets/13.png": '{"from":"dog","to":"fox","reviewed":false}',
        f"{prefix}/zoo/pets/1.png": '{"from":"dog","to":"","reviewed":true}',
    }
    page.evaluate("items => { Object.assign(localStorage, items) }", items)
    reload_report(page)
    expect(page.locator("#unverified")).to_contain_text("2 unverified decisions")
    page.locator("#clear").scroll_into_view_if_needed()
    expect(page.locator("#unverified")).to_be_in_viewport()
    expect(page.locator("#bulk-action")).to_have_text("Accept 4 undecided suggestions…")
    assert save_table(page) == create_expected_table(data, {})
    expect(page.locator("#toast")).to_contain_text("Not applied: 2 unverified decisions")

    page.click(f"#{action}-unverified")
    if action == "apply":
        page.click("#bulk-confirm")
    expect(page.locator("#unverified")).to_be_hidden()
    reload_report(page)
    changes = {0: ("cat", "yes"), 13: ("fox", "no")} if action == "apply" else {}
    assert save_table(page) == create_expected_table(data, changes)
    expect(page.locator("#unverified")).to_be_hidden()
    assert items.items() <= read_stored_decisions(page).items()


def test_two_tabs_share_their_decisions(page, open_report):
    other = page.context.new_page()
    other.goto(open_report(create_pets_data()).as_uri())
    click_action(other, 0, "accept")
    page.bring_to_front()
    click_action(page, 1, "leave-out")
    expect(page.locator("#progress")).to_have_text("2 of 5 decided")
    assert save_table(page) == create_expected_table(
        create_pets_data(), {0: ("dog", "yes"), 1: ("", "yes")}
    )
