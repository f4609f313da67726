"""Layouts in which the obvious reading gives wrong labels."""

import pytest

from s3_jax import UserError
from tests.support.layouts import open_path, read_samples, write_files

CLASSES = ("cat", "dog")


def name_files(pattern, suffix=""):
    return {pattern.format(name, index): name + suffix for name in CLASSES for index in range(2)}


@pytest.mark.parametrize(
    ("expected", "others"),
    [
        (name_files("trainset/{}/{}.jpg") | name_files("testset/{}/{}.jpg", " test"), {}),
        (name_files("{}/train/{}.jpg") | name_files("{}/test/{}.jpg", " test"), {}),
        (name_files("{}/images/{}.png"), name_files("{}/masks/{}.png")),
        (name_files("{}/{}.jpg"), name_files("pets/{}/{}.jpg")),
    ],
    ids=["compound splits", "splits within classes", "masks within classes", "nested copy"],
)
def test_class_directories(tmp_path, expected, others):
    write_files(tmp_path, [*expected, *others])
    assert read_samples(tmp_path) == expected
    assert {path for path, _ in open_path(tmp_path).skipped} == set(others)


@pytest.mark.parametrize(
    ("images", "cell"),
    [("test/{}.jpg", "train/{}.jpg"), ("test_images/{}.jpg", "{}"), ("masks/{}.png", "img/{}.jpg")],
)
def test_missing_training_images_are_not_replaced_by_others(tmp_path, images, cell):
    rows = "".join(f"{cell.format(index)},{CLASSES[index % 2]}\n" for index in range(4))
    write_files(tmp_path, map(images.format, range(4)), {"train.csv": f"image,label\n{rows}"})
    with pytest.raises(UserError, match="cannot be found"):
        open_path(tmp_path / "train.csv")


def test_directory_column_tells_repeated_names_apart(tmp_path):
    table = "folder,filename,label\ncam0,0.jpg,a\ncam0,1.jpg,b\ncam1,0.jpg,b\ncam1,1.jpg,a"
    expected = {"cam0/0.jpg": "a", "cam0/1.jpg": "b", "cam1/0.jpg": "b", "cam1/1.jpg": "a"}
    assert read_samples(write_files(tmp_path, expected, {"labels.csv": table})) == expected


def test_table_that_contradicts_class_directories_raises_user_error(tmp_path):
    expected = {"cat/0.jpg": "cat", "cat/1.jpg": "cat", "dog/2.jpg": "dog", "dog/3.jpg": "dog"}
    write_files(tmp_path, expected, {"costs.csv": "id,category\n0,food\n1,rent\n2,food\n3,rent"})
    with pytest.raises(UserError, match=r"costs\.csv contradict the directories cat, dog"):
        open_path(tmp_path)
    assert read_samples(tmp_path, label_pattern="([^/]+)/[^/]+$") == expected
