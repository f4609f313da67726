import os
import shutil
from unittest.mock import Mock

import pytest

from s3_jax import UserError
from tests.support.published_trees import (
    COAT,
    HOODIE,
    SHIRT,
    SYNSETS,
    TREES,
    VEST,
    open_published,
    write_files,
)
from tests.support.sample_tables import list_samples


def open_all_splits(name, root):
    ilsvrc12_path = root / "ilsvrc12" if root and name == "webvision" else None
    return open_published(name, root, ilsvrc12_path)


def assert_split_equal(table, split, root, expected):
    """`expected` are (id, label) pairs, and each id is a path relative to `root`."""
    samples = list_samples(table, split)
    assert [(sample.id, sample.label) for sample in samples] == expected
    assert [sample.file for sample in samples] == [str(root / path) for path, _ in expected]


def assert_splits_equal(table, root, expected):
    assert table.split_names == list(expected)
    for split, pairs in expected.items():
        assert_split_equal(table, split, root, pairs)


def test_animal10n_takes_labels_from_file_names(tmp_path):
    write_files(tmp_path, TREES["animal10n"])
    table = open_published("animal10n", tmp_path)
    expected = {
        "train": [("training/0_img_7.JPG", "cat"), ("training/9_img_2.jpg", "guinea pig")],
        "test": [("testing/4_img_1.png", "cheetah")],
    }
    assert_splits_equal(table, tmp_path, expected)
    assert len(table.class_names) == 10
    assert table.class_names[4] == "cheetah"


def test_webvision_keeps_its_first_fifty_classes(tmp_path):
    write_files(tmp_path, TREES["webvision"])
    table = open_published("webvision", tmp_path)
    expected = {
        "train": [("google/q0001/a.jpg", 0), ("google/q0088/c.jpg", 49)],
        "test": [("val_images_256/val000002.jpg", 7)],
    }
    assert_splits_equal(table, tmp_path, expected)
    assert table.class_names == list(range(50))


@pytest.mark.parametrize(("subdirectory", "prefix"), [("ilsvrc12", "val/"), ("ilsvrc12/val", "")])
def test_ilsvrc12_gives_its_first_fifty_directories(tmp_path, subdirectory, prefix):
    write_files(tmp_path, TREES["webvision"])
    table = open_published("webvision", tmp_path, tmp_path / subdirectory)
    expected = [
        (f"{prefix}{SYNSETS[label]}/{SYNSETS[label][-3:]}.JPEG", label) for label in range(50)
    ]
    assert_split_equal(table, "ilsvrc12", tmp_path / subdirectory, expected)


@pytest.mark.parametrize("prefix", ["", "annotations/"])
def test_clothing1m_trains_on_noisy_labels_and_scores_on_clean_ones(tmp_path, prefix):
    tree = TREES["clothing1m"]
    write_files(tmp_path, {(prefix if text else "") + name: text for name, text in tree.items()})
    table = open_published("clothing1m", tmp_path)
    expected = {
        "train": [(VEST, "Vest"), (SHIRT, "T-Shirt")],
        "validation": [(HOODIE, "Vest")],
        "test": [(COAT, "Down Coat")],
    }
    assert_splits_equal(table, tmp_path, expected)
    assert table.class_names == ["T-Shirt", "Down Coat", "Vest"]


def test_a_long_list_with_missing_images_is_not_checked_file_by_file(tmp_path, monkeypatch):
    paths = [f"images/9/{i}.jpg" for i in range(5000)]
    lists = {
        "noisy_train_key_list.txt": "\n".join(paths),
        "noisy_label_kv.txt": "".join(f"{path} 1\n" for path in paths),
    }
    write_files(tmp_path, TREES["clothing1m"] | lists | dict.fromkeys(paths[4700:], ""))
    stat = Mock(wraps=os.stat)
    monkeypatch.setattr(os, "stat", stat)
    assert len(open_published("clothing1m", tmp_path).find_split("train")) == 5000
    assert 0 < stat.call_count < 100


@pytest.mark.parametrize(
    ("name", "site"),
    [("animal10n", "kaist.ac.kr"), ("webvision", "ethz.ch"), ("clothing1m", "Cysu/noisy_label")],
)
def test_without_the_files_the_message_says_where_to_get_them(tmp_path, name, site):
    write_files(tmp_path, {"archive.zip": ""})
    for root in (None, tmp_path, tmp_path / "absent", tmp_path / "archive.zip"):
        with pytest.raises(UserError, match=f"{site}.*--config.data.path"):
            open_all_splits(name, root)


@pytest.mark.parametrize(
    ("name", "removed", "written", "message"),
    [
        ("animal10n", None, {"testing/10_img_1.jpg": ""}, "10_img_1.jpg does not start with"),
        ("animal10n", "testing", {"testing/cat/0_img_1.jpg": ""}, "cat/0_img_1.jpg does not start"),
        ("webvision", "google", {}, "missing, such as .*q0001/a.jpg"),
        ("webvision", None, {"info/val_filelist.txt": "\na.jpg\n"}, "Line 2 of .*val_filelist"),
        ("webvision", None, {"info/val_filelist.txt": "a.jpg -1"}, "Line 1 of"),
        ("webvision", None, {"info/val_filelist.txt": "a.jpg 50"}, "lists no images"),
        (
            "webvision",
            "ilsvrc12",
            {},
            "ilsvrc12 has 0 class directories.*--config.data.ilsvrc12_path",
        ),
        ("webvision", "ilsvrc12/val/n01440764", {"ilsvrc12/val/n01440764/a": ""}, "no images"),
        ("webvision", "ilsvrc12", {"ilsvrc12/1.JPEG": ""}, "0 class directories.*ilsvrc12_path"),
        ("clothing1m", "images", {}, "noisy_train_key_list.txt lists are missing"),
        ("clothing1m", None, {"clean_label_kv.txt": f"{COAT} 3"}, "a label under 3"),
        ("clothing1m", None, {"clean_val_key_list.txt": SHIRT}, f"{SHIRT}', which has no label"),
        ("clothing1m", None, {"category_names_eng.txt": "Gilet \xe0"}, "eng.txt is not UTF-8"),
    ],
)
def test_an_invalid_layout_raises_with_download_advice(tmp_path, name, removed, written, message):
    write_files(tmp_path, TREES[name])
    if removed:
        shutil.rmtree(tmp_path / removed)
    write_files(tmp_path, written)
    with pytest.raises(UserError, match=message) as raised:
        open_all_splits(name, tmp_path)
    assert "https://" in str(raised.value)
