"""Corrupt files and unusual values give the correct result or a `UserError`, and nothing else.

`FUZZ_ROUNDS=4000 pytest tests/integration/test_fuzz.py` searches for longer.
"""

import csv
import io
import os
import pickle
import random
import socket
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from s3_jax import UserError, get_config
from s3_jax.cli.flags import parse_arguments
from s3_jax.config import FIELDS
from s3_jax.config.record import Record, claim_workdir, read_record, write_record
from s3_jax.config.schema import flatten_config, validate_config
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.dataset import Dataset
from s3_jax.data.fingerprints import compute_pixel_hashes
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.data.noise import encode_noise, read_noise, sample_noise
from s3_jax.data.sources.arrays import load_arrays
from s3_jax.data.sources.cifar import load_cifar
from s3_jax.data.sources.cifar_n import load_human_labels
from s3_jax.data.sources.table import list_table
from s3_jax.data.sources.tfds import list_tfds
from s3_jax.data.validation import validate_labels
from s3_jax.fields import AUTO
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.runtime.devices import create_local_mesh
from s3_jax.storage.array_files import read_arrays, write_arrays
from s3_jax.storage.workdir import Workdir
from tests.support.published_trees import TREES, open_published, write_files
from tests.support.sample_tables import get_split_arrays, list_labelled_ids, list_samples
from tests.support.samples import write_cifar
from tests.support.toy_tfds import encode_png

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", 150))
LABELS = np.arange(60) % 10
TOKENS = [
    *(bytes([byte]) for byte in b"\0\xff\"',;\t\r\n -.~"),
    *(b"9" * 5000, b"[" * 5000, b"1e999", b"null", b"\xff\xff\xff\x7f", b"file:///%00"),
]
UNUSUAL_TEXTS = [
    *("", " ", "none", "auto", " Auto", "true", "nan", "inf", "-1", "0", "1", "0.5", "0,5", "1e3"),
    *("[[1]]", "[[1],[]]", "[" * 5000),
    *("1e999", "²", "\0", "\udcff", "=", "~nobody-at-all", "9" * 5000),
]
UNUSUAL_VALUES = [
    *UNUSUAL_TEXTS,
    *(None, True, 0, 1, -1, 0.5, 2**63, 10**400, 1e30, np.nan, np.inf, 1j, b"1", [1], (), {1}),
    *(np.True_, np.uint64(2**63), np.float16(0.5), np.str_("none"), np.ones(1), np.ones(2)),
]


def mutate_bytes(content, generator):
    """`content` with one truncation, bit flip, insertion, deletion, repetition or run of zeros."""
    offset = generator.randrange(len(content))
    length = generator.choice([1, 1, 2, 8, 64])
    head, tail = content[:offset], content[offset:]
    return generator.choice(
        [
            head,
            head + bytes([tail[0] ^ 1 << generator.randrange(8)]) + tail[1:],
            head + generator.choice(TOKENS) + tail,
            head + generator.choice(TOKENS) + tail[1:],
            head + tail[length:],
            head + tail[:length] + tail,
            head + bytes(len(tail[:length])) + tail[length:],
        ]
    )


def fuzz_files(files, check, round_count=ROUND_COUNT):
    """Corrupt one of `files` at a time, and call `check`, which reads them and asserts."""
    check()
    generator, error_count = random.Random(0), 0
    for _ in range(round_count):
        file = generator.choice(files)
        original = file.read_bytes()
        file.write_bytes(mutate_bytes(original, generator))
        try:
            check()
        except UserError:
            error_count += 1
        except Exception as error:
            error.add_note(f"{file.name} was {file.read_bytes()[:600]!r}")
            raise
        file.write_bytes(original)
    assert error_count


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    "header", ["path,label", "label,path", "path,label,note", "note,path,split,label,reviewed"]
)
def test_a_corrupt_table_row_silently_drops_no_other_row(tmp_path, header, quoting):
    file, text = tmp_path / "labels.csv", io.StringIO()
    labels = {
        f"p/{row}{'' if row % 3 else ' b'}.jpg": ["cat", "a, b", "3"][row % 3] for row in range(7)
    }
    writer = csv.DictWriter(text, header.split(","), extrasaction="ignore", quoting=quoting)
    writer.writeheader()
    others = {"split": "train", "note": "", "reviewed": "no"}
    writer.writerows({"path": path, "label": label, **others} for path, label in labels.items())
    file.write_bytes(text.getvalue().encode())

    def check():
        table = list_table(file)
        Dataset.from_table(table)
        actual = dict(list_labelled_ids(table))
        lines = file.read_bytes().splitlines()
        header_line, *rows = text.getvalue().encode().splitlines()
        for row, path in zip(rows, labels, strict=True):
            if header_line in lines and row in lines and path not in dict(table.skipped):
                assert actual[path].lower() == labels[path]

    fuzz_files([file], check)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_corrupt_cifar_files_raise_or_give_valid_arrays(tmp_path, name):
    write_cifar(tmp_path, name, image_count=5)

    def check():
        table = load_cifar(name, str(tmp_path))
        assert len(set(table.class_names)) == int(name.removeprefix("cifar"))
        for split in ("train", "test"):
            images, labels = get_split_arrays(table, split)
            assert images.shape == (len(labels), 32, 32, 3)
            assert labels.max() < len(table.class_names)

    fuzz_files(sorted(tmp_path.glob("*/*")), check)


