import csv
import io
import json
import shutil
from functools import partial

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import s3_jax
from s3_jax.api.training import prepare_training
from s3_jax.cli import main
from s3_jax.config.loading import normalize_config
from s3_jax.config.schema import flatten_config
from s3_jax.data.dataset import Dataset
from s3_jax.data.holdout import split_holdout
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.subsets import apply_limit, sample_epoch_indices
from s3_jax.training.auto_fields import resolve_auto_fields
from s3_jax.training.scores import score_split
from tests.support.samples import write_images

RESNET = {"model.encoder": "resnet18"}


def get_training_ids(dataset):
    return dataset.table.ids[dataset.train.indices].tolist()


def load_custom_dataset(path=None, arrays=None, **overrides):
    config = s3_jax.get_config("custom", {"data.path": path, **overrides})
    return prepare_training(normalize_config(config, arrays is not None), arrays)[0].dataset


def assert_same_split(actual, expected):
    """A file's signature and range come from Pillow's thumbnail, an array's from ours."""
    np.testing.assert_equal(*(vars(each) | {"fingerprints": None} for each in (actual, expected)))
    for name in ("hash", "spectrum", "size"):
        np.testing.assert_array_equal(actual.fingerprints[name], expected.fingerprints[name])
    signatures = [each.fingerprints["signature"].astype(float) for each in (actual, expected)]
    assert np.corrcoef(*map(np.ravel, signatures))[0, 1] > 0.97


@pytest.mark.parametrize("size", ["auto", 8])
def test_directories_table_and_arrays_give_the_same_dataset(tmp_path, size):
    ids, images, labels = write_images(tmp_path)
    rows = [f"{name},{label}" for name, label in zip(ids, labels, strict=True)]
    (tmp_path / "table.csv").write_text("\n".join(["path,label", *reversed(rows)]))
    overrides = {"data.image_size": size}
    directories = load_custom_dataset(tmp_path, **overrides)
    table = load_custom_dataset(tmp_path / "table.csv", **overrides)
    arrays = load_custom_dataset(arrays=(images, labels), **overrides)

    for other in (table, arrays):
        assert_same_split(other.train, directories.train)
        assert_same_split(other.test, directories.test)
        assert other.class_names == directories.class_names == ["ant", "bee"]
    assert (
        [ids[index] for index in get_training_ids(arrays)]
        == list(get_training_ids(table))
        == list(get_training_ids(directories))
    )
    if size == "auto":
        np.testing.assert_array_equal(directories.train.images, images[get_training_ids(arrays)])
    assert np.bincount(directories.test.labels).tolist() == [3, 3]


def test_validation_split_is_scored_only_without_a_test_split(tmp_path):
    write_images(tmp_path / "Train")
    write_images(tmp_path / "val", image_count=4, image_size=13)
    dataset = load_custom_dataset(tmp_path)
    assert dataset.test_name == "validation"
    assert (len(dataset.train.labels), len(dataset.test.labels)) == (60, 4)
    write_images(tmp_path / "TEST", image_count=6, image_size=14)
    dataset = load_custom_dataset(tmp_path)
    assert (dataset.test_name, len(dataset.test.labels)) == ("test", 6)
    assert dataset.table.split_names == ["train", "test", "validation"]


def create_blank_dataset(labels, image_size=1):
    labels = np.asarray(labels)
    images = np.broadcast_to(np.uint8(0), (len(labels), image_size, image_size, 3))
    return Dataset.from_table(
        SampleTable.from_arrays({"train": (images, labels)}, range(labels.max() + 1))
    )


