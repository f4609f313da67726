"""Access to files by absolute path, where an archive or a Parquet file counts as a directory."""

import io
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

from s3_jax.data.image_formats import ImageSource
from s3_jax.data.sources.archives import ARCHIVE_SUFFIXES, open_archive
from s3_jax.data.sources.formats import ARROW_SUFFIXES, parse_sheet
from s3_jax.data.sources.sheet import HeaderScorer, Members, Sheet
from s3_jax.data.sources.size_limits import MemoryBudget
from s3_jax.data.sources.walk import Listing, is_ignored_name, walk_files
from s3_jax.storage.files import convert_read_errors

_CONTAINER_END = re.compile(
    rf"(?:{'|'.join(map(re.escape, ARCHIVE_SUFFIXES + ARROW_SUFFIXES))})(?=[/\\])", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class EmbeddedFile:
    """An image source inside another file. Its path, such as /data/pets.zip/1.jpg, locates it."""

    path: str
    read: Callable[[], bytes]

    def __call__(self) -> bytes:
        return self.read()

    def __fspath__(self) -> str:
        return self.path


def get_path(source: ImageSource) -> str:
    """The path that `FileSystem.get_source` was given."""
    assert isinstance(source, str | EmbeddedFile)
    return os.fspath(source)


def is_in_container(path: str) -> bool:
    """Whether a directory of `path` has the suffix of an archive or a Parquet file."""
    return bool(_CONTAINER_END.search(path))


class FileSystem:
    """It opens each container, and lists each directory, once."""

    def __init__(self) -> None:
        self._containers: dict[str, Members | None] = {}
        self._listings: dict[str, Listing] = {}

    def get_source(self, path: str) -> ImageSource:
        """`path` itself, unless it is that of a file in a container."""
        members, name = self._split_path(path)
        return EmbeddedFile(path, members[name]) if members and name in members else path

    def is_file(self, path: str) -> bool:
        members, name = self._split_path(path)
        return os.path.isfile(path) if members is None else name in members

    def is_directory(self, path: str) -> bool:
        members, name = self._split_path(os.path.join(path, ""))
        if members is None:
            return os.path.isdir(path)
        return not name or any(member.startswith(f"{name}/") for member in members)

    def list_files(self, directory: str) -> Listing:
        """Callers must not modify the result."""
        if directory not in self._listings:
            self._listings[directory] = self._walk(directory, math.inf, open_files=True)
        return self._listings[directory]

    def list_names(self, directory: str, max_entry_count: float = math.inf) -> Listing:
        """A quicker `list_files` that opens no file. It may raise TooManyFilesError."""
        listing = self._listings.get(directory)
        return listing or self._walk(directory, max_entry_count, open_files=False)

    def read_sheet(self, file: str, score_header: HeaderScorer) -> Sheet:
        with convert_read_errors(file), self._open(file) as stream:
            sheet = parse_sheet(file, stream, score_header, self._budget)
        if file.lower().endswith(ARROW_SUFFIXES):
            self._containers[os.path.normpath(file)] = sheet.members
        return sheet

    @cached_property
    def _budget(self) -> MemoryBudget:
        return MemoryBudget()

    def _walk(self, directory: str, max_entry_count: float, open_files: bool) -> Listing:
        members, name = self._split_path(os.path.join(directory, ""))
        if members is None:
            return walk_files(directory, max_entry_count, open_files)
        listing, prefix = Listing([], [], []), f"{name}/" if name else ""
        for member, read in members.items():
            path = member.removeprefix(prefix)
            if member.startswith(prefix) and not any(map(is_ignored_name, path.split("/"))):
                is_container = path.lower().endswith(ARCHIVE_SUFFIXES + ARROW_SUFFIXES)
                listing.add_file(path, read if open_files and not is_container else None)
        return listing

    def _open(self, file: str) -> BinaryIO:
        source = self.get_source(file)
        return io.BytesIO(source()) if isinstance(source, EmbeddedFile) else open(file, "rb")

    def _split_path(self, path: str) -> tuple[Members | None, str]:
        """The innermost container that `path` passes through, if any, and the path within it."""
        if not is_in_container(path):
            return None, path
        path = os.path.normpath(path) + (os.sep if path.endswith(os.sep) else "")
        for match in reversed(list(_CONTAINER_END.finditer(path))):
            if (members := self._open_container(path[: match.end()])) is not None:
                return members, path[match.end() :].replace(os.sep, "/").strip("/")
        return None, path

    def _open_container(self, file: str) -> Members | None:
        if file not in self._containers:
            if not self.is_file(file):
                self._containers[file] = None
            elif file.lower().endswith(ARROW_SUFFIXES):
                self.read_sheet(file, len)
            else:
                source = self.get_source(file)
                with convert_read_errors(file):
                    content = source() if isinstance(source, EmbeddedFile) else None
                    self._budget.reserve(file, len(content or b""))
                    self._containers[file] = open_archive(file, content, self._budget)
        return self._containers[file]