def write_cifar_n(directory, pickled):
    with zipfile.ZipFile(directory / "CIFAR-10_human.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", pickled)
    return directory / "CIFAR-10_human.pt"


HUMAN_LABELS_PICKLE = pickle.dumps({"clean_label": LABELS, "worse_label": LABELS[::-1]}, protocol=2)


def test_a_corrupt_cifar_n_archive_raises_or_gives_the_same_labels(tmp_path):
    def check():
        np.testing.assert_array_equal(
            load_human_labels("cifar10", None, str(tmp_path), LABELS), LABELS[::-1]
        )

    fuzz_files([write_cifar_n(tmp_path, HUMAN_LABELS_PICKLE)], check)


def test_a_corrupt_pickle_in_a_valid_archive_raises_or_gives_valid_labels(tmp_path):
    (tmp_path / "pickle").write_bytes(HUMAN_LABELS_PICKLE)

    def check():
        write_cifar_n(tmp_path, (tmp_path / "pickle").read_bytes())
        labels = load_human_labels("cifar10", None, str(tmp_path), LABELS)
        assert labels.shape == LABELS.shape
        assert set(labels) <= set(range(10))

    fuzz_files([tmp_path / "pickle"], check)


@pytest.mark.parametrize("name", ["webvision", "clothing1m"])
def test_corrupt_published_lists_raise_or_give_a_valid_dataset(tmp_path, name):
    write_files(
        tmp_path, {path: text for path, text in TREES[name].items() if "ilsvrc" not in path}
    )

    def check():
        dataset = Dataset.from_table(open_published(name, tmp_path))
        assert len(set(dataset.class_names)) == len(dataset.class_names)
        assert len(dataset.train.labels) * len(dataset.test.labels) > 0

    fuzz_files(sorted(tmp_path.rglob("*.txt")), check)


@pytest.fixture
def dataset_and_noise():
    dataset = Dataset.from_table(load_arrays((np.zeros((60, 1, 1), np.uint8), LABELS)))
    return dataset, sample_noise(dataset, "symmetric", 0.5, 0, 0, seed=0)


def test_a_corrupt_noise_file_raises_or_gives_the_same_noise(tmp_path, dataset_and_noise):
    (dataset, noise), file = dataset_and_noise, tmp_path / "noise.npz"
    file.write_bytes(encode_noise(noise))
    fuzz_files([file], lambda: np.testing.assert_equal(read_noise(file, dataset), noise))


def test_noise_that_overflows_int32_raises_user_error(tmp_path, dataset_and_noise):
    (dataset, noise), file = dataset_and_noise, tmp_path / "noise.npz"
    file.write_bytes(encode_noise(noise._replace(noisy_labels=LABELS + 2**32)))
    with pytest.raises(UserError, match="not the noise.npz"):
        read_noise(file, dataset)


