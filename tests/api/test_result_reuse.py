import logging
import os
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import s3_jax
from s3_jax.api import audit_images, result_reuse
from s3_jax.api.result_reuse import write_unless_current
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.decoding import read_thumbnail_or_placeholder
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.report import thumbnail_cache
from s3_jax.report.thumbnail_cache import CachingReader, read_encoded_thumbnails
from s3_jax.runtime.messages import logger
from s3_jax.storage import digests
from s3_jax.storage.digests import digest_code, digest_values
from s3_jax.storage.workdir import Workdir


def write_image(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(20, 20, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path)
    return str(path)


@pytest.fixture
def table(tmp_path):
    files = [write_image(tmp_path / f"{index}.bmp", index) for index in range(4)]
    table = SampleTable.from_samples(Sample(f"{i}", i % 2, file) for i, file in enumerate(files))
    return replace(table, content_hashes=np.array(hash_contents(files), object))


@pytest.fixture
def is_written(tmp_path):
    """A function that calls `write_unless_current`, and returns whether that wrote."""
    workdir, calls = Workdir(tmp_path), []

    def write(workdir, *_):
        calls.append(True)
        logger.info("100% written")
        workdir.labels.write_text("labels")
        (workdir.path / "report.table.csv.gz").write_text("sidecar")
        workdir.skipped.unlink(missing_ok=True)

    def call(*arguments):
        calls.clear()
        write_unless_current(write, workdir, *arguments)
        return bool(calls)

    return call


def test_any_changed_column_argument_or_code_is_written(table, is_written, monkeypatch):
    columns = ("ids", "files", "labels", "content_hashes")
    changes = {name: getattr(table, name)[::-1] for name in columns} | {
        "splits": np.array(["train"] * 3 + ["test"], object),
        "groups": np.array(["a", "a", "", ""], object),
        "reviewed": ~table.reviewed,
        "class_names": ["0", "1"],
        "skipped": (("id", "reason"),),
        "unlabelled": table,
        "decoding": table.decoding._replace(integer_range=(0, 4095)),
    }
    for name, value in changes.items():
        assert [is_written(table), is_written(table)] == [True, False]
        assert is_written(replace(table, **{name: value})), name
    assert [is_written(table, np.float32([x])) for x in (1, 1, 1 + 1e-7)] == [True, False, True]
    assert is_written(table)
    monkeypatch.setattr(result_reuse, "digest_code", lambda: b"another version")
    assert is_written(table)


@pytest.mark.parametrize("name", ["labels.csv", "report.table.csv.gz", "skipped.csv"])
def test_changed_or_deleted_output_is_written_again(table, is_written, tmp_path, name):
    is_written(table)
    (tmp_path / name).write_text("lebels")
    assert [is_written(table), is_written(table)] == [True, False]
    if name != "skipped.csv":
        (tmp_path / name).unlink()
        assert is_written(table)


def test_messages_are_repeated_unless_a_quiet_call_did_not_record_them(table, is_written, capsys):
    logger.setLevel(logging.WARNING)
    try:
        assert [is_written(table), is_written(table)] == [True, False]
    finally:
        logger.setLevel(logging.INFO)
    assert [is_written(table), is_written(table)] == [True, False]
    assert capsys.readouterr().err.count("100% written") == 2


def test_results_are_not_reused_if_a_file_was_missing(table, is_written, tmp_path):
    os.unlink(table.files[1])
    assert is_written(table)
    write_image(tmp_path / "1.bmp", 1)
    assert [is_written(table), is_written(table)] == [True, False]


def test_code_digest_covers_assets_and_libraries_but_not_bytecode(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "_PACKAGE_DIRECTORY", tmp_path)
    (tmp_path / "__pycache__").mkdir()
    seen = []
    for name, text in [("page.js", "1"), ("__pycache__/a.pyc", "1"), ("page.js", "2")]:
        (tmp_path / name).write_text(text)
        seen.append(digest_code.__wrapped__())
    monkeypatch.setattr(np, "__version__", "0")
    assert seen[0] == seen[1] != seen[2] != digest_code.__wrapped__()


VALUES = st.recursive(
    st.none() | st.integers(0, 2) | st.text("a,0", max_size=2) | st.binary(max_size=1),
    lambda children: st.lists(children, max_size=2),
)


@given(st.lists(VALUES, max_size=30, unique_by=repr))
def test_different_values_have_different_digests(values):
    assert len(set(map(digest_values, values))) == len(values)


def test_thumbnail_is_read_once_unless_its_file_or_the_code_changes(table, tmp_path, monkeypatch):
    read_indices = []

    def read(indices, size):
        read_indices.extend(indices.tolist())
        return [read_thumbnail_or_placeholder(table.files[index], size) for index in indices]

    def read_cached(size=64):
        read_indices.clear()
        reader = CachingReader(read, table, tmp_path / "cache.sqlite")
        return [(text, tuple(shape)) for text, shape in reader.read_encoded([3, 0, 1, 2], size)]

    expected = read_encoded_thumbnails(read, [3, 0, 1, 2], 64)
    os.unlink(table.files[1])
    write_image(tmp_path / "2.bmp", 99)
    assert read_cached() != expected
    for index in (1, 2):
        write_image(tmp_path / f"{index}.bmp", index)
    assert (read_cached(), read_indices) == (expected, [1, 2])
    assert (read_cached(), read_indices) == (expected, [])
    assert read_cached(size=8) != expected
    monkeypatch.setattr(thumbnail_cache, "digest_code", lambda: b"another version")
    assert (read_cached(), read_indices) == (expected, [3, 0, 1, 2])


def test_repeated_audits_equal_an_audit_without_a_cache(tmp_path, monkeypatch, single_device):
    root, workdir = tmp_path / "data", tmp_path / "work"
    for index in range(24):
        write_image(root / "ab"[index % 2] / f"{index}.bmp", index)
    calls, audit_splits = [], audit_images.audit_splits
    monkeypatch.setattr(
        audit_images, "audit_splits", lambda *a, **k: calls.append(a) or audit_splits(*a, **k)
    )

    def audit(path=root, overrides=None):
        """Whether the verdicts were computed, and the outputs."""
        calls.clear()
        s3_jax.audit_images(path, workdir, "resnet18", 32, overrides)
        names = ("labels.csv", "report.html", "classifier.safetensors", "config.json")
        return bool(calls), [(workdir / name).read_bytes() for name in names]

    _, first = audit()
    assert audit() == (False, first)
    (workdir / "report.html").write_bytes(first[1][:-1])
    assert audit() == (True, first)
    assert audit(overrides={"data.validation_share": 0.3})[0]
    audit()

    status = os.stat(root / "a/0.bmp")
    write_image(root / "a/0.bmp", 99)  # of the same size and time
    os.utime(root / "a/0.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert audit()[0]
    shutil.move(root / "a/2.bmp", root / "b")
    is_computed, relabelled = audit()
    assert is_computed
    with sqlite3.connect(workdir / "cache.sqlite") as database:
        database.execute("DELETE FROM items WHERE shelf = 'results' OR shelf LIKE '%thumbnail%'")
    database.close()
    assert audit() == (True, relabelled)

    archive = shutil.make_archive(tmp_path / "data", "zip", root)
    assert [audit(archive)[0], audit(archive)[0]] == [True, False]
