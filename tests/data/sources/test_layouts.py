import shutil
import zipfile

import pytest

from s3_jax import UserError
from s3_jax.data.decoding_settings import LEGACY_DECODING
from s3_jax.data.sources.walk import select_listed_formats
from tests.support.layouts import open_path, read_samples, write_files


def name_files(pattern, labels=("cat", "sea_lion")):
    return {pattern.format(label, index): label for label in labels for index in range(3)}


# For each: the expected samples, further images, and the tables.
LAYOUTS = {
    "kaggle": (
        {"train_images/1.png": "0", "train_images/2.png": "4", "train_images/3.png": "4"},
        "test_images/1.png",
        {
            "train.csv": "id_code,diagnosis\n1,0\n2,4\n3,4",
            "test.csv": "id_code\n1",
            "sample_submission.csv": "id_code,diagnosis\n1,0",
        },
    ),
    "ham10000": (
        {"H_images_part_1/I_1.jpg": "nv", "H_images_part_2/I_2.jpg": "mel"},
        "",
        {"H_metadata.csv": "lesion_id,image_id,dx,dataset\nL,I_1,nv,a\nM,I_2,mel,b"},
    ),
    "roboflow": (
        {"train/1.jpg": "a", "train/2.jpg": "b", "valid/1.jpg": "b validation"},
        "",
        {
            "train/_classes.csv": "filename, a, b\n1.jpg, 1, 0\n2.jpg, 0, 1",
            "valid/_classes.csv": "filename, a, b\n1.jpg, 0, 1",
            "README.roboflow.txt": "Exported, with 1.jpg",
        },
    ),
    "pets": (
        {"images/Pug_1.jpg": "Pug", "images/a_b_1.jpg": "a_b", "images/Pug_2.jpg": "Pug test"},
        "annotations/trimaps/Pug_1.png",
        {
            "annotations/list.txt": "#Image CLASS-ID\nPug_1 1 2 1\na_b_1 2 1 1\nPug_2 1 2 1",
            "annotations/trainval.txt": "Pug_1 1 2 1\na_b_1 2 1 1",
            "annotations/test.txt": "Pug_2 1 2 1",
        },
    ),
    "food101": (
        {
            "f/images/pie/1.jpg": "pie",
            "f/images/pho/2.jpg": "pho",
            "f/images/pho/3.jpg": "pho test",
        },
        "",
        {
            "f/meta/train.txt": "pie/1\npho/2",
            "f/meta/train.json": '{"pie": ["pie/1"], "pho": ["pho/2"]}',
            "f/meta/test.txt": "pho/3",
            "f/meta/labels.txt": "Apple pie\nPho",
        },
    ),
    "cub200": (
        {"images/1.A/x.jpg": "1.A", "images/2.B/y.jpg": "2.B", "images/2.B/z.jpg": "2.B test"},
        "",
        {
            "images.txt": "1 1.A/x.jpg\n2 2.B/y.jpg\n3 2.B/z.jpg",
            "image_class_labels.txt": "1 1\n2 2\n3 2",
            "train_test_split.txt": "1 1\n2 1\n3 0",
        },
    ),
    "tiny_imagenet": (
        {
            "train/a/images/1.jpg": "a",
            "train/b/images/2.jpg": "b",
            "val/images/3.jpg": "b validation",
        },
        "test/images/4.jpg",
        {
            "train/a/a_boxes.txt": "1.jpg\t0\t1\t5\t5",
            "val/val_annotations.txt": "3.jpg\tb\t0\t1\t5\t5",
        },
    ),
    "table_over_other_directories": (
        {"may/1.jpg": "a", "may/2.jpg": "b", "june/3.jpg": "a", "june/4.jpg": "b"},
        "",
        {"labels.csv": "id,label\n1,a\n2,b\n3,a\n4,b"},
    ),
    "nested_table": (
        {"src/set/images/1.jpg": "a", "src/set/images/2.jpg": "b"},
        "doc/plot.png",
        {"src/set/labels.csv": "images/1.jpg a\nimages/2.jpg b"},
    ),
    "class_directories_over_a_table_of_them": (
        {"a/1.jpg": "a", "a/2.jpg": "a", "b/3.jpg": "b"},
        "",
        {"edited.csv": "path,label\na/1.jpg,a\na/2.jpg,b\nb/3.jpg,b", "a/notes.txt": "dark"},
    ),
    "class_directories_over_a_guessed_column": (
        {"a/1.jpg": "a", "a/2.jpg": "a", "b/3.jpg": "b", "b/4.jpg": "b"},
        "",
        {"sizes.txt": "1.jpg 64 48\n2.jpg 32 32\n3.jpg 64 48\n4.jpg 32 32"},
    ),
    "isic": (
        {
            "I_Training_Input/1.jpg": "MEL",
            "I_Training_Input/2.jpg": "NV",
            "I_Test_Input/3.jpg": "NV test",
        },
        "",
        {
            "I_Training_GroundTruth.csv": "image,MEL,NV\n1,1.0,0.0\n2,0.0,1.0",
            "I_Training_Groupings.csv": "image,confirmed_by\n1,biopsy\n2,biopsy",
            "I_Test_GroundTruth/I.csv": "image,MEL,NV\n3,0.0,1.0",
        },
    ),
    "names_beside_a_workdir": (
        name_files("{}_{}.jpg"),
        "",
        {
            "runs/x/fingerprints.bin": "",
            "runs/x/skipped.csv": "id,reason\ncat_0.jpg,x\ncat_1.jpg,x",
        },
    ),
    "names_beside_masks": (name_files("images/{}_{}.jpg"), "annotations/cat_1.png", {}),
    "names_beside_unlabelled": (name_files("train/{}.{}.jpg"), "test1/1.jpg", {}),
    "names_after_numbers": (name_files("{1}-{0}.png"), "", {}),
}


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_read_from_a_directory_or_an_archive(tmp_path, name, archive_format):
    expected, other_images, tables = LAYOUTS[name]
    path = write_files(tmp_path / "set", [*expected, *other_images.split()], tables)
    if archive_format:
        path = shutil.make_archive(tmp_path / "packed", archive_format, tmp_path, "set")
        shutil.rmtree(tmp_path / "set")
    before = set(tmp_path.rglob("*"))
    assert read_samples(path) == expected
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("images", "tables", "message"),
    [
        ("images/1.jpg annotations/1.png", {}, r"\(annotations, images\) are not classes"),
        ("images/1.jpg test/2.jpg", {}, "not classes"),
        ("part_1/1.jpg part_2/2.jpg", {"t.csv": "id,p,q\n1,a,b"}, "t.csv.*'p', 'q'.*not classes"),
        ("may/1.jpg june/2.jpg", {"t.csv": "id,label\n1,a\n2,b,c"}, "t.csv, line 3"),
        (" ".join(name_files("{}_{}.jpg", ["IMG", "DSC"])), {}, "label_pattern"),
        ("1.jpg", {"a.csv": "id,label\n1,a", "b.csv": "id,label\n1,b"}, "a.csv and .* in b.csv"),
        ("1.jpg", {"train.csv": "id,label\n1,a", "val.csv": "id,label\n1,a"}, "disagree"),
        ("1.jpg 2.jpg", {"train.csv": "id,label\n1,a", "val.csv": "id,a,b\n2,1,1"}, "several"),
        ("1.jpg 2.jpg", {"a.csv": "id,label\n1,a", "b.csv": "id,label\n2,a,b"}, "b.csv, line 2"),
    ],
)
def test_an_unclear_layout_raises_user_error(tmp_path, images, tables, message):
    with pytest.raises(UserError, match=message):
        open_path(write_files(tmp_path, images, tables))


