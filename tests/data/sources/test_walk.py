import os
import sys

import numpy as np
import pytest
from PIL import Image

from s3_jax.data.decoding_settings import LEGACY_DECODING
from s3_jax.data.sources.walk import select_listed_formats, walk_images
from tests.support.encoded_images import encode_image

PIXELS = np.zeros((8, 8, 3), np.uint8)
IMAGES = {
    "a.jpg": encode_image(PIXELS, "JPEG"),
    "b.MPO": encode_image(PIXELS, "MPO", save_all=True, append_images=[Image.fromarray(PIXELS)]),
    "c.avif": encode_image(PIXELS, "AVIF"),
    "d": encode_image(PIXELS, "PNG"),
    "e.jpg_large": encode_image(PIXELS, "JPEG"),
    "f.txt": encode_image(PIXELS, "PNG"),
    "g.dat": encode_image(PIXELS, "TGA"),
    "h.001": b"P2 1 1 255 7\n",
}
OTHER_FILES = {
    "clip.mp4": b"\0\0\0\x18ftypisom" + bytes(40),
    "drawing": encode_image(PIXELS, "EPS"),
    "empty": b"",
    "raw.nef": encode_image(PIXELS, "TIFF"),
    "text.bak": b"BMW and P1 are not images",
}
IGNORED_FILES = {
    "Thumbs.db": b"\xd0\xcf\x11\xe0",
    ".DS_Store": b"\0",
    "a.xml": b"<annotation/>",
    "labels.csv": "path,label".encode("utf-16"),
}


@pytest.fixture
def root(tmp_path):
    for name, content in (IMAGES | OTHER_FILES | IGNORED_FILES).items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def list_names(root):
    tree, skipped = walk_images(root)
    return sorted(tree.image_paths), sorted(path for path, _ in skipped)


def test_images_are_found_by_content_and_other_files_are_reported(root):
    assert list_names(root) == (list(IMAGES), list(OTHER_FILES))


def test_a_legacy_run_lists_by_its_own_suffixes(root):
    with select_listed_formats(LEGACY_DECODING):
        assert list_names(root) == (["a.jpg"], sorted({*IMAGES, *OTHER_FILES} - {"a.jpg"}))
    assert list_names(root)[0] == list(IMAGES)


@pytest.mark.skipif(sys.platform == "win32", reason="no named pipes")
def test_pipes_and_broken_links_are_reported_without_being_opened(root):
    os.mkfifo(root / "pipe.txt")
    (root / "link").symlink_to("nothing")
    (root / "loop.txt").symlink_to("loop.txt")
    assert list_names(root)[1] == sorted([*OTHER_FILES, "link", "loop.txt", "pipe.txt"])


def test_files_with_an_image_suffix_are_not_opened(root, monkeypatch):
    opened, open_file = set(), open

    def record_and_open(path, *arguments, **options):
        opened.add(os.path.basename(path))
        return open_file(path, *arguments, **options)

    monkeypatch.setattr("builtins.open", record_and_open)
    walk_images(root)
    assert opened & {"a.jpg", "b.MPO", "c.avif", "d"} == {"d"}
