"""Directory names that describe a data set's structure, as opposed to its classes."""

import re
from collections.abc import Collection
from functools import lru_cache

from s3_jax.data.split_names import infer_split, split_words

_IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages", "jpg", "jpeg", "png"}
_MASK_WORDS = {
    *("annotation", "annotations", "mask", "masks", "trimaps", "segmentation", "segmentations"),
    *("labels", "gt", "thumbnails", "thumbs"),
}
_METADATA_WORDS = {
    *("annotation", "annotations", "label", "labels", "meta", "metadata", "list", "lists"),
    *("split", "splits", "csv", "csvs", "tables"),
}
_STRUCTURE_WORDS = {"data", "dataset", "raw", "all", "files", "default", "input", "upload", "media"}
_SHARD = re.compile(r"(?:.*[\W_])?(?:part|batch|shard|chunk|fold|folder|images?)[\W_]?\d+", re.I)


def is_metadata_directory(name: str) -> bool:
    """Such as annotations/ or meta/, whose tables list images that are in another directory."""
    words = split_words(name)
    return bool(words) and set(words) <= _METADATA_WORDS


def is_structural(name: str) -> bool:
    """Whether `name` is that of a split, a shard, or a directory such as images/ or meta/."""
    words = set(split_words(name))
    vocabulary = _IMAGE_WORDS | _MASK_WORDS | _METADATA_WORDS | _STRUCTURE_WORDS
    return bool(words and words <= vocabulary or infer_split(name) or _SHARD.fullmatch(name))


@lru_cache(maxsize=4096)
def holds_masks(directory: str) -> bool:
    """Whether the relative path `directory` is that of images derived from the samples."""
    return not _MASK_WORDS.isdisjoint(split_words(directory))


@lru_cache(maxsize=4096)
def infer_directory_split(directory: str) -> str | None:
    """The split that the deepest such component of the relative path `directory` mentions."""
    return next(filter(None, map(infer_split, reversed(directory.split("/")))), None)


def are_images_and_structure(names: Collection[str]) -> bool:
    """Whether sibling directories are like images/ beside annotations/ or test/."""
    word_sets = [set(split_words(name)) for name in names]
    has_images = any(words and words <= _IMAGE_WORDS for words in word_sets)
    has_masks = any(words & _MASK_WORDS for words in word_sets)
    return has_images and (has_masks or all(map(is_structural, names)))


def are_shards(names: Collection[str]) -> bool:
    """Whether sibling directories are like part_1/ and part_2/."""
    return all(map(_SHARD.fullmatch, names))
