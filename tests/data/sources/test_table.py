import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from s3_jax import UserError
from s3_jax.data.sources import sheet
from s3_jax.data.sources.table import list_table
from tests.support.sample_tables import list_labelled_ids, list_samples


@pytest.fixture
def list_text(tmp_path):
    def write_and_list(text, **columns):
        (tmp_path / "labels.csv").write_text(text, "utf-8")
        return list_table(tmp_path / "labels.csv", **columns)

    return write_and_list


@given(
    labels=st.lists(st.sampled_from(["café", 'a "b"', "c, d; e", "007", "None"]), min_size=1),
    header=st.sampled_from([("path", "label", "split"), ("File Name", "CLASS", "Set")]),
    order=st.permutations(range(4)),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from(["", "Labels\n\n", "Pets, by hand, 2024, May, final\n", "sep=;\n"]),
    padding=st.sampled_from(["", " "]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    labels, header, order, separator, ending, encoding, title, padding
):
    spellings = [("Train", "train"), ("val", "validation"), ("TEST", "test")]
    rows, expected = [(*header, "")], {}
    for index, label in enumerate(labels):
        spelling, split = spellings[index % 3]
        rows.insert(1, (f"é/{index:03}.jpg", label, spelling, str(index)))
        expected.setdefault(split, []).append((f"é/{index:03}.jpg", label))
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(
        [padding + row[column] + padding for column in order] for row in [*rows, [""] * 4]
    )
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "labels.csv")
        file.write_bytes((title + text.getvalue()).encode(encoding))
        table = list_table(file)
    assert {split: list_labelled_ids(table, split) for split in table.split_names} == expected
    assert table.skipped == ()


def test_paths_are_relative_to_the_table(list_text, tmp_path):
    (tmp_path / "scan").touch()
    table = list_text("path,label\nx\\1.jpg,a\n/data/2.jpg,b\nscan,c\n")
    assert [sample[:3] for sample in list_samples(table)] == [
        ("/data/2.jpg", "b", "/data/2.jpg"),
        ("scan", "c", f"{tmp_path}/scan"),
        ("x\\1.jpg", "a", f"{tmp_path}/x/1.jpg"),
    ]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("3 3.0 3,0 3.000e+00 1.0e+01 3.5 03 1e5", "3 3 3 3 10 3.5 03 1e5"),
        ("Cat cat cat CAT cafe\u0301 caf\xe9", "cat cat cat cat caf\xe9 caf\xe9"),
        ("A a", "A a"),
    ],
)
def test_a_class_has_one_spelling(list_text, written, expected):
    rows = "".join(f"{index}.jpg;{label}\n" for index, label in enumerate(written.split()))
    assert [
        label for _, label in list_labelled_ids(list_text("path;label\n" + rows))
    ] == expected.split()


def test_unusable_rows_are_skipped_with_a_reason(list_text):
    table = list_text(
        'path,label,split,note\n1.jpg,a,train,"two\nlines"\n2.jpg,,train\n3.jpg,NaN,train\n'
        "4.jpg,a\n,a,train\npath,label,split,note\n./1.jpg,a,train\n5.jpg,a,train\n5.jpg,b,train\n"
        "Total,5\n"
    )
    assert (table.ids.tolist(), table.labels.tolist()) == (["1.jpg", "2.jpg", "3.jpg"], [0, -1, -1])
    assert dict(table.skipped) == {
        "4.jpg": "no split",
        "line 7": "no path",
        "./1.jpg": "line 9 repeats line 2",
        "5.jpg": "lines 10 and 11 give different labels",
        "Total": "no such file",
    }


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("id,image,class_id,class_name,dataset\n7,1.jpg,0,a,flickr", {}),
        ("image_id,labels\n1.jpg,a", {}),
        ("path,label,class\n1.jpg,b,a", {"label_column": "Class"}),
        ("Bild;Art;Teil\n1.jpg;a;train", {"path_column": "Bild", "label_column": "art"}),
        ("path,label,split,use\n1.jpg,a,0,train\n2.jpg,b,1,test", {"split_column": "use"}),
    ],
)
def test_columns_are_matched_by_header(list_text, text, columns):
    assert list_labelled_ids(list_text(text, **columns)) == [("1.jpg", "a")]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("path,label,class\n1.jpg,a,b", {}, "'label' or 'class' could be.*data.label_column"),
        ("Title\nBild;Art\n1.jpg;a", {}, "line 2: no label column.*'Bild', 'Art'.*path_column"),
        ("path,label\n1.jpg,a", {"split_column": "fold"}, "no column 'fold'"),
        ("path,label\n1.jpg,a", {"label_column": "path"}, "a column each"),
        ("", {}, "no header"),
        ("PK\3\4\0\0", {}, "Save it as CSV"),
        ("path,label\n1.jpg,a\n2.jpg,b,c", {}, "line 3: there are more cells"),
        ('path,label\n1.jpg,"a\n2.jpg,b', {}, "line 2: a double quote"),
        pytest.param('path,label\n1.jpg,"a\n' + "2.jpg,b\n" * 20_000, {}, "quote", id="long"),
        ("path,label,split\n1.jpg,a,trian", {}, "line 2: the split 'trian'"),
        ("path,label,split\n1.jpg,a,train\nx/../1.jpg,a,test", {}, "line 2 and in test on line 3"),
        ("path,label,split\n1.jpg,a,test", {}, "no row to train on"),
        ("id,breed\n0a1b,pug", {}, "cannot be found.*no file .*/0a1b.*image_root"),
    ],
)
def test_an_invalid_table_raises_user_error(list_text, text, columns, message):
    with pytest.raises(UserError, match=message):
        list_text(text, **columns)


