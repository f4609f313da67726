import csv
import gzip
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import s3_jax
from s3_jax import UserError
from s3_jax.cli import main
from s3_jax.inference.predictor import HostPredictor
from s3_jax.report.base_table import compress_base_table
from tests.support.samples import create_tiny_config

AUDIT_OPTIONS = {"encoder": "resnet18", "size": 32}
COLOURS = {"=red": (200, 30, 30), "blue": (30, 30, 200), "green": (30, 200, 30)}


def write_image(path, name, seed, image_size=40):
    noise = np.random.default_rng(seed).integers(-30, 30, size=(8, 8, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(COLOURS[name] + noise)).resize((image_size, image_size)).save(path)


@pytest.fixture
def dataset_root(tmp_path):
    """Three images are in the wrong class directory, one of them in the test split."""
    root = tmp_path / "colours"
    for index in range(120):
        name = list(COLOURS)[index % 3]
        split = "test" if index >= 90 else "train"
        given_label = "blue" if index in (0, 2, 90) else name
        write_image(root / split / given_label / f"{index}.png", name, index)
    return root


@pytest.fixture
def embedded_counts(monkeypatch):
    """The number of images in each batch that reaches the encoder."""
    counts = []
    predict_batches = HostPredictor.predict_batches

    def count_and_predict(self, variables, chunks, *arguments):
        counts.append(sum(map(len, chunks)))
        return predict_batches(self, variables, chunks, *arguments)

    monkeypatch.setattr(HostPredictor, "predict_batches", count_and_predict)
    return counts


@pytest.fixture
def reports(monkeypatch):
    """The report data of each audit, recorded instead of written."""
    recorded = []
    monkeypatch.setattr(
        "s3_jax.api.audit_images.write_results",
        lambda _, report_data, __: recorded.append(report_data),
    )
    return recorded


def get_flagged_suggestions(run):
    return {row["id"]: row["suggested_label"] for row in run.labels if row["verdict"] != "ok"}


def test_directory_is_audited_evaluated_and_predicted(dataset_root, monkeypatch, capsys):
    monkeypatch.chdir(dataset_root.parent)
    (dataset_root / "train/blue/broken.jpg").write_bytes(b"not an image")
    write_image(dataset_root.parent / "new.png", "green", 999)
    before = {path: path.read_bytes() for path in dataset_root.rglob("*.*")}

    assert main(["audit", "colours", "--encoder=resnet18", "--size=32"]) == 0
    assert "3 of 120 labels look wrong" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in dataset_root.rglob("*.*")}
    run = s3_jax.load("runs/audit-colours")
    assert get_flagged_suggestions(run) == {
        "train/blue/0.png": "=red",
        "train/blue/2.png": "green",
        "test/blue/90.png": "=red",
    }
    assert {row["split"] for row in run.labels} == {"train", "test"}
    assert "broken.jpg" in (run.workdir / "skipped.csv").read_text()
    assert (run.workdir / "report.html").stat().st_size > 50_000

    assert main(["evaluate", "runs/audit-colours"]) == 0
    assert json.loads(capsys.readouterr().out)["test_accuracy"] == pytest.approx(29 / 30)
    assert main(["predict", "runs/audit-colours", "new.png", "colours/train/blue/0.png"]) == 0
    rows = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert [row["label"] for row in rows] == ["green", "'=red"]


def test_no_image_is_embedded_twice(dataset_root, tmp_path, embedded_counts, monkeypatch):
    predict_batches = HostPredictor.predict_batches

    def predict_or_interrupt(*arguments):
        if len(embedded_counts) == 3:
            raise KeyboardInterrupt
        return predict_batches(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(HostPredictor, "predict_batches", predict_or_interrupt)
        patch.setattr("s3_jax.inference.predictor._MAX_CPU_BATCH_SIZE", 4)
        s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS)
    s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS)
    assert sum(embedded_counts) == 120

    moved = dataset_root.rename(tmp_path / "moved")
    (moved / "train/blue/0.png").rename(moved / "train/=red/renamed.png")
    write_image(moved / "train/blue/1.png", "green", 500)
    run = s3_jax.audit_images(moved, tmp_path / "work", **AUDIT_OPTIONS)
    assert set(get_flagged_suggestions(run)) == {
        "train/blue/1.png",
        "train/blue/2.png",
        "test/blue/90.png",
    }
    assert run.evaluate()["test_size"] == 30
    assert sum(embedded_counts) == 121

    for index in range(4):
        write_image(moved / f"train/new/{index}.png", "=red", 600 + index)
    assert "new" in s3_jax.audit_images(moved, tmp_path / "work", **AUDIT_OPTIONS).class_names
    assert sum(embedded_counts) == 125


def test_test_labels_change_neither_the_classifier_nor_the_training_verdicts(
    dataset_root, tmp_path
):
    def audit_and_read_results():
        run = s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS)
        rows = [row for row in run.labels if row["split"] == "train"]
        return rows, (run.workdir / "classifier.safetensors").read_bytes()

    first = audit_and_read_results()
    for file in list(dataset_root.glob("test/green/*")):
        file.rename(dataset_root / "test/blue" / file.name)
    assert audit_and_read_results() == first


