import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pillow_heif
from PIL import Image

from s3_jax.data.decoding import read_image
from tests.support.paths import ROOT
from tests.support.samples import write_images


def test_imports_and_calls_leave_the_host_unchanged(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    ids, images, labels = write_images(tmp_path / "images")
    pillow_heif.from_pillow(Image.fromarray(images[0])).save(tmp_path / "images/ant/extra.heic")
    rows = [f"images/{name},{label}" for name, label in zip(ids, labels, strict=True)]
    (tmp_path / "table.csv").write_text("\n".join(["path,label", *rows]))

    command = [sys.executable, "-m", "tests.support.host_program", tmp_path]
    stdout = subprocess.check_output(command, cwd=ROOT)
    changes, is_asynchronous, host_entry_count = json.loads(stdout)
    assert changes == {name: [] for name in changes}
    assert is_asynchronous
    assert host_entry_count == 0


def test_concurrent_reads_restore_the_pixel_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    files = [str(tmp_path / name) for name in write_images(tmp_path)[0]] * 10
    with ThreadPoolExecutor(8) as pool:
        shapes = set(pool.map(lambda file: read_image(file, (8, 8)).shape, files))
    assert (shapes, Image.MAX_IMAGE_PIXELS) == ({(8, 8, 3)}, 10)
