"""Selects the samples that get a thumbnail, in order of priority, within a size limit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from s3_jax.report.duplicate_order import sort_duplicate_sets
from s3_jax.report.page_table import PageTable, list_neighbours, rank_samples
from s3_jax.report.report_data import VERDICTS, DuplicateSet, ReportData
from s3_jax.report.script_data import format_json
from s3_jax.report.thumbnail_cache import read_encoded_thumbnails
from s3_jax.report.thumbnails import get_max_encoded_length

# (sample indices, size) -> a uint8 image [H, W, 3] for each index, with H and W at most `size`.
type ReadThumbnails = Callable[[np.ndarray, int], Iterable[np.ndarray]]

CARD_IMAGE_SIZE = 128
NEIGHBOUR_IMAGE_SIZE = 64
_MAX_THUMBNAILS_PER_DUPLICATE_SET = 24
_TYPICAL_CARD_BYTES = 5_000
_THUMBNAIL_OVERHEAD_BYTES = 16  # the index and JSON punctuation


class _GalleryItem(NamedTuple):
    """Samples whose thumbnails are added together or not at all."""

    card_indices: Sequence[int]
    neighbour_indices: Sequence[int] = ()


def create_gallery(
    data: ReportData, read_thumbnails: ReadThumbnails, max_bytes: int, table: PageTable | None
) -> dict[str, Any]:
    """Thumbnails by sample index, in `max_bytes` of JSON.

    If `table` is given, the result also has its row for each of these samples.
    """
    ranking = rank_samples(data).tolist()
    flagged = ranking[: np.count_nonzero(data.verdicts != VERDICTS.index("ok"))]
    duplicate_sets = sort_duplicate_sets(data)

    def create_sample_items(indices: list[int]) -> Iterator[_GalleryItem]:
        return (_GalleryItem([index], list_neighbours(data, index)) for index in indices)

    def create_duplicate_items() -> Iterator[_GalleryItem]:
        return (_create_duplicate_item(data, duplicate_set) for duplicate_set in duplicate_sets)

    def create_quality_items() -> Iterator[_GalleryItem]:
        return (_GalleryItem([int(issue.index)]) for issue in data.quality_issues)

    # Each stage fills the gallery up to its fraction of `max_bytes`.
    stages = (
        (create_duplicate_items(), 0.25),
        (create_quality_items(), 0.35),
        (create_sample_items(flagged), 0.6),
        ((_GalleryItem([index]) for index in flagged), 1),
        (create_duplicate_items(), 1),
        (create_quality_items(), 1),
        (create_sample_items(ranking), 1),
    )
    builder = _GalleryBuilder(read_thumbnails, ranking[: max_bytes // _TYPICAL_CARD_BYTES], table)
    for items, fraction in stages:
        builder.add_items(items, int(fraction * max_bytes))
    return {"thumbnails": builder.thumbnails, "rows": builder.rows}


def _create_duplicate_item(data: ReportData, duplicate_set: DuplicateSet) -> _GalleryItem:
    indices = duplicate_set.indices.tolist()
    # One sample of each (label, split) comes first, so that a truncated set shows its conflict.
    representatives: dict[tuple[int, str], int] = {}
    for index in indices:
        key = int(data.samples.labels[index]), data.samples.splits[index]
        representatives.setdefault(key, index)
    ordered_indices = list(dict.fromkeys([*representatives.values(), *indices]))
    return _GalleryItem(ordered_indices[:_MAX_THUMBNAILS_PER_DUPLICATE_SET])


class _GalleryBuilder:
    """Collects thumbnails. Each is stored once, however many items refer to it.

    A thumbnail's encoded length is known only after it is read. So its upper bound is reserved, the
    pending thumbnails are read in one batch when no further item fits, and the unused part of the
    reservation is released.
    """

    def __init__(
        self,
        read_thumbnails: ReadThumbnails,
        expected_card_indices: Iterable[int],
        table: PageTable | None,
    ) -> None:
        self.thumbnails: dict[int, str] = {}  # base64 WebP
        self.rows: dict[int, str] = {}  # of `table`, with one character for each byte
        self._read_thumbnails = read_thumbnails
        self._expected_card_indices = set(expected_card_indices)
        self._table = table
        self._covered_sizes: dict[int, int] = {}  # the largest size that needs no further read
        self._pending_sizes: dict[int, int] = {}
        self._used_bytes = 0
        self._reserved_bytes = 0

    def add_items(self, items: Iterable[_GalleryItem], max_bytes: int) -> None:
        """Add the longest prefix of `items` that fits a total of `max_bytes`."""
        for item in items:
            if not self._try_add_item(item, max_bytes):
                self._read_pending_thumbnails()
                if not self._try_add_item(item, max_bytes):
                    break
        self._read_pending_thumbnails()

    def _try_add_item(self, item: _GalleryItem, max_bytes: int) -> bool:
        new_sizes = self._find_missing_thumbnail_sizes(item)
        new_rows = {
            index: self._table.format_row(index).decode("latin-1")
            for index in new_sizes
            if self._table and index not in self.rows
        }
        row_bytes = len(format_json(new_rows)) if new_rows else 0
        max_thumbnail_bytes = sum(
            get_max_encoded_length(size) + _THUMBNAIL_OVERHEAD_BYTES for size in new_sizes.values()
        )
        if self._used_bytes + self._reserved_bytes + row_bytes + max_thumbnail_bytes > max_bytes:
            return False
        self.rows |= new_rows
        self._pending_sizes |= new_sizes
        self._covered_sizes |= new_sizes
        self._used_bytes += row_bytes
        self._reserved_bytes += max_thumbnail_bytes
        return True

    def _find_missing_thumbnail_sizes(self, item: _GalleryItem) -> dict[int, int]:
        """The size by sample index of each thumbnail of `item` that is not read or pending."""
        # A neighbour that is expected to get a card is read at that size, to avoid a second read.
        sizes = {
            index: CARD_IMAGE_SIZE if index in self._expected_card_indices else NEIGHBOUR_IMAGE_SIZE
            for index in item.neighbour_indices
        }
        sizes |= dict.fromkeys(item.card_indices, CARD_IMAGE_SIZE)
        return {
            index: size for index, size in sizes.items() if size > self._covered_sizes.get(index, 0)
        }

    def _read_pending_thumbnails(self) -> None:
        for size in (CARD_IMAGE_SIZE, NEIGHBOUR_IMAGE_SIZE):
            indices = [index for index, pending in self._pending_sizes.items() if pending == size]
            if indices:
                self._add_thumbnails(sorted(indices), size)
        self._pending_sizes.clear()
        self._reserved_bytes = 0

    def _add_thumbnails(self, indices: Sequence[int], size: int) -> None:
        images = read_encoded_thumbnails(self._read_thumbnails, indices, size)
        encodings = [image.encoding for image in images]
        for index, image, encoding in zip(indices, images, encodings, strict=True):
            if index in self.thumbnails:
                self._used_bytes += len(encoding) - len(self.thumbnails[index])
            else:
                self._used_bytes += len(encoding) + _THUMBNAIL_OVERHEAD_BYTES
            self.thumbnails[index] = encoding
            if max(image.shape[:2]) <= size // 2:  # the source image has no higher resolution
                self._covered_sizes[index] = CARD_IMAGE_SIZE
