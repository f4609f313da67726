import random

import pytest

from s3_jax import UserError
from s3_jax.cli import main
from s3_jax.data.sources import path_resolution
from tests.support.layouts import open_path, read_samples, write_files


def read_table(root, images, cells, name="labels.csv", **fields):
    rows = "".join(f"{cell},{label}\n" for cell, label in zip(cells, "abcd", strict=False))
    write_files(root, images, {name: f"path,label\n{rows}"})
    return read_samples(root / name, **fields)


@pytest.mark.parametrize(
    ("images", "cells"),
    [
        ("x/k1.png y/z/k2.JPG", "k1 k2"),
        ("x/1.2.png x/1.3.png", "1.2 1.3"),
        ("x/007.jpg x/010.jpg", "7 10.0"),
        ("x/1.jpg x/2.jpg", "/srv/data/x/1.jpg /srv/data/x/2.jpg"),
        ("new/a/1.jpg new/b/1.jpg", r"C:\old\a\1.JPG C:\old\b\1.JPG"),
        ("1.png 2.png", "old/1.jpg old/2.jpg"),
        (["x/a b.jpg", "x/c.jpg"], "https://example.com/a%20b.jpg?size=1 s3://bucket/c.jpg"),
        ("x/1.jpg x/2.jpg", "/data/local-files/?d=x/1.jpg /data/local-files/?d=x%2F2.jpg"),
        ("x/1.jpg x/2.jpg", "/data/upload/4/0a1b2c3d-1.jpg /data/upload/4/ffffffff-2.jpg"),
        ("e\u0301.jpg 2.jpg 3.jpg", "\xe9.jpg 2.jpg 3.jpg"),
        ("x/\xe9.jpg x/2.jpg", "e\u0301 2"),
        ("a/1.jpg b/1.jpg", "1.jpg 1.jpg"),
        ("x/A.jpg x/a.jpg", "A a"),
    ],
)
def test_cells_resolve_to_their_files(tmp_path, images, cells):
    paths = images.split() if isinstance(images, str) else images
    assert read_table(tmp_path, paths, cells.split()) == dict(zip(paths, "abcd", strict=False))


@pytest.mark.parametrize(
    ("images", "cells", "name"),
    [
        ("x/1.jpg x/2.jpg x/3.jpg", "x/1.jpg x/2.jpg y/3.jpg", "labels.csv"),
        ("x/1.jpg x/2.jpg x/3.jpg", "/srv/x/1.jpg /srv/x/2.jpg /srv/y/3.jpg", "labels.csv"),
        ("x/1.jpg x/2.jpg masks/1.png masks/3.png", "1 2 3", "labels.csv"),
        ("train/1.jpg train/2.jpg test/1.jpg test/3.jpg", "1 2 3", "train.csv"),
        ("x/1.jpg x/2.jpg", "1 2 3", "annotations/list.csv"),
    ],
)
def test_a_missing_file_is_not_replaced_by_a_namesake(tmp_path, images, cells, name):
    expected = dict(zip(images.split(), "ab", strict=False))
    assert read_table(tmp_path, images, cells.split(), name) == expected


def test_a_name_that_matches_two_files_needs_an_image_root(tmp_path, capsys):
    images = "x/1.jpg x/2.jpg y/1.jpg"
    with pytest.raises(UserError, match="'1' matches both x/1.jpg and y/1.jpg.*image_root"):
        read_table(tmp_path, images, "12")
    samples = read_table(tmp_path, images, "12", image_root=tmp_path / "x")
    assert samples == {"x/1.jpg": "a", "x/2.jpg": "b"}
    assert "2 of 2 paths" in capsys.readouterr().err
    with pytest.raises(UserError, match="data.image_root .*/z is not a directory"):
        read_table(tmp_path, images, "12", image_root=tmp_path / "z")


def test_only_a_search_without_an_image_root_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(path_resolution, "_BASE_ENTRY_LIMIT", 0)
    images = [f"x/{index}.jpg" for index in range(30)]
    with pytest.raises(UserError, match="image_root"):
        read_table(tmp_path, images, "12")
    assert len(read_table(tmp_path, images, "12", image_root=tmp_path)) == 2


@pytest.mark.parametrize(
    "arguments", [["audit", "t.csv"], ["--config=custom", "--config.data.path=t.csv"]]
)
def test_missing_images_fail_before_a_workdir_exists(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(write_files(tmp_path, texts={"t.csv": "path,label\nx/1.jpg,a\nx/2.jpg,b"}))
    assert main(arguments) == 2
    assert f"no file {tmp_path}/x/1.jpg" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_exact_paths_keep_their_ids_and_missing_rows(tmp_path):
    """The hold-out of a stored run depends on both."""
    read_table(tmp_path, "x/1.jpg x/2.jpg", ["./x/2.jpg", "x\\1.jpg", "x/0.jpg"])
    assert open_path(tmp_path / "labels.csv").ids.tolist() == ["./x/2.jpg", "x/0.jpg", "x\\1.jpg"]


@pytest.mark.parametrize("seed", range(40))
def test_a_moved_tree_resolves_to_the_files_that_remain(tmp_path, seed):
    generator = random.Random(seed)
    directories = generator.sample(["p", "q", "r/s", "t/u"], 3)
    paths = [f"{directory}/{index}.jpg" for directory in directories for index in range(4)]
    labels = {path: generator.choice("ab") for path in paths}
    present = generator.sample(paths, generator.randint(8, 12))
    old, new = generator.choice(["/srv/", "D:/x/", ""]), generator.choice(["", "new/", "a/b/"])
    suffix = generator.choice(["", ".jpg"])
    rows = "".join(f"{old}{path[:-4]}{suffix},{label}\n" for path, label in labels.items())
    write_files(tmp_path, [new + path for path in present], {"t.csv": f"path,label\n{rows}"})
    assert read_samples(tmp_path / "t.csv") == {new + path: labels[path] for path in present}