def test_a_missing_or_overlong_table_raises_user_error(list_text, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="No such file"):
        list_table(tmp_path / "labels.csv")
    monkeypatch.setattr(sheet, "MAX_ROWS", 2)
    assert len(list_labelled_ids(list_text("path,label\n1.jpg,a\n2.jpg,b\n"))) == 2
    with pytest.raises(UserError, match="more than 2 rows"):
        list_text("path,label\n1.jpg,a\n2.jpg,b\n3.jpg,c\n")


def test_group_and_reviewed_cells_are_normalized(list_text):
    rows = ["1.jpg,'=a,Cam 1,TRUE", "2.jpg,b,cam 1,", "3.jpg,b,7.0,1.0", "4.jpg,b,NaN,no"]
    samples = list_samples(list_text("\n".join(["path,label,Group_ID,Reviewed", *rows])))
    assert [(sample.label, sample.group, sample.reviewed) for sample in samples] == [
        ("=a", "cam 1", True),
        ("b", "cam 1", False),
        ("b", "7", True),
        ("b", "", False),
    ]
    with pytest.raises(UserError, match="line 2: reviewed must be yes, no or empty, not 'maybe'"):
        list_text("path,label,reviewed\n1.jpg,a,maybe")
    assert list_text("path,group\n1.jpg,a", label_column="group").groups[0] == ""


WESTERN_LABELS = ["Käse", "Öl", "été", "à trier", "ñu", "maçã", "Å", "5€", "20°C", "“ok”", "cat"]


@settings(max_examples=200, derandomize=True)
@given(
    labels=st.lists(st.sampled_from(WESTERN_LABELS), min_size=1, max_size=6, unique=True),
    title=st.sampled_from(["", "€\n", "# encoding: cp1252\n"]),
    quote=st.sampled_from(["", '"']),
    ascii_row_count=st.sampled_from([0, 300]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
)
def test_a_few_non_ascii_characters_are_decoded_exactly(
    labels, title, quote, ascii_row_count, encoding
):
    labels = ["dog"] * ascii_row_count + labels
    expected = [(f"{index:03}.jpg", label) for index, label in enumerate(labels)]
    lines = [f"{quote}{path}{quote},{label}\n" for path, label in [("path", "label"), *expected]]
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "labels.csv")
        file.write_text(title + "".join(lines), encoding)
        assert list_labelled_ids(list_table(file)) == expected


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32-le"])
def test_bytes_that_are_invalid_in_every_supported_encoding_raise_user_error(tmp_path, encoding):
    (tmp_path / "labels.csv").write_text("path,label\n1.jpg,ラーメン\n", encoding)
    with pytest.raises(UserError, match="Save it as CSV UTF-8"):
        list_table(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("encoding", "labels"), [("cp1251", ["кошка", "собака"]), ("cp932", ["ラーメン", "寿司"])]
)
def test_cyrillic_and_japanese_code_pages_are_decoded(tmp_path, encoding, labels):
    rows = "".join(f"{index}.jpg,{label}\n" for index, label in enumerate(labels * 5))
    (tmp_path / "labels.csv").write_text(f"path,label\n{rows}", encoding)
    assert list_table(tmp_path / "labels.csv").class_names == labels
