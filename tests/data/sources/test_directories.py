import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from s3_jax import UserError
from s3_jax.data.sources.directories import find_image_files, list_class_directories
from tests.support.sample_tables import list_samples

PETS = "cat/1.jpg dog/2.jpg"


def create_files(root, paths):
    for path in paths.split() if isinstance(paths, str) else paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root


def add_prefix(prefix, paths=PETS):
    return " ".join(f"{prefix}/{path}" for path in paths.split()) + " "


def format_labels(table):
    return {
        split: " ".join(sample.label for sample in list_samples(table, split))
        for split in table.split_names
    }


@given(
    st.sampled_from(["", "unzipped/", "a/b/"]),
    st.sampled_from([{"": "train"}, {"Train/": "train", "VALID/": "validation", "test/": "test"}]),
    st.sets(st.sampled_from(["car", "train", "sea lion", "007", "猫"]), min_size=2),
    st.sets(st.sampled_from(["b.JPG", "a.heic", "c.d.Png", "x/y/e.tif"])),
)
def test_a_written_tree_round_trips(wrapper, splits, class_names, files):
    expected = {
        split: sorted(
            (f"{wrapper}{directory}{label}/{file}", label)
            for label in class_names
            for file in files | {"0.jpeg"}
        )
        for directory, split in splits.items()
    }
    with tempfile.TemporaryDirectory() as root:
        create_files(Path(root), [path for pairs in expected.values() for path, _ in pairs])
        table = list_class_directories(Path(root))
    assert table.skipped == ()
    assert {split: list_samples(table, split) for split in table.split_names} == {
        split: [(path, label, f"{root}/{path}", split, "", False) for path, label in pairs]
        for split, pairs in expected.items()
    }


@pytest.mark.parametrize(
    ("paths", "expected", "skipped"),
    [
        (
            PETS + " __MACOSX/cat/1.jpg cat/._1.jpg cat/Thumbs.db cat/@eaDir/1.jpg/s.jpg "
            ".ipynb_checkpoints/1.png docs/read.txt",
            {"train": "cat dog"},
            "",
        ),
        (PETS + " loose.png cat/3.jxl", {"train": "cat dog"}, "cat/3.jxl loose.png"),
        (add_prefix("set") + "preview.png", {"train": "cat dog"}, "preview.png"),
        (add_prefix("train"), {"train": "cat dog"}, ""),
        (add_prefix("train") + "test/3.jpg", {"train": "cat dog"}, "test/3.jpg"),
        (add_prefix("train") + "test1/3.jpg", {"train": "cat dog"}, "test1/3.jpg"),
        (add_prefix("train") + "test/unknown/3.jpg", {"train": "cat dog"}, "test/unknown/3.jpg"),
        (
            add_prefix("train/train") + "test/cat/indoors/3.jpg plots/4.png",
            {"train": "cat dog", "test": "cat"},
            "plots/4.png",
        ),
        (
            add_prefix("train") + add_prefix("val") + add_prefix("valid"),
            {"train": "cat dog", "validation": "cat dog cat dog"},
            "",
        ),
        (
            "train/Cat/1.jpg train/cafe\u0301/2.jpg test/cat/3.jpg test/caf\xe9/4.jpg",
            {"train": "Cat caf\xe9", "test": "caf\xe9 Cat"},
            "",
        ),
        (
            add_prefix("seg_train/seg_train") + add_prefix("TestSet") + "seg_pred/3.jpg",
            {"train": "cat dog", "test": "cat dog"},
            "seg_pred/3.jpg",
        ),
        ("valid/1.jpg invalid/2.jpg", {"train": "invalid valid"}, ""),
        ("freight_train/1.jpg steam_train/2.jpg", {"train": "freight_train steam_train"}, ""),
        (add_prefix("train") + "bus/a/3.jpg car/b/4.jpg", {"train": "bus car train train"}, ""),
        (add_prefix("train/train") + "train/car/3.jpg", {"train": "car train train"}, ""),
    ],
)
def test_common_layouts_are_recognized(tmp_path, paths, expected, skipped):
    table = list_class_directories(create_files(tmp_path, paths))
    assert format_labels(table) == expected
    assert [path for path, _ in table.skipped] == skipped.split()


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("", "cannot be read as a directory"),
        ("cat/notes.txt", "no images"),
        ("cat/1.dcm", "no images.*cat/1.dcm: its format"),
        ("1.jpg 2.jpg", "no class directories.*CSV"),
        ("train/cat.1.jpg test/2.jpg extra/3.jpg", "no class directories"),
        ("cat/1.jpg", "only one class directory, 'cat'"),
        (add_prefix("train") + "car/3.jpg", r"\(car, train\) are splits or classes"),
        (
            add_prefix("train_a") + add_prefix("train_b") + add_prefix("TestSet"),
            "name them train, val and test",
        ),
        (add_prefix("val") + add_prefix("test"), "splits or classes"),
        ("train_images/1.jpg test_images/2.jpg", "splits or classes"),
    ],
)
def test_an_invalid_layout_raises_user_error(tmp_path, paths, message):
    with pytest.raises(UserError, match=message):
        list_class_directories(create_files(tmp_path / "data", paths))


def test_symlinks_are_followed_unless_they_form_a_cycle(tmp_path):
    create_files(tmp_path, "data/cat/1.jpg store/2.jpg")
    links = {
        "data/dog": "store",
        "data/cat/3.jpg": "store/2.jpg",
        "data/cat/up": "data",
        "data/cat/out": ".",
        "data/cat/self": "data/cat/self",
        "store/again": "data/dog",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    samples = list_samples(list_class_directories(tmp_path / "data"))
    assert [sample.id for sample in samples] == ["cat/1.jpg", "cat/3.jpg", "dog/2.jpg"]


def test_an_unreadable_directory_is_skipped(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not apply to root
        if Path(path).name == "owl":
            raise PermissionError(13, "Permission denied")
        return real(path)

    create_files(tmp_path, PETS + " owl/3.jpg")
    monkeypatch.setattr(os, "scandir", scandir)
    assert list_class_directories(tmp_path).skipped == (("owl/", "Permission denied"),)


def test_found_image_files_keep_the_given_path_prefix(tmp_path, monkeypatch):
    monkeypatch.chdir(create_files(tmp_path, "new/b.jpg new/a/c.PNG new/.d.jpg new/e.txt scan"))
    assert find_image_files(["scan", "new/", "new/b.jpg"]) == ["scan", "new/a/c.PNG", "new/b.jpg"]
    with pytest.raises(UserError, match="no file or directory old"):
        find_image_files(["new", "old"])
