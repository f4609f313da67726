"""Decisions, suggestions and a workdir's results are keyed by the content of the image files."""

import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image

import s3_jax
from s3_jax import UserError
from s3_jax.api.training_results import hash_samples
from s3_jax.config.schema import validate_config
from s3_jax.data.loading import open_dataset
from tests.support.browser import download_file, monitor_page, open_chromium_tab
from tests.support.samples import MINIMAL_STEP, create_tiny_config, write_images

AUDIT_OPTIONS = {"encoder": "resnet18", "size": 32}
TRAINING_CONFIG = {"epochs": 1, "data.limit": None, "data.validation_share": 0.0}
COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200), "green": (30, 200, 30)}
MISLABELLED = {"train/blue/0.png": "red", "train/blue/2.png": "green", "test/blue/90.png": "red"}


def write_image(path, colour, seed):
    noise = np.random.default_rng(seed).integers(-30, 30, size=(8, 8, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.uint8(COLOURS[colour] + noise)).resize((40, 40)).save(path)


def write_dataset(root, seed=0):
    for index in range(120):
        colour = list(COLOURS)[index % 3]
        split = "test" if index >= 90 else "train"
        label = "blue" if index in (0, 2, 90) else colour
        write_image(root / split / label / f"{index}.png", colour, [seed, index])
    return root


def get_changed_labels(table):
    """The labels that differ from the class directory, by the last three parts of the path."""
    rows = csv.DictReader(io.StringIO(table.decode()))
    labels = {"/".join(row["path"].split("/")[-3:]): row["label"] for row in rows}
    return {path: label for path, label in labels.items() if label != path.split("/")[-2]}


def delete_files(directory, names):
    for name in names:
        (directory / name).unlink(missing_ok=True)


@pytest.fixture
def run(tmp_path):
    return s3_jax.audit_images(write_dataset(tmp_path / "data"), tmp_path / "work", **AUDIT_OPTIONS)


@pytest.fixture
def page():
    with open_chromium_tab() as tab, monitor_page(tab) as page:
        yield page


def test_decision_applies_only_while_the_file_has_the_same_content(run, page, tmp_path):
    def audit_and_save(size):
        s3_jax.audit_images(tmp_path / "data", run.workdir, encoder="resnet18", size=size)
        page.reload()
        return get_changed_labels(download_file(page))

    page.goto(run.report.path.as_uri())
    for name in MISLABELLED:
        page.locator(".card", has_text=name).locator('button[value="accept"]').click()
    file = tmp_path / "data/train/blue/0.png"
    original = file.read_bytes()
    write_image(file, "blue", 999)
    assert audit_and_save(size=32) == {"train/blue/2.png": "green", "test/blue/90.png": "red"}
    file.write_bytes(original)
    assert audit_and_save(size=40) == MISLABELLED


@pytest.mark.parametrize("deleted", [[], ["content_hashes.csv"]])
def test_corrected_table_skips_replaced_files(run, tmp_path, capsys, deleted):
    delete_files(run.workdir, deleted)
    assert get_changed_labels(run.corrected_table()) == MISLABELLED
    write_image(tmp_path / "data/train/blue/0.png", "blue", 999)
    expected = {"train/blue/2.png": "green", "test/blue/90.png": "red"}
    assert get_changed_labels(run.corrected_table()) == expected
    assert "Skipped the suggestions for 1 files" in capsys.readouterr().err


def test_corrected_table_ignores_verdicts_cached_before_another_audit(run, tmp_path):
    assert sum(row["verdict"] == "mislabelled" for row in run.labels) == 3
    shutil.copy(tmp_path / "data/train/blue/1.png", tmp_path / "data/train/blue/0.png")
    assert "train/blue/0.png" not in get_changed_labels(run.corrected_table())
    s3_jax.audit_images(tmp_path / "data", run.workdir, **AUDIT_OPTIONS)
    assert "train/blue/0.png" not in get_changed_labels(run.corrected_table())


def test_file_replaced_during_training_inherits_no_suggestion(tmp_path):
    root = tmp_path / "data"
    ids, images, _ = write_images(root)
    replaced, kept = ids[:2]

    def replace_image(_):
        Image.fromarray(255 - images[0]).save(root / replaced)

    config = create_tiny_config(
        {
            **TRAINING_CONFIG,
            **MINIMAL_STEP,
            "data.source": "custom",
            "data.path": str(root),
            "data.image_size": 12,
            "noise.kind": "none",
        }
    )
    run = s3_jax.train(config, tmp_path / "work", on_epoch=replace_image)
    # Fixed verdicts, since one epoch of training need not flag these two.
    (run.workdir / "labels.csv").write_text(
        "id,split,given_label,suggested_label,verdict,error_probability\n"
        + "".join(f"{name},train,ant,bee,mislabelled,0.9\n" for name in (replaced, kept))
    )
    assert get_changed_labels(run.corrected_table()) == {f"data/{kept}": "bee"}
    delete_files(run.workdir, ["content_hashes.csv"])
    assert get_changed_labels(run.corrected_table()) == {f"data/{kept}": "bee"}


@pytest.mark.parametrize(
    "deleted",
    [["cache.sqlite"], ["cache.sqlite", "content_hashes.csv"], ["cache.sqlite", "labels.csv"]],
)
def test_workdir_rejects_another_dataset_after_files_are_deleted(run, tmp_path, deleted):
    delete_files(run.workdir, deleted)
    before = {path.name: path.read_bytes() for path in run.workdir.glob("[!.]*")}
    other = write_dataset(tmp_path / "other/data", seed=1)  # the same names and labels
    with pytest.raises(UserError, match="audit of other images"):
        s3_jax.audit_images(other, run.workdir, **AUDIT_OPTIONS)
    assert {path.name: path.read_bytes() for path in run.workdir.glob("[!.]*")} == before

    moved = (tmp_path / "data").rename(tmp_path / "moved")
    second_run = s3_jax.audit_images(moved, run.workdir, encoder="resnet18", size=40)
    assert len(second_run.labels) == 120


def test_workdir_with_results_but_no_hashes_is_not_overwritten(run, tmp_path):
    delete_files(run.workdir, ["cache.sqlite", "content_hashes.csv", "fingerprints.bin"])
    with pytest.raises(UserError, match="Choose another workdir"):
        s3_jax.audit_images(write_dataset(tmp_path / "other", 1), run.workdir, **AUDIT_OPTIONS)


@pytest.mark.parametrize(("limit", "hashed_count"), [(None, 60), (20, 24)])
def test_limited_run_hashes_only_its_training_and_held_out_files(tmp_path, limit, hashed_count):
    write_images(tmp_path)
    config = validate_config(
        s3_jax.get_config("custom", {"data.path": tmp_path, "data.limit": limit})
    )
    hashes = hash_samples(open_dataset(config), config).content_hashes
    assert (len(hashes), sum(map(bool, hashes))) == (60, hashed_count)
