"""No score on a user's data includes a duplicate of a training image."""

import shutil

import numpy as np
import pytest
from PIL import Image

import s3_jax
from s3_jax.data.decoding import read_image
from s3_jax.data.fingerprints import compute_pixel_hashes
from tests.support.scenes import CLASS_NAMES, create_clip, create_scene, recompress, save_image

AUDIT_OPTIONS = {"encoder": "resnet18", "size": 32}
TRAINING_OPTIONS = {
    "epochs": 2,
    "data.image_size": 16,
    "model.encoder": "small_convnet",
    "model.width": 4,
    "augment.policy": "none",
}

pytestmark = pytest.mark.usefixtures("single_device")


def run_training(path, workdir, on_epoch=None):
    config = s3_jax.get_config("custom:cross_entropy", {"data.path": path, **TRAINING_OPTIONS})
    return s3_jax.train(config, workdir, on_epoch=on_epoch)


def run_audit(path, workdir):
    return s3_jax.audit_images(path, workdir, **AUDIT_OPTIONS)


def write_splits(root):
    """90 training images. Of 45 test images, 9 are exact duplicates and 6 are recompressed ones."""
    for index in range(120):
        scene = create_scene(index, index % 3)
        name = f"{CLASS_NAMES[index % 3]}/{index}.png"
        save_image(scene, root / ("train" if index < 90 else "test") / name)
        if index < 15:
            save_image(scene if index < 9 else recompress(scene), root / "test" / name)
    return root


def write_clips(root, frame_count, clip_count=30):
    """Every fifth clip is in the wrong directory."""
    for clip in range(clip_count):
        label = CLASS_NAMES[(clip + (clip % 5 == 0)) % 3]
        for frame, image in enumerate(create_clip(create_scene(clip, clip % 3), frame_count)):
            save_image(image, root / label / f"{clip}_{frame}.png")
    return root


def count_training_frames(run, root):
    """For each clip. fingerprints.bin has one hash for each training image."""
    files = sorted(root.glob("*/*.png"))
    size = (run.config.data.image_size,) * 2
    hashes = compute_pixel_hashes(read_image(str(file), size) for file in files)
    is_training = np.isin(hashes, np.fromfile(run.workdir / "fingerprints.bin", "<u8"))
    return np.bincount([int(file.stem.split("_")[0]) for file in files], is_training).astype(int)


@pytest.mark.parametrize("create_run", [run_training, run_audit])
def test_every_score_excludes_and_counts_duplicates(create_run, tmp_path, capsys):
    root = write_splits(tmp_path / "data")
    run = create_run(root, tmp_path / "run")
    assert "15 in more than one split" in capsys.readouterr().err

    scores = run.evaluate()
    assert (scores["test_size"], scores["duplicate_count"]) == (30, 15)
    assert "leaves out 15 of its 45 images" in capsys.readouterr().err
    assert run.evaluate(root) == scores
    if run.metrics:
        assert run.metrics[-1]["test_accuracy"] == scores["test_accuracy"]

    (run.workdir / "spectra.safetensors").unlink()
    assert run.evaluate() == scores

    for index in range(15):
        (root / f"test/{CLASS_NAMES[index % 3]}/{index}.png").unlink()
    assert run.evaluate() == scores | {"duplicate_count": 0}


def test_training_counts_duplicates_in_an_unscored_split(tmp_path, capsys):
    root = write_splits(tmp_path / "data")
    (root / "test").rename(root / "val")
    save_image(Image.new("RGB", (64, 64)), root / "val/red/blank.png")
    for index in range(200, 206):
        save_image(
            create_scene(index, index % 3), root / f"test/{CLASS_NAMES[index % 3]}/{index}.png"
        )
    run = run_training(root, tmp_path / "run")
    assert "15 in more than one split" in capsys.readouterr().err
    assert (run.workdir / "quality.csv").read_text().splitlines()[1:] == [
        "val/red/blank.png,blank,1.0000"
    ]
    assert run.corrected_table(1, keep_one_duplicate=True).count(b",,train,") == 15
    assert run.evaluate()["validation"]["duplicate_count"] == 15


def test_test_split_of_only_duplicates_gives_no_score(tmp_path, capsys):
    root = write_splits(tmp_path / "data")
    shutil.rmtree(root / "test")
    shutil.copytree(root / "train", root / "test")
    run = run_training(root, tmp_path / "run")
    assert "leaves out 90 of its 90 images" in capsys.readouterr().err
    assert "test_accuracy" not in run.metrics[-1]
    with pytest.raises(s3_jax.UserError, match="trained on all of these"):
        run.evaluate()


@pytest.mark.parametrize(("create_run", "frame_count"), [(run_training, 8), (run_audit, 12)])
def test_holdout_contains_only_complete_clips(create_run, frame_count, tmp_path):
    root = write_clips(tmp_path / "data", frame_count)
    run = create_run(root, tmp_path / "run")
    scores = s3_jax.load(run.workdir).evaluate()
    counts = count_training_frames(run, root)
    assert set(counts) == {0, frame_count}
    assert (scores["split"], scores["duplicate_count"]) == ("held-out", 0)
    assert scores["test_size"] == frame_count * np.count_nonzero(counts == 0) <= 4 * frame_count


def test_audit_finds_wrong_labels_of_drifting_clips(tmp_path):
    run = run_audit(write_clips(tmp_path / "data", 22, clip_count=120), tmp_path / "run")
    clips = np.array([int(row["id"].split("/")[1].split("_")[0]) for row in run.labels])
    is_flagged = np.array([row["verdict"] != "ok" for row in run.labels])
    assert is_flagged[clips % 5 == 0].mean() > 0.6
    assert is_flagged[clips % 5 != 0].mean() < 0.15


@pytest.mark.parametrize("is_grouped_at_start", [True, False])
def test_resumed_run_keeps_its_holdout(is_grouped_at_start, tmp_path, monkeypatch):
    """Another machine, or another release, may find other near-duplicates."""

    def interrupt_training(_):
        raise KeyboardInterrupt

    def set_grouping(is_grouped):
        monkeypatch.setattr("s3_jax.data.duplicates._MIN_GAP", 2 if is_grouped else np.inf)

    root = write_clips(tmp_path / "data", 8)
    workdir = tmp_path / "run"
    set_grouping(is_grouped_at_start)
    with pytest.raises(KeyboardInterrupt):
        run_training(root, workdir, interrupt_training)
    expected = (workdir / "fingerprints.bin").read_bytes()
    set_grouping(not is_grouped_at_start)
    run = run_training(root, workdir)
    assert (workdir / "fingerprints.bin").read_bytes() == expected
    assert (set(count_training_frames(run, root)) == {0, 8}) == is_grouped_at_start
    # With grouping, each sample of an ungrouped hold-out is a duplicate of a training sample.
    assert ("test_accuracy" in run.metrics[-1]) == is_grouped_at_start