@pytest.mark.parametrize("pattern", ["*.array_record*", "*.json", "*.txt"])
def test_corrupt_tfds_files_raise_or_give_a_valid_dataset(tmp_path, monkeypatch, pattern):
    for target in ((socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(*target, lambda *_, **__: pytest.fail("A network call was made."))
    list_tfds("toy_birds/few", str(tmp_path))

    def check():
        table = list_tfds("toy_birds/few", str(tmp_path))
        dataset = Dataset.from_table(table)
        hash_contents([sample.file for sample in list_samples(table)])
        if pattern == "*.array_record*":
            assert dataset.train.labels.tolist() == [0, 1, 2, 0]
            assert [sample.file() for sample in list_samples(table)] == [*map(encode_png, range(4))]

    fuzz_files(sorted(tmp_path.rglob(pattern)), check, ROUND_COUNT // 8)


def test_a_corrupt_embedding_cache_returns_the_stored_value_or_none(tmp_path):
    cache = EmbeddingCache(tmp_path / "cache.sqlite")
    generator = np.random.default_rng(0)
    pixel_hashes = compute_pixel_hashes(generator.integers(256, size=(25, 2, 2, 3), dtype=np.uint8))
    embeddings = generator.random((25, 25), np.float32)
    cache.put_embeddings("model", pixel_hashes, embeddings)
    np.testing.assert_array_equal(cache.get_embeddings("model", pixel_hashes), embeddings)

    def check():
        cache.list_content_hashes()
        cached = cache.get_embeddings("model", pixel_hashes)
        for actual, expected in zip(cached, embeddings, strict=True):
            assert actual is None or np.array_equal(actual, expected)

    fuzz_files([tmp_path / "cache.sqlite"], check)


@pytest.fixture
def stored_run(tmp_path):
    data = {"image_shape": [8, 8, 3], "pixel_mean": [7.5, 8.5, 9.5]}
    record = Record(
        validate_config(get_config("digits", {"data.path": "/old"})), ["cat", "dog"], data
    )
    write_record(Workdir(tmp_path), record)
    return Workdir(tmp_path), record


def test_a_corrupt_config_json_raises_or_gives_the_same_record(stored_run):
    workdir, record = stored_run

    def check():
        config, *others = read_record(workdir)
        assert (validate_config(config, {"data.path": "/old"}), *others) == record

    fuzz_files([workdir.config], check)


def test_only_a_path_may_be_edited_in_config_json(stored_run):
    workdir, _ = stored_run
    workdir.config.write_text(workdir.config.read_text().replace("/old", "/new"), "utf-8-sig")
    assert read_record(workdir).config.data.path == "/new"
    workdir.config.write_bytes(workdir.config.read_bytes().replace(b"cat", b"cow"))
    with pytest.raises(UserError, match="config.json has been changed"):
        read_record(workdir)


def test_a_corrupt_array_file_raises_or_gives_the_same_arrays(tmp_path):
    file, arrays = tmp_path / "c.safetensors", {"axes": np.eye(3, 4, dtype="f4"), "b": LABELS[:4]}
    write_arrays(file, arrays)
    fuzz_files([file], lambda: np.testing.assert_equal(read_arrays(file), arrays))


def is_allowed(field, value):
    if value is None or value == AUTO and field.follows_data:
        return value is not None or field.default is None
    in_range = field.minimum is None or field.minimum <= value <= field.maximum
    return type(value) is field.kind and in_range and (not field.choices or value in field.choices)


def test_an_unusual_flag_or_value_raises_or_becomes_a_built_in_type():
    for name, field in FIELDS.items():
        for value in UNUSUAL_VALUES:
            with suppress(UserError):
                assert is_allowed(field, field.validate(name, value)), (name, value)
        for text in UNUSUAL_TEXTS:
            with suppress(UserError):
                assert is_allowed(field, field.parse(name, text)), (name, text)


def test_a_mistyped_command_line_raises_or_sets_its_overrides():
    generator = random.Random(0)
    command = b"--config=digits:ssr --config.noise.rate=0.5 --config.augment.flip false"
    for _ in range(ROUND_COUNT):
        with suppress(UserError):
            flags, overrides = parse_arguments(
                os.fsdecode(mutate_bytes(command, generator)).split(" ")
            )
            assert overrides.items() <= flatten_config(get_config(flags.config, overrides)).items()


@pytest.mark.parametrize("source", ["custom", "cifar10", "cifar10n", "animal10n", "webvision"])
def test_an_unusual_data_path_raises_user_error(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    for path in (
        filter(None, UNUSUAL_TEXTS) if "cifar" in source else UNUSUAL_TEXTS
    ):  # or it downloads
        with pytest.raises(UserError):
            open_dataset(validate_config({"data.source": source, "data.path": path}))


def test_an_unusual_workdir_or_noise_file_raises_user_error(
    tmp_path, monkeypatch, dataset_and_noise
):
    monkeypatch.chdir(tmp_path)
    for path in filter(None, UNUSUAL_TEXTS):
        with pytest.raises(UserError):
            read_record(Workdir(path))
        with (
            suppress(UserError),
            claim_workdir(Workdir(path), Record(validate_config({}), [0, 1], {})),
        ):
            pass
        with pytest.raises(UserError):
            load_dataset(
                validate_config({"noise.file": path}), dataset_and_noise[0], create_local_mesh()
            )


def test_unusual_labels_raise_or_are_unchanged():
    for value in UNUSUAL_VALUES:
        for first in (1, "a"):
            with suppress(UserError):
                actual = validate_labels([first, value], 2).tolist()
                assert actual == [first, value.rstrip("\0") if first == "a" else value]
