import io
import shutil
import tarfile
import zipfile

import pytest

from s3_jax import UserError
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.sources import size_limits
from tests.integration.test_fuzz import fuzz_files
from tests.support.layouts import open_path, read_samples, write_files

LABELS = {"a/1.jpg": "a", "b/2.jpg": "b"}


def write_archive(directory, archive_format, texts=None):
    root = write_files(directory / "set", list(LABELS), texts)
    return directory / shutil.make_archive(directory / "images", archive_format, root)


def test_paths_pass_through_an_archive(tmp_path):
    archive = write_archive(tmp_path, "zip", {"t.csv": "id,label\n1,x\n2,y"})
    shutil.rmtree(tmp_path / "set")
    expected = {"a/1.jpg": "x", "b/2.jpg": "y"}
    assert read_samples(archive / "t.csv") == expected
    write_files(tmp_path, texts={"t.csv": "id,label\n1,x\n2,y", "far/t.csv": "id,label\n1,x\n2,y"})
    assert read_samples(tmp_path / "t.csv") == expected
    assert read_samples(tmp_path / "far/t.csv", image_root=archive) == expected


def test_zip_names_without_the_utf8_flag_and_system_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("XX/1.jpg", "b\\2.jpg", "__MACOSX/b/2.jpg", "b/._2.jpg"):
            archive.writestr(name, name[-5:])
    content = (tmp_path / "a.zip").read_bytes().replace(b"XX/", "é/".encode())
    (tmp_path / "a.zip").write_bytes(content)
    assert read_samples(tmp_path / "a.zip") == {"1.jpg": "é", "2.jpg": "b"}


def test_tar_names_and_links_stay_inside_the_archive(tmp_path):
    secret = write_files(tmp_path, "secret.jpg") / "secret.jpg"
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        entry = tarfile.TarInfo("../../a/1.jpg")
        entry.size = 3
        archive.addfile(entry, io.BytesIO(b"one"))
        for name, target in [("b/2.jpg", "../a/1.jpg"), ("b/3.jpg", str(secret))]:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    first, second, third = open_path(tmp_path / "a.tar").files
    assert first() == second() == b"one"
    with pytest.raises(OSError, match="no file in the archive"):
        third()


@pytest.mark.parametrize("archive_format", ["zip", "gztar"])
def test_the_unpacked_size_is_limited(tmp_path, monkeypatch, archive_format):
    monkeypatch.setattr(size_limits, "MIN_UNPACKED_LIMIT", 0)
    assert read_samples(write_archive(tmp_path, archive_format)) == LABELS
    with pytest.raises(UserError, match="unpacks to more than"):
        open_path(write_archive(tmp_path, archive_format, {"a/3.jpg": "0" * 10**6}))


@pytest.mark.parametrize("archive_format", ["zip", "tar", "gztar", "xztar"])
def test_a_corrupt_archive_raises_only_user_error(tmp_path, archive_format):
    archive = write_archive(tmp_path, archive_format, {"t.csv": "id,label\n1,x\n2,y"})
    fuzz_files([archive], lambda: hash_contents(open_path(archive).files), round_count=60)