def test_images_that_no_table_lists_are_reported(tmp_path):
    write_files(tmp_path, "1.jpg 2.jpg 3.jpg", {"t.csv": "id,label\n1,a\n2,b"})
    assert open_path(tmp_path).skipped == (("3.jpg", "in no table"),)


def test_a_label_pattern_applies_to_names_or_paths(tmp_path):
    write_files(tmp_path, "images/7-a.jpg masks/8-b.jpg images/9-c.jpg images/x.jpg")
    expected = {"images/7-a.jpg": "a", "images/9-c.jpg": "c"}
    assert read_samples(tmp_path, label_pattern=r"(\d)-(?P<label>\w)") == expected
    samples = read_samples(tmp_path, label_pattern="([^/]+)/[^/]+$")
    assert sorted(samples.values()) == ["images"] * 3 + ["masks"]
    for pattern, message in [("(", "not a regular expression"), ("z", "at least 2 classes")]:
        with pytest.raises(UserError, match=message):
            open_path(tmp_path, label_pattern=pattern)


def test_a_run_from_the_first_release_keeps_its_reading(tmp_path):
    rows = "part_1/1.jpg,a,0,L\npart_1/2.jpg,a\u200b,1,L\n"
    rows += "part_2/3.jpg,a|a b,0,M\npart_2/\xe9.jpg,a b,0,M"
    images = "part_1/1.jpg part_1/2.jpg part_2/3.jpg part_2/e\u0301.jpg"
    write_files(tmp_path, images, {"t.csv": f"path,label,is_valid,lesion_id\n{rows}"})
    with select_listed_formats(LEGACY_DECODING):
        assert read_samples(tmp_path) == {path: path[:6] for path in images.split()}
        assert list(read_samples(tmp_path / "t.csv").values()) == ["a", "a\u200b", "a|a b"]
        assert not any(open_path(tmp_path / "t.csv").groups)


def test_images_without_a_suffix_are_found_in_an_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("a/1", "b/2.dat"):
            archive.writestr(name, b"P2 1 1 255 7\n")
        archive.writestr("b/3.dat", b"other")
    table = open_path(tmp_path / "a.zip")
    assert (table.ids.tolist(), list(dict(table.skipped))) == (["a/1", "b/2.dat"], ["b/3.dat"])
