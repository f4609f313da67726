"""An index of image files by the last components of their paths."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from s3_jax.data.sources.class_names import normalize_spaces
from s3_jax.data.sources.walk import has_image_suffix

_MAX_PATH_LENGTH = 4096


class PathIndex:
    """Lookups take constant time. They ignore case, and how accents are composed."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._paths_by_key: dict[tuple[int, bool], dict[str, list[str]]] = {}

    def find_files(self, reference: str) -> Sequence[str]:
        """The files with the name that `reference` ends in, and the most of its directories.

        A `reference` without an image suffix matches any suffix.
        """
        if len(reference) > _MAX_PATH_LENGTH:
            return ()
        has_suffix = has_image_suffix(reference)
        components = _split_key(reference, has_suffix)
        matches: Sequence[str] = ()
        for depth in range(1, len(components) + 1):
            deeper = self._get_level(depth, has_suffix).get("/".join(components[-depth:]), ())
            matches = deeper or matches
            if len(deeper) < 2:
                break
        return matches

    def _get_level(self, depth: int, has_suffix: bool) -> dict[str, list[str]]:
        if (depth, has_suffix) not in self._paths_by_key:
            level = self._paths_by_key[depth, has_suffix] = defaultdict(list)
            for path in self._paths:
                components = _split_key(path if has_suffix else remove_suffix(path), has_suffix)
                level["/".join(components[-depth:])].append(path)
        return self._paths_by_key[depth, has_suffix]


def fold_path(path: str) -> str:
    if path.isascii():
        return path.lower()
    return unicodedata.normalize("NFC", normalize_spaces(path).casefold())


def remove_suffix(path: str) -> str:
    return path.rpartition(".")[0] if has_image_suffix(path) else path


def _split_key(path: str, has_suffix: bool) -> list[str]:
    components = fold_path(path).split("/")
    if not has_suffix and components[-1].isdecimal():  # a spreadsheet saves the id 007 as 7
        components[-1] = components[-1].lstrip("0") or "0"
    return components
