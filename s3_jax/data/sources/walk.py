"""The files under a directory, without hidden files and those of operating systems."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from s3_jax.data.decoding_settings import DecodingSettings
from s3_jax.data.image_formats import IMAGE_SUFFIXES, LEGACY_SUFFIXES, ImageSource
from s3_jax.data.sources.file_kinds import find_skip_reason, is_text_document
from s3_jax.errors import UserError

_IGNORED_NAMES = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "@recycle",
    "#recycle",
    "#snapshot",
    "$recycle.bin",
    "desktop.ini",
    "ehthumbs.db",
    "icon\r",
    "lost+found",
    "system volume information",
    "thumbs.db",
}

_is_legacy = ContextVar("is_legacy", default=False)

type Skipped = list[tuple[str, str]]  # (id, reason)


class Listing(NamedTuple):
    """The files under a directory, by their relative paths."""

    image_paths: list[str]
    other_paths: list[str]
    skipped: Skipped  # files that may be images, and directories that cannot be read

    def add_file(self, path: str, source: ImageSource | None) -> None:
        """Without a `source` to open, any name with an image's suffix or with none is an image."""
        name, is_legacy = path.rpartition("/")[2].lower(), is_legacy_run()
        if name.endswith(LEGACY_SUFFIXES if is_legacy else IMAGE_SUFFIXES):
            self.image_paths.append(path)
        elif source is None:
            (self.other_paths if "." in name else self.image_paths).append(path)
        elif is_text_document(name, source):
            self.other_paths.append(path)
        elif reason := find_skip_reason(name, source, is_legacy):
            self.other_paths.append(path)
            self.skipped.append((path, reason))
        else:
            self.image_paths.append(path)


class Directory(NamedTuple):
    image_paths: list[str]  # of the images directly in it, relative to the root of the walk
    children: dict[str, "Directory"]  # by name; only those with an image at some depth
    image_count: int  # including the descendants

    def iterate_image_paths(self) -> Iterator[str]:
        """Including those of the descendants."""
        yield from self.image_paths
        for child in self.children.values():
            yield from child.iterate_image_paths()


class TooManyFilesError(Exception):
    """A walk has exceeded its `max_entry_count`."""


@contextmanager
def select_listed_formats(settings: DecodingSettings) -> Iterator[None]:
    """Within it, sources list the samples that a run with `settings` started with.

    One more file would change that run's hold-out. This is not a parameter, because the walk is
    called by sources, whose public signature has only the config.
    """
    token = _is_legacy.set(settings.is_legacy)
    try:
        yield
    finally:
        _is_legacy.reset(token)


def is_legacy_run() -> bool:
    """Whether the data is that of a run from release 0.1.0, which must be read as it was then."""
    return _is_legacy.get()


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_ignored_name(name: str) -> bool:
    return name.startswith(".") or name.lower() in _IGNORED_NAMES


def walk_files(
    root: str | Path, max_entry_count: float = math.inf, open_files: bool = True
) -> Listing:
    """Symbolic links are followed, unless they form a cycle."""
    listing, entry_count = Listing([], [], []), 0
    pending = [("", Path(os.path.realpath(root)), frozenset[Path]())]
    while pending:
        prefix, real_path, ancestors = pending.pop()
        subdirectories = []
        try:
            with os.scandir(real_path) as entries:
                for entry in entries:
                    if (entry_count := entry_count + 1) > max_entry_count:
                        raise TooManyFilesError
                    if is_ignored_name(entry.name):
                        continue
                    # Unlike `is_dir`, `isdir` does not raise for a symlink to itself.
                    if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                        subdirectories.append((entry.name, entry.is_symlink()))
                    else:
                        listing.add_file(prefix + entry.name, entry.path if open_files else None)
        except OSError as error:
            if not prefix:
                raise UserError(
                    f"{root} cannot be read as a directory: {error.strerror}."
                ) from error
            listing.skipped.append((prefix, str(error.strerror)))
        if subdirectories:
            ancestors = ancestors.union([real_path], real_path.parents)
        for name, is_symlink in subdirectories:
            target = (real_path / name).resolve() if is_symlink else real_path / name
            if target not in ancestors:
                pending.append((f"{prefix}{name}/", target, ancestors))
    return listing


def build_tree(root: str | Path, listing: Listing) -> Directory:
    """The tree of the images in `listing`. Raises if there are none."""
    if not listing.image_paths:
        example = " Skipped {}: {}.".format(*min(listing.skipped)) if listing.skipped else ""
        raise UserError(
            f"{root} has no images in it.{example} Pass a directory with image files, such as "
            "JPEG or PNG."
        )
    return _build_directory(listing.image_paths, 0)


def walk_images(root: Path) -> tuple[Directory, Skipped]:
    """The tree under `root`, and (path, reason) for each skipped file. Raises if it is empty."""
    listing = walk_files(root)
    return build_tree(root, listing), listing.skipped


def _build_directory(paths: Iterable[str], prefix_length: int) -> Directory:
    paths_by_child = defaultdict(list)
    for path in paths:
        paths_by_child[path[prefix_length : max(path.find("/", prefix_length), 0)]].append(path)
    image_count = sum(map(len, paths_by_child.values()))
    image_paths = paths_by_child.pop("", [])
    children = {
        name: _build_directory(paths_by_child[name], prefix_length + len(name) + 1)
        for name in sorted(paths_by_child)
    }
    return Directory(image_paths, children, image_count)
