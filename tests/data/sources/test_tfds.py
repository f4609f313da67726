import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import s3_jax
from s3_jax import UserError
from s3_jax.data.sources.tfds import list_tfds
from tests.support.sample_tables import list_labelled_ids, list_samples
from tests.support.samples import MINIMAL_STEP
from tests.support.toy_tfds import CLASS_NAMES, PIXELS, encode_png, register_dataset


@pytest.fixture(scope="module")
def birds(tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("tfds")
    return data_dir, list_tfds("toy_birds", str(data_dir))


def test_records_keep_their_original_order_and_bytes(birds):
    data_dir, table = birds
    stored = tfds.data_source("toy_birds", split="train", data_dir=data_dir, download=False)
    assert [row["id"] for row in stored] != [b"train_%d" % i for i in range(30)]
    assert table.class_names == CLASS_NAMES
    assert [(sample.id, sample.label, sample.file()) for sample in list_samples(table)] == [
        (str(i), CLASS_NAMES[i % 3], encode_png(i)) for i in range(30)
    ]


def test_splits_are_renamed_and_unlabelled_records_are_skipped(birds):
    _, table = birds
    assert set(table.split_names) == {"train", "validation"}
    assert list_labelled_ids(table, "validation") == [("0", "emu"), ("2", "owl")]
    assert list_samples(table, "validation")[1].file() == encode_png(32)
    assert table.skipped == (("dev/1", "it has no label"),)


def test_records_can_be_read_concurrently(birds):
    with ThreadPoolExecutor(8) as pool:
        contents = list(pool.map(lambda sample: sample.file(), list_samples(birds[1]) * 30))
    assert contents == [encode_png(i) for i in range(30)] * 30


def test_a_config_and_a_version_can_be_named_and_stdout_stays_clean(tmp_path, capsys):
    for _ in ("prepared", "found"):
        assert len(list_tfds("toy_birds/few:1.2.0", str(tmp_path)).find_split("train")) == 4
    assert capsys.readouterr().out == ""


def test_reading_needs_no_tensorflow_network_or_builder_class(birds):
    script = """
import os, sys

def exit_on_forbidden_event(event, arguments):
    is_tensorflow = event == "import" and arguments[0].split(".")[0] == "tensorflow"
    if is_tensorflow or event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments[0], file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(exit_on_forbidden_event)
from s3_jax.data.sources.tfds import list_tfds
assert "tensorflow_datasets" not in sys.modules
sys.stdout.buffer.write(list_tfds("toy_birds", sys.argv[1]).files[7]())
assert "tensorflow" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script, birds[0]], capture_output=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout == encode_png(7)


def test_pixels_and_plain_integers_are_found_without_supervised_keys(tmp_path):
    features = {
        "image": tfds.features.Tensor(shape=PIXELS.shape[1:], dtype=np.uint8),
        "label": np.int64,
        "index": np.int64,
    }
    rows = [{"image": PIXELS[i], "label": i + 20, "index": i} for i in range(12)]
    register_dataset("ToyPixels", features, lambda _: {"train": rows})
    table = list_tfds("toy_pixels", str(tmp_path))
    assert table.class_names == list(range(20, 32))
    assert [sample.label for sample in list_samples(table)] == list(range(20, 32))
    np.testing.assert_array_equal([sample.file() for sample in list_samples(table)], PIXELS[:12])


@pytest.mark.parametrize(("name", "ids"), [("no_ids", None), ("duplicate_ids", "a1 b1 c2")])
def test_without_an_index_the_stored_order_is_kept(tmp_path, name, ids):
    features = {
        "photo": tfds.features.Image(),
        "kind": tfds.features.ClassLabel(names=CLASS_NAMES),
    } | ({"id": np.str_} if ids else {})
    rows = [
        {"photo": encode_png(i), "kind": i} | ({"id": ids.split()[i]} if ids else {})
        for i in range(3)
    ]
    register_dataset(name, features, lambda _: {"train": rows})
    samples = list_samples(list_tfds(name, str(tmp_path)))
    stored = tfds.data_source(name, split="train", data_dir=tmp_path, download=False)
    assert [(sample.id, sample.label, sample.file()) for sample in samples] == [
        (str(index), CLASS_NAMES[row["kind"]], encode_png(row["kind"]))
        for index, row in enumerate(stored)
    ]


BASIC_FEATURES = {
    "image": tfds.features.Image(),
    "label": tfds.features.ClassLabel(names=CLASS_NAMES),
}
register_dataset("ToyNeedsTensorflow", BASIC_FEATURES, lambda _: __import__("tensorflow"))
register_dataset(
    "ToyTestOnly", BASIC_FEATURES, lambda _: {"test": [{"image": encode_png(0), "label": 0}]}
)
register_dataset(
    "ToyText",
    {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(names=CLASS_NAMES)},
    None,
)
register_dataset(
    "ToyFloats",
    BASIC_FEATURES | {"image": tfds.features.Image(shape=(6, 5, 1), dtype=np.float32)},
    None,
)
register_dataset(
    "ToyTwoLabels",
    {"image": tfds.features.Image(), "a": BASIC_FEATURES["label"], "b": BASIC_FEATURES["label"]},
    None,
)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("toy_absent", "no set 'toy_absent'.*--config.data.path"),
        ("toy_birds/mani", "could not open.*mani not found"),
        ("toy_birds:9.0.0", "9.0.0"),
        ("not a name", "could not open 'not a name'"),
        ("nowhere:toy_birds", "namespace"),
        ("toy_needs_tensorflow", "tfds-prepare"),
        ("toy_test_only", "no training split.*test"),
        ("toy_text", "no one feature is its image"),
        ("toy_floats", "no one feature is its image"),
        ("toy_two_labels", "no one feature is its label"),
    ],
)
def test_an_unusable_data_set_raises_user_error(tmp_path, monkeypatch, name, message):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(UserError, match=message):
        list_tfds(name, str(tmp_path))


@pytest.mark.parametrize(
    ("pattern", "corrupt_content", "message"),
    [
        (
            "dataset_info.json",
            lambda content: content.replace(b"array_record", b"tfrecord"),
            "prepared as tfrecord.*another directory",
        ),
        ("*-train.array_record*", lambda content: content[:100], "read the split 'train'"),
    ],
)
def test_unreadable_files_raise_user_error(tmp_path, pattern, corrupt_content, message):
    list_tfds("toy_birds/few", str(tmp_path))
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(corrupt_content(file.read_bytes()))
    with pytest.raises(UserError, match=message):
        list_tfds("toy_birds/few", str(tmp_path))


def test_the_extra_is_named_when_it_is_absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(UserError, match=r'pip install "\.\[tfds\]"'):
        list_tfds("toy_birds", None)


def test_an_evaluation_directory_is_not_used_as_data_dir(birds, tmp_path, single_device):
    config = s3_jax.get_config(
        "custom",
        {"data.tfds": "toy_birds", "data.path": birds[0], "epochs": 1, **MINIMAL_STEP},
    )
    run = s3_jax.train(config, tmp_path / "run")
    for index, name in enumerate(CLASS_NAMES):
        (tmp_path / "new" / name).mkdir(parents=True)
        Image.fromarray(255 - PIXELS[index]).save(tmp_path / "new" / name / "1.png")
    assert run.evaluate(tmp_path / "new")["test_size"] == 3
    assert {path.name for path in (tmp_path / "new").iterdir()} == set(CLASS_NAMES)
    assert run.evaluate(birds[0])["split"] == run.evaluate()["split"]