def test_rare_classes_are_not_held_out_and_a_limit_keeps_every_class():
    dataset = split_holdout(create_blank_dataset(np.repeat([0, 1, 2], [200, 9, 1])), 0.1)
    assert dataset.test.labels.tolist() == [0] * 20
    assert len(set(get_training_ids(dataset))) == 190
    for labels in (np.arange(1000) % 4, np.arange(1000) // 250):
        limited = apply_limit(create_blank_dataset(labels), 250, is_shuffled=False)
        assert np.bincount(limited.train.labels).min() > 40


def test_each_epoch_samples_a_new_subset_with_a_per_class_quota():
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    first, second = (sample_epoch_indices(labels, 120, seed=0, epoch=epoch) for epoch in range(2))
    for indices in (first, second):
        assert np.bincount(labels[np.unique(indices)]).tolist() == [40, 40, 10]
    assert len(np.intersect1d(first, second)) < 45
    np.testing.assert_array_equal(first, sample_epoch_indices(labels, 120, seed=0, epoch=0))


@pytest.mark.parametrize(
    ("sample_count", "image_size", "overrides", "expected"),
    [
        (300, 8, {}, {"model.encoder": "small_convnet", "data.image_size": 8, "select.k": 10}),
        (4500, 32, RESNET, {"model.pretrained": True, "data.image_size": 64, "batch_size": 64}),
        (
            50_000,
            500,
            RESNET,
            {"data.image_size": 128, "augment.policy": "imagenet", "select.k": 200},
        ),
        (
            4500,
            32,
            {"model.pretrained": False},
            {"model.encoder": "preact_resnet18", "augment.pad": 4},
        ),
        (
            4500,
            32,
            {"model.encoder": "vgg19", "epochs": 8},
            {"model.pretrained": False, "select.ramp_epochs": 2},
        ),
    ],
)
def test_auto_fields_depend_on_the_data_and_the_overrides(
    single_device_mesh, sample_count, image_size, overrides, expected
):
    config = normalize_config(s3_jax.get_config("custom", overrides))
    dataset = create_blank_dataset(np.arange(sample_count) % 10, image_size)
    resolved = flatten_config(resolve_auto_fields(config, dataset, single_device_mesh))
    assert (overrides | expected).items() <= resolved.items()
    assert [name for name, value in resolved.items() if value == "auto"] == [
        "data.placement",
        "precision",
    ]


def test_scores_match_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.choice(8, size=300, p=[0.4, 0.3, 0.1, 0.1, 0.04, 0.03, 0.02, 0.01])
    scores = random.random((300, 8)) + 0.3 * np.eye(8)[labels]
    actual = score_split(scores, labels, list("abcdefgh"))
    predicted = scores.argmax(axis=1)
    assert actual["test_accuracy"] == metrics.accuracy_score(labels, predicted)
    assert actual["top5_accuracy"] == metrics.top_k_accuracy_score(labels, scores, k=5)
    assert actual["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )
    recalls = metrics.recall_score(labels, predicted, average=None)
    assert actual["per_class_accuracy"] == pytest.approx(
        dict(zip("abcdefgh", recalls, strict=True))
    )


def test_directory_is_trained_on_audited_evaluated_and_predicted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pets = tmp_path / "pets"
    _, images, labels = write_images(pets, image_count=120)
    write_images(tmp_path / "new", image_count=4, image_size=20)
    for index in range(4):
        (pets / f"ant/{index:03}.png").rename(pets / f"bee/moved{index}.png")
    (pets / "ant/broken.jpg").write_bytes(b"not an image")
    before = {path: path.read_bytes() for path in pets.rglob("*.*")}

    def run_command(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    stderr = run_command("--config=custom", "--config.data.path=pets", "--config.epochs=8").err
    for expected in (
        "Skipped 1",
        "as noisy",
        "Chosen for this data",
        "model.encoder=small_convnet",
    ):
        assert expected in stderr
    workdir = tmp_path / "runs/custom-pets-epochs=8"
    assert "ant/broken.jpg" in (workdir / "skipped.csv").read_text()
    assert before == {path: path.read_bytes() for path in pets.rglob("*.*")}

    loaded = s3_jax.load(workdir)
    flagged = {row["id"] for row in loaded.labels if row["verdict"] == "mislabelled"}
    assert flagged == {row["id"] for row in loaded.labels if "moved" in row["id"]} != set()
    np.testing.assert_array_equal(loaded.predict(images), labels)
    assert loaded.predict([pets / "bee/moved0.png"]).tolist() == ["ant"]

    predicted = run_command(
        "predict", str(workdir), "new", "pets/ant/broken.jpg", "pets/bee/moved1.png"
    )
    rows = [(row["id"], row["label"]) for row in csv.DictReader(io.StringIO(predicted.out))]
    assert rows == [
        *(
            (f"new/{name}/{index:03}.png", name)
            for index, name in enumerate(["ant", "ant", "bee", "bee"])
        ),
        ("pets/bee/moved1.png", "ant"),
    ]
    assert "broken.jpg" in predicted.err

    own_scores = json.loads(run_command("evaluate", str(workdir)).out)
    assert (own_scores["split"], own_scores["test_accuracy"]) == (
        "held-out",
        loaded.metrics[-1]["test_accuracy"],
    )
    other = json.loads(run_command("evaluate", str(workdir), "--data=new").out)
    assert (other["test_size"], other["per_class_accuracy"]) == (4, {"ant": 1, "bee": 1})
    mixed_sizes = [images[0], np.asarray(Image.open("new/bee/003.png"))]
    assert loaded.predict(mixed_sizes).tolist() == ["ant", "bee"]

    # Correcting labels moves files. Training samples must still be excluded from the scores.
    for index in range(4):
        (pets / f"bee/moved{index}.png").rename(pets / f"ant/{index:03}.png")
    shutil.copytree(pets, "copy")
    for flags in ([], ["--data=copy"]):
        scores = json.loads(run_command("evaluate", str(workdir), *flags).out)
        assert (scores["split"], scores["test_size"]) == ("not trained on", own_scores["test_size"])
    (tmp_path / "mixed").mkdir()
    shutil.copytree(pets, "mixed/train")
    shutil.copytree(pets, "mixed/test")
    assert loaded.evaluate("mixed")["test_size"] == own_scores["test_size"]
    assert loaded.evaluate((images, labels))["test_size"] == own_scores["test_size"]


def write_table(root, **columns):
    ids, _, labels = write_images(root)
    rows = zip(*{"path": ids, "label": labels, **columns}.values(), strict=True)
    with (root / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([{"path": 0, "label": 0, **columns}, *rows])
    return root / "table.csv"


def count_training_samples_per_group(dataset):
    groups = [int(name[-7:-4]) // 3 for name in get_training_ids(dataset)]
    return np.bincount(groups, minlength=20)


def test_holdout_splits_neither_groups_nor_duplicates(tmp_path):
    table = write_table(tmp_path, group=np.arange(60) // 3)
    dataset = load_custom_dataset(table)
    counts = count_training_samples_per_group(dataset)
    assert sorted(counts) == [0, 0] + [3] * 18

    held_out_file = next(
        path
        for path in tmp_path.glob("ant/*")
        if f"ant/{path.name}" not in get_training_ids(dataset)
    )
    shutil.copy(held_out_file, tmp_path / get_training_ids(dataset)[0])
    dataset = load_custom_dataset(table)
    counts = count_training_samples_per_group(dataset)
    assert set(counts) == {0, 3}
    assert not np.isin(dataset.test.pixel_hashes, dataset.train.pixel_hashes).any()
    assert len(dataset.train) + len(dataset.test) == 60


def test_training_keeps_and_selects_reviewed_labels(tmp_path):
    reviewed = np.arange(60) % 2 == 0
    table = write_table(tmp_path, label=np.arange(60) % 3, reviewed=reviewed)
    overrides = {"data.validation_share": 0, "select.ramp_epochs": 0, "relabel.threshold": 0}
    config = normalize_config(s3_jax.get_config("custom", {"data.path": table, **overrides}))
    trainer = prepare_training(config)[0]
    state = trainer.replicate(trainer.create_initial_state())
    state = trainer.select(state, 0, partial(trainer.run_inference, state, 0))
    is_kept = np.asarray(state.clean & (state.labels == np.arange(60) % 3))
    assert is_kept[reviewed].all()
    assert not is_kept[~reviewed].all()
