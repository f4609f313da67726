"""The rows of a sample table that a run trains and tests on, with their images."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from s3_jax.data.fingerprints import NO_FINGERPRINT, compute_fingerprints
from s3_jax.data.images import (
    Failures,
    Images,
    LazyImages,
    decode_all_with_fingerprints,
    gather_images,
    read_batches,
    resize_lazily,
)
from s3_jax.data.sample_table import SampleTable

OUT_OF_DISTRIBUTION = -1  # the true label of an image that belongs to none of the classes
HELD_OUT = "held-out"
_STATISTICS_PIXEL_COUNT = 5_000_000
_MIN_STATISTICS_IMAGE_COUNT = 200


@dataclass(frozen=True, eq=False)
class Split:
    indices: np.ndarray  # [N] rows of the sample table
    images: Images  # uint8 [N, H, W, 3]
    labels: np.ndarray  # int32 [N], with any synthetic noise
    fingerprints: np.ndarray  # [N]; NO_FINGERPRINT until the images are decoded

    @classmethod
    def from_table(cls, table: SampleTable, indices: np.ndarray) -> Self:
        fingerprints = np.empty(len(indices), NO_FINGERPRINT)
        return cls(indices, table.get_images(indices), table.labels[indices], fingerprints)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def pixel_hashes(self) -> np.ndarray:
        return self.fingerprints["hash"]

    def take(self, offsets: np.ndarray) -> Self:
        """The samples at `offsets` in this split."""
        if np.array_equal(offsets, np.arange(len(self))):  # saves a copy of the pixels
            return self
        return type(self)(
            self.indices[offsets],
            self.images[offsets],
            self.labels[offsets],
            self.fingerprints[offsets],
        )

    def take_with(self, other: Self, offsets: np.ndarray) -> Self:
        """The samples at `offsets` in the concatenation of this split and `other`."""
        return type(self)(
            np.concatenate([self.indices, other.indices])[offsets],
            gather_images(self.images, other.images, offsets),
            np.concatenate([self.labels, other.labels])[offsets],
            np.concatenate([self.fingerprints, other.fingerprints])[offsets],
        )

    def resize(self, size: tuple[int, int]) -> Self:
        return replace(self, images=resize_lazily(self.images, size))

    def decode(self, dtype: np.dtype, keep_pixels: bool) -> tuple[Self, list[tuple[str, str]]]:
        """The readable samples with fingerprints of `dtype`, and (id, reason) for the others.

        Without `keep_pixels`, files stay on disk and are decoded again when they are read.
        """
        images = self.images
        if not isinstance(images, LazyImages):
            return replace(self, fingerprints=compute_fingerprints(images, dtype)), []
        pixels = np.empty(images.shape if keep_pixels else 0, np.uint8)
        fingerprints = np.empty(len(self), dtype)
        failures: Failures = {}
        count = 0
        for batch, records, batch_failures in decode_all_with_fingerprints(
            images, "reading", dtype
        ):
            failures |= batch_failures
            fingerprints[count : count + len(batch)] = records
            if keep_pixels:
                pixels[count : count + len(batch)] = batch
            count += len(batch)
        readable = self.take(np.delete(np.arange(len(self)), list(failures)))
        decoded = replace(
            readable,
            images=pixels[:count] if keep_pixels else readable.images,
            fingerprints=fingerprints[:count],
        )
        return decoded, [(str(images.ids[offset]), reason) for offset, reason in failures.items()]


class Duplicates(NamedTuple):
    """What was found among a dataset's decoded images."""

    indices: np.ndarray  # rows of the sample table: the training split, then all test images
    set_ids: np.ndarray  # for each of them, an id that it shares with its duplicates
    fingerprints: np.ndarray  # for each of them
    excluded_count: int  # test images that duplicate a training image, and so are not scored

    @property
    def pixel_hashes(self) -> np.ndarray:
        return self.fingerprints["hash"]


@dataclass(frozen=True, eq=False)
class Dataset:
    table: SampleTable
    train: Split
    test: Split | None  # scored after each epoch
    test_name: str = "test"  # or "validation", or HELD_OUT
    true_labels: np.ndarray | None = None  # of the training split, where they are known
    duplicates: Duplicates | None = None  # once the images are decoded
    # Only fine-tuning uses these two.
    validation: Split | None = None  # if `test` is another split
    unlabelled: Split | None = None  # its indices are rows of `table.unlabelled`

    @classmethod
    def from_table(cls, table: SampleTable) -> Self:
        """Its test split is the table's, or else the validation split."""
        names = table.split_names
        test_name = "validation" if "validation" in names and "test" not in names else "test"
        train, test = (Split.from_table(table, table.find_split(n)) for n in ("train", test_name))
        return cls(table, train, test or None, test_name)

    @property
    def class_names(self) -> list[Any]:
        return self.table.class_names

    @cached_property
    def pool(self) -> Split:
        """All that training draws from: the training split, then the unlabelled samples."""
        if self.unlabelled is None:
            return self.train
        sample_count = len(self.train) + len(self.unlabelled)
        return self.train.take_with(self.unlabelled, np.arange(sample_count))

    @cached_property
    def reviewed(self) -> np.ndarray:
        """For each sample of `pool`, whether its label is known to be right."""
        return np.pad(self.table.reviewed[self.train.indices], (0, len(self.unlabelled or ())))

    def compute_summary(self) -> dict[str, Any]:
        """Pixel statistics, which a restored network needs, and digests that identify the data."""
        count, height, width, _ = self.train.images.shape
        sample_count = max(_STATISTICS_PIXEL_COUNT // (height * width), _MIN_STATISTICS_IMAGE_COUNT)
        offsets = np.arange(0, count, max(1, count // sample_count))
        (sample,) = read_batches(self.train.images, [offsets])
        histograms = np.stack(
            [np.bincount(sample[..., channel].ravel(), minlength=256) for channel in range(3)]
        )
        # Integer sums are the same on every machine, so a run can resume on another.
        mean, mean_square = (
            histograms @ np.arange(256) ** power / histograms.sum(axis=1) for power in (1, 2)
        )
        std = np.sqrt(np.maximum(mean_square - mean**2, 1))
        return {
            "train_size": count,
            "image_shape": [height, width, 3],
            "pixel_mean": mean.round(3).tolist(),
            "pixel_std": std.round(3).tolist(),
            "train_images_digest": compute_digest(self.train.pixel_hashes),
            "train_labels_digest": compute_digest(self.train.labels),
            **self._compute_test_digests(),
            "unlabelled_images_digest": self.unlabelled
            and compute_digest(self.unlabelled.pixel_hashes),
            **self.table.decoding.to_record_data(),
        }

    def _compute_test_digests(self) -> dict[str, str | None]:
        """They include the images that are not scored, so no similarity threshold affects them."""
        assert self.duplicates is not None
        indices = self.duplicates.indices[len(self.train) :]
        pixel_hashes = self.duplicates.pixel_hashes[len(self.train) :]
        if self.test_name == HELD_OUT:
            is_new = ~np.isin(pixel_hashes, self.train.pixel_hashes)
            indices, pixel_hashes = indices[is_new], pixel_hashes[is_new]
        columns = {"images": pixel_hashes, "labels": self.table.labels[indices]}
        return {
            f"test_{name}_digest": compute_digest(values) if len(values) else None
            for name, values in columns.items()
        }


def compute_digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:16]
