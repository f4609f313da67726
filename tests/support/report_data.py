"""Synthetic report data, and the corrected table that is expected from it."""

import os
from dataclasses import replace

import numpy as np

from s3_jax.data.sample_table import SampleTable
from s3_jax.report.report_data import DuplicateSet, ReportData
from s3_jax.storage.cells import escape_cell


class NoiseThumbnailReader:
    """A `ReadThumbnails` of incompressible images, which records the requested indices."""

    def __init__(self, image_size, seed=0):
        self.image_size = image_size
        self.seed = seed
        self.requested_indices = set()

    def create_image(self, index, max_size):
        size = min(max_size, self.image_size)
        rng = np.random.default_rng([self.seed, index])
        return rng.integers(256, size=(size, size, 3), dtype=np.uint8)

    def __call__(self, indices, max_size):
        self.requested_indices.update(indices.tolist())
        return (self.create_image(index, max_size) for index in indices)


def create_pets_data(
    audited_count=12, flagged_count=5, class_names=("cat", "dog", "fox"), ids=None, root="/pets"
):
    """`audited_count` samples by descending error probability, then 2 that are not audited.

    The labels cycle through the classes, and every fourth sample is in the test split. The first
    `flagged_count` are flagged: the last of them as out of set, the others as the next class.
    With `root=None` the images are not files.
    """
    sample_count, class_count = audited_count + 2, len(class_names)
    ids = ids or [f"{index}.png" for index in range(sample_count)]
    labels = np.arange(sample_count, dtype=np.int32) % class_count
    samples = SampleTable(
        ids=np.array(ids, object),
        files=np.array([root and f"{root}/{sample_id}" for sample_id in ids], object),
        labels=labels,
        splits=np.where(np.arange(sample_count) % 4 == 3, "test", "train").astype(object),
        groups=np.full(sample_count, "", object),
        reviewed=np.zeros(sample_count, bool),
        content_hashes=np.full(sample_count, b"", object),
        class_names=list(class_names),
    )
    indices = np.arange(audited_count)
    verdicts = (indices < flagged_count).astype(int) + (indices == flagged_count - 1)
    identity = np.eye(class_count)
    return ReportData(
        title="pets",
        samples=samples,
        verdicts=verdicts,
        suggested_labels=(labels[:audited_count] + (verdicts == 1)) % class_count,
        error_probability=np.linspace(0.9, 0, audited_count),
        noise_matrix=0.8 * identity + 0.2 * np.roll(identity, 1, axis=1),
        neighbour_indices=np.column_stack(
            [(indices + 1) % audited_count, indices[::-1], np.full(audited_count, -1)]
        ),
        duplicate_sets=[],
    )


def create_large_data(audited_count, name_bytes):
    """Incompressible file names, 400 flagged samples, and duplicate pairs from index 500 on."""
    rng = np.random.default_rng(0)
    ids = [
        os.fsdecode(rng.bytes(name_bytes).replace(b"\0", b"<")) for _ in range(audited_count + 2)
    ]
    pairs = [
        DuplicateSet(np.array([index, index + 1]), is_exact=True)
        for index in range(500, audited_count, 2)
    ]
    return replace(
        create_pets_data(audited_count, flagged_count=400, ids=ids), duplicate_sets=pairs
    )


def replace_columns(data, **columns):
    """`data` with other columns in its sample table. A list becomes an object array."""
    arrays = {
        name: np.array(values, object) if isinstance(values, list) else values
        for name, values in columns.items()
    }
    return replace(data, samples=replace(data.samples, **arrays))


def create_expected_table(data, changes):
    """The rows of corrected.csv. `changes` maps a sample index to its (label, reviewed) cells."""
    samples = data.samples
    rows = [["path" if samples.paths else "id", "label", "split", "reviewed", "group"]]
    for index, name in enumerate(samples.paths or samples.ids):
        label = samples.class_names[samples.labels[index]]
        reviewed = "yes" if samples.reviewed[index] else "no"
        label, reviewed = changes.get(index, (label, reviewed))
        rows.append([name, label, samples.splits[index], reviewed, samples.groups[index]])
    column_count = 5 if any(samples.groups) else 4
    return [[escape_cell(value) for value in row[:column_count]] for row in rows]
