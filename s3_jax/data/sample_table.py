"""The sample table. A source creates it, and every later stage refers to its rows by index."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from s3_jax.data.decoding_settings import DEFAULT_DECODING, DecodingSettings
from s3_jax.data.image_formats import ImageSource
from s3_jax.data.images import Images, LazyImages
from s3_jax.data.validation import encode_labels
from s3_jax.storage.cells import encode_table_path

UNLABELLED = -1
_COLUMNS = ("ids", "files", "labels", "splits", "groups", "reviewed", "content_hashes")


class Sample(NamedTuple):
    """One image, as a source lists it."""

    id: str  # unique within the split, such as the path relative to the data's root
    label: Any  # a string or an integer; None if the image is unlabelled
    file: ImageSource  # a path, or a function that returns encoded bytes or uint8 pixels
    split: str = "train"  # or "validation", "test", or the name of a further test set
    group: str = ""  # samples that share one, such as frames of a video, are not independent
    reviewed: bool = False  # whether the label is known to be right


@dataclass(frozen=True, eq=False)
class SampleTable:
    """All labelled images of a source. Each column is an array [M], in the terms of `Sample`."""

    ids: np.ndarray
    files: np.ndarray  # None throughout if the images are in `arrays`
    labels: np.ndarray  # int32 indices into `class_names`, or UNLABELLED
    splits: np.ndarray
    groups: np.ndarray
    reviewed: np.ndarray
    content_hashes: np.ndarray  # of each file's bytes or each array's pixels; b"" until computed
    class_names: list[Any]
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)  # by split; an id is an index
    skipped: tuple[tuple[str, str], ...] = ()  # (id, reason) for each unusable file or row
    true_labels: np.ndarray | None = None  # of the training split by id, where they are known
    confusions: np.ndarray | None = None  # [K] the class that asymmetric noise maps each class to
    unlabelled: "SampleTable | None" = None  # training rows that `drop_unlabelled` has removed
    decoding: DecodingSettings = DEFAULT_DECODING

    @classmethod
    def from_samples(
        cls,
        samples: Iterable[Sample],
        class_names: Sequence[Any] | None = None,
        skipped: Iterable[tuple[str, str]] = (),
    ) -> Self:
        """`class_names` fixes the classes and their order. The default is natural sort order."""
        rows = list(samples)
        ids, labels, files, splits, groups, reviewed = (
            np.fromiter((row[index] for row in rows), object, len(rows))
            for index in range(len(Sample._fields))
        )
        names = list(class_names or sorted(set(labels) - {None}, key=_get_natural_sort_key))
        return cls(
            ids=ids,
            files=files,
            labels=encode_labels(labels, [None, *names]) - 1,
            splits=splits,
            groups=groups,
            reviewed=reviewed.astype(bool),
            content_hashes=np.full(len(rows), b"", object),
            class_names=names,
            skipped=tuple(skipped),
        )

    @classmethod
    def from_arrays(
        cls, splits: Mapping[str, tuple[np.ndarray, np.ndarray]], class_names: Sequence[Any]
    ) -> Self:
        """From each split's uint8 images [N, H, W, 3] and indices [N] into `class_names`."""
        sizes = [len(labels) for _, labels in splits.values()]
        sample_count = sum(sizes)
        return cls(
            ids=np.concatenate([np.arange(size) for size in sizes]).astype(object),
            files=np.full(sample_count, None),
            labels=np.concatenate([labels for _, labels in splits.values()]).astype(np.int32),
            splits=np.array(list(splits), object).repeat(sizes),
            groups=np.full(sample_count, "", object),
            reviewed=np.zeros(sample_count, bool),
            content_hashes=np.full(sample_count, b"", object),
            class_names=list(class_names),
            arrays={name: images for name, (images, _) in splits.items()},
        )

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def split_names(self) -> list[str]:
        return list(dict.fromkeys(self.splits))

    @cached_property
    def paths(self) -> list[str] | None:
        """Absolute, as a table cell holds them. None unless every image has a path."""
        if not all(isinstance(file, str | os.PathLike) for file in self.files):
            return None
        return [encode_table_path(os.path.abspath(file)) for file in self.files]

    def find_split(self, name: str) -> np.ndarray:
        """The indices of its rows."""
        return np.flatnonzero(self.splits == name)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[indices] for name in _COLUMNS})

    def get_order_starting_with(self, indices: np.ndarray) -> np.ndarray:
        """[M]: `indices`, then those of all other rows."""
        return np.concatenate([indices, np.delete(np.arange(len(self)), indices)])

    def get_images(self, indices: np.ndarray) -> Images:
        """The images of some rows of one split. No file is opened."""
        if not self.arrays or len(indices) == 0:
            return self.get_lazy_images(indices)
        images, ids = self.arrays[self.splits[indices[0]]], self.ids[indices].astype(int)
        return images if np.array_equal(ids, np.arange(len(images))) else images[ids]

    def get_lazy_images(self, indices: np.ndarray) -> LazyImages:
        sources = [self.get_source(index) for index in indices.tolist()]
        return LazyImages(self.ids[indices], sources, decoding=self.decoding)

    def get_source(self, index: int) -> ImageSource:
        if self.arrays:
            return self.arrays[self.splits[index]][self.ids[index]].view
        return self.files[index]


def _get_natural_sort_key(label: Any) -> tuple[list[Any], str]:
    """Sorts "2" before "10", so that numbers keep their order when they are directory names."""
    parts = re.split(r"([0-9]{1,99})", str(label))  # `int` refuses thousands of digits
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(label)
