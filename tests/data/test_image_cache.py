import errno
import gc
import io
import tempfile
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s3_jax import UserError
from s3_jax.data import activation_cache, image_cache
from s3_jax.data.activation_cache import ActivationCache
from s3_jax.data.image_cache import LIMIT_VARIABLE, CachedImages
from s3_jax.data.images import LazyImages, read_batches
from s3_jax.data.loader import Loader
from s3_jax.storage import row_file

PIXELS = np.random.default_rng(0).integers(256, size=(64, 5, 4, 3), dtype=np.uint8)
ROW_BYTES = PIXELS[0].nbytes


def set_mounts(monkeypatch, file_systems):
    mounts = [SimpleNamespace(mountpoint=str(p), fstype=name) for p, name in file_systems.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda _: mounts)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    """An empty TMPDIR on a large disk, and no file of an earlier test."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(image_cache, "get_free_bytes", lambda _: 10**12)
    monkeypatch.setattr(image_cache, "_open_files", type(image_cache._open_files)())
    monkeypatch.delenv(LIMIT_VARIABLE, raising=False)
    set_mounts(monkeypatch, {"/": "ext4"})


def create_images(unreadable=()):
    """`PIXELS` as lazy images, and the number of times that each one's source has been read."""
    read_counts = Counter()

    def read_source(index):
        read_counts[index] += 1
        return b"not an image" if index in unreadable else PIXELS[index]

    sources = [partial(read_source, index) for index in range(len(PIXELS))]
    return LazyImages(range(len(PIXELS)), sources, (5, 4)), read_counts


def count_cached_images(images, read_counts):
    """Reads all of `images` twice, in tasks of 8, and checks their pixels."""
    for _ in range(2):
        read_counts.clear()
        for indices in np.arange(len(PIXELS)).reshape(-1, 8):
            np.testing.assert_array_equal(images.decode(indices.tolist())[0], PIXELS[indices])
    return len(PIXELS) - len(read_counts)


def test_loader_decodes_only_in_its_first_pass_and_leaves_no_named_file(four_devices, tmp_path):
    images, read_counts = create_images()
    loader = Loader(images, four_devices, is_streamed=True)
    for seed in range(3):
        batch_indices = np.random.default_rng(seed).permutation(len(PIXELS)).reshape(2, -1)
        batches = [batch.images for batch in loader.iterate_batches(batch_indices)]
        np.testing.assert_array_equal(batches, PIXELS[batch_indices])
        assert len(read_counts) == (0 if seed else len(PIXELS))
        read_counts.clear()
    assert list(tmp_path.iterdir()) == []


@given(st.lists(st.lists(st.integers(0, 15), max_size=12), max_size=6), st.integers(0, 16))
def test_any_reads_equal_the_uncached_ones(tasks, capacity):
    images, _ = create_images(unreadable=(3, 7))
    cached = CachedImages.wrap(images)
    image_cache._open_files.clear()
    cached._store._max_bytes = capacity * ROW_BYTES
    for indices in tasks:
        pixels, failures = cached.decode(indices)
        np.testing.assert_array_equal(pixels, PIXELS[[i for i in indices if i not in (3, 7)]])
        assert failures.keys() == {3, 7} & set(indices)
    assert sum(file.byte_count for file in image_cache._open_files) <= capacity * ROW_BYTES


def test_concurrent_repeats_are_stored_once_and_a_subset_has_its_own_store():
    cached = CachedImages.wrap(create_images()[0])
    batch_indices = np.random.default_rng(0).integers(len(PIXELS), size=(8, 100))
    np.testing.assert_array_equal(list(read_batches(cached, batch_indices)), PIXELS[batch_indices])
    assert [file.byte_count for file in image_cache._open_files] == [PIXELS.nbytes]
    np.testing.assert_array_equal(cached[np.array([9, 2])].decode([0, 1])[0], PIXELS[[9, 2]])


def test_limit_is_shared_by_the_splits_that_are_in_use(monkeypatch, capsys):
    monkeypatch.setenv(LIMIT_VARIABLE, str(84 * ROW_BYTES / 1e9))
    images, read_counts = create_images()
    splits = [CachedImages.wrap(images) for _ in range(3)]
    assert [count_cached_images(split, read_counts) for split in splits[:2]] == [64, 16]
    assert capsys.readouterr().err.count(f"stops at 16 images: {LIMIT_VARIABLE}") == 1
    del splits[0]
    gc.collect()
    assert count_cached_images(splits[-1], read_counts) == 64


@pytest.mark.parametrize(("min_free_rows", "expected_count"), [(0, 48), (70, 24), (200, 0)])
def test_half_of_the_free_space_stays_free(monkeypatch, min_free_rows, expected_count):
    def get_free_bytes(_):
        return 100 * ROW_BYTES - sum(file.byte_count for file in image_cache._open_files)

    monkeypatch.setattr(image_cache, "get_free_bytes", get_free_bytes)
    monkeypatch.setattr(image_cache, "_MIN_FREE_BYTES", min_free_rows * ROW_BYTES)
    images, read_counts = create_images()
    assert count_cached_images(CachedImages.wrap(images), read_counts) == expected_count


def test_disk_that_fills_within_a_write_keeps_the_earlier_images(monkeypatch):
    class SmallFile(io.BytesIO):
        def write(self, content):
            if self.tell() >= 20 * ROW_BYTES:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content[:50])

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: SmallFile())
    images, read_counts = create_images()
    assert count_cached_images(CachedImages.wrap(images), read_counts) == 16


def test_directories_in_ram_are_not_used(tmp_path, monkeypatch):
    (large := tmp_path / "large").mkdir()
    monkeypatch.setattr(row_file, "_LARGE_FILE_DIRECTORY", str(large))
    assert row_file.find_scratch_directory() == tmp_path
    set_mounts(monkeypatch, {"/": "ext4", tmp_path.parent: "tmpfs", large: "xfs"})
    assert row_file.find_scratch_directory() == large
    set_mounts(monkeypatch, {"/": "ext4", tmp_path.parent: "tmpfs"})
    images, read_counts = create_images()
    assert count_cached_images(CachedImages.wrap(images), read_counts) == 0


def test_zero_limit_disables_the_cache_and_an_invalid_one_raises(monkeypatch, capsys):
    images, read_counts = create_images()
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    assert count_cached_images(CachedImages.wrap(images), read_counts) == 0
    assert capsys.readouterr().err == ""
    for text in ("-1", "nan", "8 GB"):
        monkeypatch.setenv(LIMIT_VARIABLE, text)
        with pytest.raises(UserError, match=f"{LIMIT_VARIABLE} must be .*{text}"):
            CachedImages.wrap(images)


def test_activations_that_exceed_the_free_space_raise_after_one_batch(monkeypatch):
    monkeypatch.setattr(activation_cache, "get_free_bytes", lambda _: 239)
    batches = iter(np.zeros((5, 2, 3, 4), np.float32))
    with pytest.raises(UserError, match="Set TMPDIR"):
        ActivationCache(batches, 10, max_bytes=0)
    assert len(list(batches)) == 4
