"""`Run.corrected_table()` and the page implement corrections separately. They must agree."""

import csv
import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import s3_jax
from s3_jax.api.results import write_results
from s3_jax.api.runs.corrections import CorrectionOptions, create_corrected_table
from s3_jax.config.record import AUDIT, Record, write_record
from s3_jax.config.schema import validate_config
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.loading import open_table
from s3_jax.report.report_data import VERDICTS, DuplicateSet, ReportData
from s3_jax.storage.workdir import Workdir
from tests.support.browser import parse_table
from tests.support.report_data import NoiseThumbnailReader
from tests.support.report_page import (
    run_bulk_action,
    save_table,
    wait_until_ready,
)

CAT, FORMULA, QUOTED = "猫", "=dog", 'fox, "red"'
ESCAPED_FORMULA = "'=dog"


class Case(NamedTuple):
    file_name: str
    label: str
    verdict: str | None  # None for a sample that is not audited
    suggested: str | None
    expected_cell: str
    split: str = "train"
    group: str = ""
    reviewed: bool = False


CASES = [
    Case("ok.png", CAT, "ok", None, CAT),
    Case("unaudited.png", QUOTED, None, None, QUOTED, split="test"),
    Case("ok.png", FORMULA, "ok", None, ESCAPED_FORMULA, group="clip, 1"),
    Case("wrong.png", CAT, "mislabelled", FORMULA, ESCAPED_FORMULA, group="clip, 1"),
    Case("wrong.png", FORMULA, "mislabelled", QUOTED, QUOTED, split="test"),
    Case("out of set.png", QUOTED, "out_of_set", None, "", group="clip 2"),
    Case('a, "b" é.png', QUOTED, "mislabelled", CAT, CAT),
    Case("-1+1 100%.png", FORMULA, "out_of_set", None, "", split="validation"),
    Case("two\nlines.png", CAT, "mislabelled", QUOTED, QUOTED),
    Case("caf\udce9.png", FORMULA, "mislabelled", CAT, CAT),
    Case("back\\slash.png", QUOTED, "mislabelled", FORMULA, ESCAPED_FORMULA),
    Case("reviewed wrong.png", CAT, "mislabelled", QUOTED, CAT, reviewed=True),
    Case("reviewed out of set.png", QUOTED, "out_of_set", None, QUOTED, reviewed=True),
]
# A table holds the paths of these as file: URLs.
URL_FILE_NAMES = {"two\nlines.png", "caf\udce9.png", "back\\slash.png"}


def get_path(root, case):
    return root / case.split / case.label / case.file_name


def get_path_cell(root, case, is_absolute):
    path = get_path(root, case)
    if case.file_name in URL_FILE_NAMES:
        return path.as_uri()
    return str(path if is_absolute else path.relative_to(root))


def write_images(root, cases):
    for index, case in enumerate(cases):
        path = get_path(root, case)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), index).save(path)


def write_label_table(root, cases):
    path = root / "labels.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "split", "reviewed", "group"])
        for case in cases:
            path_cell = get_path_cell(root, case, is_absolute=False)
            writer.writerow([path_cell, case.label, case.split, case.reviewed, case.group])
    return path


def write_workdir(workdir, data_path, cases_by_path, duplicate_sets=()):
    """Write an audit's results with fixed verdicts. Returns the cases in the source's order."""
    config = validate_config(s3_jax.get_config("custom", {"data.path": str(data_path)}))
    table = open_table(config)
    table = replace(table, content_hashes=np.array(hash_contents(table.files), object))
    cases = [cases_by_path[os.path.normpath(file)] for file in table.files]
    audited_cases = [case for case in cases if case.verdict]
    audited_indices = np.flatnonzero([bool(case.verdict) for case in cases])
    data = ReportData(
        title="pets",
        samples=table.take(table.get_order_starting_with(audited_indices)),
        verdicts=np.array([VERDICTS.index(case.verdict) for case in audited_cases]),
        suggested_labels=np.array(
            [table.class_names.index(case.suggested or case.label) for case in audited_cases]
        ),
        error_probability=np.linspace(0.1, 0.9, len(audited_cases)),
        noise_matrix=np.eye(len(table.class_names)),
        neighbour_indices=np.full((len(audited_cases), 1), -1),
        duplicate_sets=duplicate_sets,
    )
    workdir.path.mkdir()
    write_record(workdir, Record(config, table.class_names, {"image_shape": [8, 8, 3]}, AUDIT))
    write_results(workdir, data, NoiseThumbnailReader(8))
    return cases


def create_expected_rows(root, cases):
    rows = [["path", "label", "split", "reviewed", "group"]]
    for case in cases:
        path_cell = get_path_cell(root, case, is_absolute=True)
        reviewed = "yes" if case.reviewed else "no"
        rows.append([path_cell, case.expected_cell, case.split, reviewed, case.group])
    has_groups = any(case.group for case in cases)
    return rows if has_groups else [row[:-1] for row in rows]


@pytest.mark.parametrize("source", ["table", "directories"])
def test_bulk_accept_and_corrected_table_give_the_same_rows(page, tmp_path, source):
    root, workdir = tmp_path / "pets", Workdir(tmp_path / "work")
    cases = CASES
    if source == "directories":  # they have no `reviewed` or `group` column
        cases = [case._replace(group="") for case in CASES if not case.reviewed]
    write_images(root, cases)
    data_path = write_label_table(root, cases) if source == "table" else root
    cases_by_path = {str(get_path(root, case)): case for case in cases}
    source_order = write_workdir(workdir, data_path, cases_by_path)
    assert len(source_order) == len(cases)

    python_rows = parse_table(create_corrected_table(workdir))
    page.goto(workdir.report.as_uri())
    wait_until_ready(page)
    run_bulk_action(page)
    page_rows = save_table(page)

    # The documented difference: the page has unaudited samples last.
    page_order = sorted(source_order, key=lambda case: case.verdict is None)
    assert python_rows == create_expected_rows(root, source_order)
    assert page_rows == create_expected_rows(root, page_order)


@pytest.mark.parametrize("seed", range(3))
def test_page_and_correct_agree_on_the_same_options(page, tmp_path, seed):
    root, workdir, rng = tmp_path / "pets", Workdir(tmp_path / "work"), np.random.default_rng(seed)
    write_images(root, CASES)
    duplicate_sets = [
        DuplicateSet(indices, False, np.array([1, 0.95, rng.choice([0.8, 0.949])]))
        for indices in rng.permutation(len(CASES))[:12].reshape(4, 3)
    ]
    cases_by_path = {str(get_path(root, case)): case for case in CASES}
    write_workdir(workdir, write_label_table(root, CASES), cases_by_path, duplicate_sets)
    keep_out_of_set = seed == 0
    options = CorrectionOptions(0.3, keep_out_of_set, keep_one_duplicate=True, min_similarity=0.95)

    page.goto(workdir.report.as_uri())
    wait_until_ready(page)
    page.select_option("#verdict-filter", "mislabelled" if keep_out_of_set else "flagged")
    page.fill("#probability-filter", "30")
    run_bulk_action(page)
    page.click("#duplicates-tab")
    page.fill("#threshold-filter", "0.95")
    run_bulk_action(page)
    assert sorted(save_table(page)) == sorted(parse_table(create_corrected_table(workdir, options)))
