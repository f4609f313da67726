"""Audits, training and corrected tables for data that is not a directory of files."""

import csv
import shutil
from pathlib import Path

import pandas as pd
import pytest

import s3_jax
from s3_jax import UserError
from s3_jax.api import training
from s3_jax.cli import main
from s3_jax.config.record import read_record
from s3_jax.data.loading import open_run_table
from s3_jax.storage.workdir import Workdir
from tests.support.layouts import open_path
from tests.support.samples import create_tiny_config, write_images

AUDIT_OPTIONS = {"encoder": "resnet18", "size": 32}
VERDICTS = "id,split,given_label,suggested_label,verdict,error_probability\n"


def read_contents(table):
    files = (file() if callable(file) else Path(file).read_bytes() for file in table.files)
    return {
        content: table.class_names[label]
        for content, label in zip(files, table.labels, strict=True)
    }


@pytest.fixture
def frame(tmp_path, monkeypatch):
    ids, _, _ = write_images(tmp_path / "set")
    monkeypatch.chdir(tmp_path / "set")
    return pd.DataFrame({"path": list(map(Path, ids)), "label": [Path(id).parts[0] for id in ids]})


@pytest.mark.parametrize("kind", ["archive", "paths", "bytes"])
def test_a_corrected_table_is_read_back_from_any_directory(frame, tmp_path, monkeypatch, kind):
    expected = {path.read_bytes(): label for path, label in frame.to_numpy()}
    data = frame
    if kind == "archive":
        data = shutil.make_archive(tmp_path / "pets", "zip", tmp_path / "set")
    elif kind == "bytes":
        data = pd.DataFrame({"image": list(expected), "label": list(expected.values())})
    run = s3_jax.audit_images(data, tmp_path / "work", **AUDIT_OPTIONS)
    assert len(run.labels) == 60

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    ids = [row["id"] for row in run.labels if row["given_label"] == "ant"]
    rows = f"{ids[0]},train,ant,bee,mislabelled,0.9\n{ids[1]},train,ant,bee,mislabelled,0.6\n"
    (run.workdir / "labels.csv").write_text(VERDICTS + rows)
    for flags, change_count in [([], 2), (["--min-probability=0.9"], 1)]:
        assert main(["correct", str(run.workdir), "--out=out.csv", *flags]) == 0
        actual = read_contents(open_path("out.csv"))
        assert actual.keys() == expected.keys()
        changes = [
            (expected[key], label) for key, label in actual.items() if label != expected[key]
        ]
        assert changes == [("ant", "bee")] * change_count


def test_correct_replaces_no_input_and_does_not_become_one(frame, tmp_path, capsys):
    frame.to_csv("table.csv", index=False)
    before = read_contents(open_path("."))
    workdir = s3_jax.audit_images(".", tmp_path / "work", **AUDIT_OPTIONS).workdir
    for flag, message in [
        ("--out=table.csv", "would replace"),
        (f"--out={workdir}/labels.csv", "would replace"),
        ("--out=ant/1.png", "ends in .csv"),
        ("--min-probability=2", "from 0 to 1"),
    ]:
        assert main(["correct", str(workdir), "--out=new.csv", flag]) == 2
        assert message in capsys.readouterr().err
    (workdir / "labels.csv").write_text(f"{VERDICTS}{frame.path[0]},train,ant,bee,mislabelled,1\n")
    assert main(["correct", str(workdir), "--out=new.csv"]) == 0
    with open("new.csv") as file:
        assert (
            sum(row["label"] not in row["path"].split("/")[-2] for row in csv.DictReader(file)) == 1
        )
    assert read_contents(open_path(".")) == before


def test_a_stopped_run_on_frames_opens_its_data_without_them(frame, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(training, "train_to_end", interrupt)
    config = create_tiny_config({"data.limit": None, "data.image_size": 12})
    with pytest.raises(KeyboardInterrupt):
        s3_jax.train(config, tmp_path / "work", {"train": frame[:50], "test": frame[50:]})
    expected = {path.read_bytes(): label for path, label in frame.to_numpy()}
    monkeypatch.chdir(tmp_path)
    table = open_run_table(read_record(Workdir(tmp_path / "work")))
    assert read_contents(table) == expected
    assert table.splits.tolist() == ["train"] * 50 + ["test"] * 10


def test_an_invalid_frame_leaves_no_workdir(frame, tmp_path):
    with pytest.raises(UserError, match="no label column"):
        s3_jax.audit_images(
            frame.assign(a="p", b="q").drop(columns="label"), tmp_path / "runs/work"
        )
    assert not (tmp_path / "runs").exists()
