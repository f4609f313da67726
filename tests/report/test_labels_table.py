import csv
from dataclasses import replace

import numpy as np

from s3_jax.report.labels import read_labels, write_labels
from tests.support.report_data import create_pets_data, replace_columns


def test_class_names_are_escaped_for_spreadsheets_and_round_trip(tmp_path):
    class_names = ["=1+1", "'=1+1", " @x", 'a,"b"\nc', "né", -3]
    ids = [0, "007", "-a.png", "\udcff.png", "'b.png", 5]
    labels = np.arange(6)
    data = create_pets_data(audited_count=6, class_names=class_names, ids=[*ids, 6, 7], root=None)
    data = replace(
        replace_columns(data, splits=["train"] * 5 + ["test"] * 3),
        verdicts=labels // 2,
        suggested_labels=labels[::-1],
        error_probability=labels / 10,
    )
    write_labels(tmp_path / "labels.csv", data)

    with (tmp_path / "labels.csv").open(newline="", encoding="utf-8", errors="replace") as file:
        cells = [row["given_label"] for row in csv.DictReader(file)]
    assert cells == ["-3", "né", 'a,"b"\nc', "' @x", "''=1+1", "'=1+1"]
    rows = read_labels(tmp_path / "labels.csv", class_names)
    assert [row["given_label"] for row in rows] == class_names[::-1]
    assert [row["suggested_label"] for row in rows] == class_names
    assert [row["id"] for row in rows] == ids[::-1]
    assert [(row["split"], row["verdict"]) for row in rows[::2]] == [
        ("test", "out_of_set"),
        ("train", "mislabelled"),
        ("train", "ok"),
    ]