def test_table_with_groups_reviewed_labels_and_duplicates(dataset_root, tmp_path, reports):
    files = sorted(dataset_root.glob("train/*/*"))
    shutil.copy(dataset_root / "train/green/5.png", dataset_root / "copy.png")
    rows = [(file, file.parent.name.replace("=", "'="), "", file.stem == "0") for file in files]
    for frame in range(12):
        write_image(dataset_root / f"frame{frame}.png", "green", 700, image_size=41 + frame)
        rows.append((f"frame{frame}.png", "blue", "video", "no"))
    with (dataset_root / "table.csv").open("w", newline="") as file:
        header = ("Path", "Label", "Group", "Reviewed")
        csv.writer(file).writerows([header, *rows, ("copy.png", "green", "", "")])

    run = s3_jax.audit_images(dataset_root / "table.csv", tmp_path / "work", **AUDIT_OPTIONS)
    (report_data,) = reports
    ids = np.array(report_data.samples.ids)
    mislabelled = {
        *(f"frame{frame}.png" for frame in range(12)),
        str(dataset_root / "train/blue/2.png"),
    }
    assert set(ids[report_data.verdicts > 0]) == mislabelled
    exact = [
        set(ids[cluster.indices]) for cluster in report_data.duplicate_sets if cluster.is_exact
    ]
    assert exact == [{"copy.png", str(dataset_root / "train/green/5.png")}]
    assert (run.class_names, report_data.title) == (list(COLOURS), "colours")
    assert run.evaluate()["split"] == "held-out"


def test_workdir_rejects_other_data_training_and_a_corrupt_cache(dataset_root, tmp_path):
    workdir = s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS).workdir
    before = (workdir / "labels.csv").read_bytes()
    for index in range(6):
        name = list(COLOURS)[index % 2]
        write_image(tmp_path / "other" / name / f"{index}.png", name, 200 + index)
    with pytest.raises(UserError, match="audit of other images"):
        s3_jax.audit_images(tmp_path / "other", workdir, **AUDIT_OPTIONS)
    with pytest.raises(UserError, match="holds an audit"):
        s3_jax.train(create_tiny_config(), workdir)
    assert (workdir / "labels.csv").read_bytes() == before

    (workdir / "cache.sqlite").write_bytes(b"corrupt" * 1000)
    with pytest.raises(UserError, match="delete it"):
        s3_jax.audit_images(dataset_root, workdir, **AUDIT_OPTIONS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing does not exist"),
        ([".", "--encoder=dino"], "dinov2_small"),
        ([".", "--size=3"], "from 28 to 1,024"),
        ([".", "--config.epochs=3"], "does not use epochs"),
        ([".", "--sise=3"], "See s3-jax audit --help"),
        (["."], "has no images"),
    ],
)
def test_invalid_arguments_exit_with_an_error_and_write_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert main(["audit", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_base_table_round_trips_any_file_and_class_name(dataset_root, tmp_path, reports):
    (dataset_root / "train/green").rename(dataset_root / "train/gr\udcfcn")
    (dataset_root / "test/green").rename(dataset_root / "test/gr\udcfcn")
    for index, name in [(1, "two\nlines"), (4, "back\\slash"), (7, "caf\udce9"), (10, "猫")]:
        (dataset_root / f"train/blue/{index}.png").rename(dataset_root / f"train/blue/{name}.png")
    s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS)
    (tmp_path / "corrected.csv").write_bytes(
        gzip.decompress(compress_base_table(reports[0].samples))
    )
    s3_jax.audit_images(tmp_path / "corrected.csv", tmp_path / "work", **AUDIT_OPTIONS)

    def get_rows(report_data):
        samples = report_data.samples
        return sorted(zip(samples.paths, samples.labels, samples.splits, strict=True))

    assert [len(report_data.verdicts) for report_data in reports] == [120, 120]
    assert get_rows(reports[0]) == get_rows(reports[1])
    assert reports[0].samples.class_names == reports[1].samples.class_names


def test_corrected_table_applies_suggestions_and_is_relocatable(dataset_root, tmp_path):
    run = s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS)
    (dataset_root / "train/blue/2.png").rename(dataset_root / "train/=red/2.png")  # since the audit
    (dataset_root / "corrected.csv").write_bytes(run.corrected_table())

    with (dataset_root / "corrected.csv").open() as file:
        rows = list(csv.DictReader(file))
    labels = {
        row["path"].removeprefix(f"{dataset_root}/"): row["label"].lstrip("'") for row in rows
    }
    assert {Path(row["path"]) for row in rows} == set(dataset_root.rglob("*.png"))
    changed = {path: label for path, label in labels.items() if label != path.split("/")[1]}
    assert changed == {"train/blue/0.png": "=red", "test/blue/90.png": "=red"}
    moved = dataset_root.rename(tmp_path / "moved")
    second_run = s3_jax.audit_images(moved / "corrected.csv", tmp_path / "work", **AUDIT_OPTIONS)
    assert get_flagged_suggestions(second_run) == {"train/=red/2.png": "green"}


def test_one_pixel_image_and_test_only_class_are_accepted(dataset_root, tmp_path, capsys):
    write_image(dataset_root / "train/green/dot.png", "green", 1, image_size=1)
    (dataset_root / "test/grey").mkdir()
    for shade in range(4):
        Image.effect_noise((40, 40), 60 + shade).save(dataset_root / f"test/grey/{shade}.png")
    run = s3_jax.audit_images(dataset_root, tmp_path / "work", **AUDIT_OPTIONS)
    assert len(run.labels) == 125
    assert not [name for name in get_flagged_suggestions(run) if "grey" in name]
    assert "No training image has the labels 'grey'," in capsys.readouterr().err
    assert run.evaluate()["per_class_accuracy"]["grey"] == 0
