import pytest

from s3_jax import UserError
from tests.support.layouts import open_path, read_samples, write_files

LABELS = {"1.jpg": "a", "2.jpg": "b"}


@pytest.fixture
def write_table(tmp_path):
    def write(text):
        images = "1.jpg 2.jpg 3.jpg 4.jpg"
        return write_files(tmp_path, images, {"t.csv": text.replace(" / ", "\n")}) / "t.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "image,a,b,UNK / 1,1.0,0.0,0.0 / 2,0.0,1.0,0.0",
        "filename, a, b, Unlabeled / 1.jpg, 1, 0, 0 / 2.jpg, 0, 1, 0 / 3.jpg, 0, 0, 1",
        "id,image_id,label,label_name / 7,1,0,a / 8,2,1,b",
        "id,Bild,label / 7,1.jpg,a / 8,2.jpg,b",
        "id_code,dx,dx_type / 1,a,x / 2,b,x",
        "1.jpg,a / 2.jpg,b",
        "# made by a script / 1;a / 2;b",
        "1.jpg\ta\t5\t5\t9\t9 / 2.jpg\tb\t5\t5\t9\t9",
        "1.jpg a 5 5 9 9 / 2.jpg   b 5 5 9 9",
        "path label camera / 1.jpg a x / 2.jpg b y",
        "1 a / 2 b",
        "id;a;b / 1;WAHR;FALSCH / 2;FALSCH;WAHR / Total;1;1",
    ],
)
def test_labels_are_found(write_table, text):
    assert read_samples(write_table(text)) == LABELS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.jpg sea lion / 2.jpg polar bear", ["sea lion", "polar bear"]),
        ("1.jpg  1.0  mono / 2.jpg  0.5  poly", ["1", "0.5"]),
        ("1 7 1 1 / 2 8 2 1", ["7", "8"]),
        ("id,has_cactus / 1,0 / 2,1 / 3,1 / 4,0", ["0", "1", "1", "0"]),
        ("id,car,train / 1,1,0 / 2,0,1", ["car", "train"]),
        ("id,label / 1,orange / 2,juice / 3,orange juice", ["orange", "juice", "orange juice"]),
        ("id,label / 1,a\xa0b / 2,a  b / 3,a b\u200b / 4,a b", ["a b"] * 4),
        ("id,label / 1,a\xa0b / 2,c", ["a\xa0b", "c"]),
    ],
)
def test_label_values(write_table, text, expected):
    assert list(read_samples(write_table(text)).values()) == expected


@pytest.mark.parametrize(
    ("header", "first", "second", "expected"),
    [
        ("is_valid", "False", "True", "validation"),
        ("is_training_image", "1", "0", "test"),
        ("Test", "", "x", "test"),
        ("is_val,is_test", "0,0", "0,1", "test"),
        ("data_split", "train", "test", "test"),
        ("Teil", "Training", "dev", "validation"),
        ("Usage", "Training", "PublicTest", "test"),
        ("is_valid", "True", "True", None),
        ("vehicle", "train", "bus", None),
    ],
)
def test_splits_are_found(write_table, header, first, second, expected):
    file = write_table(f"path,label,{header} / 1.jpg,a,{first} / 2.jpg,b,{second}")
    assert read_samples(file) == {"1.jpg": "a", "2.jpg": f"b {expected}" if expected else "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b / 1,1,0 / 2,1,1", r"line 3: 2 has several labels \(a, b\)"),
        ("id,label / 1,a / 2,b / 3,a|b", "line 4: 3 has several labels"),
        ("id,tags / 1,a / 2,b / 3,a b", "line 4: 3 has several labels"),
        ("""id,label / 1,a / 2,"['a', 'b']" """, "line 3: 2 has several labels"),
        ("1.jpg 3 / 2.jpg 3 5", "line 2: 2.jpg has several labels"),
        ("id,a,b / 1,1,0 / 2,0,0 / 3,0,0", "no label column"),
        ("id,a,b / 1,1,0 / 2,0,1 / 3,0,1 / 4,one,0", "line 5: a must be yes, no or empty"),
        ("id,label,is_val / 1,a,0 / 2,a,1 / 3,b,0 / 4,b,?", "line 5: is_val must be"),
        ("id,width / 1,9 / 2,9", "no label column"),
        ("id,label,data_split / 1,a,0 / 2,b,1", "line 2: the split '0'"),
        ("id,label,is_val,is_test / 1,a,0,0 / 2,b,1,1", "line 3: the split 'validation and test'"),
    ],
)
def test_an_ambiguous_table_raises_user_error(write_table, text, message):
    with pytest.raises(UserError, match=message):
        open_path(write_table(text))


def test_groups_come_from_the_named_column_or_a_lesion_id(write_table):
    file = write_table("lesion_id,id,label,scan / L1,1,a,x / L1,2,b,y / L2,3,b,y")
    assert open_path(file).groups.tolist() == ["l1", "l1", "l2"]
    assert open_path(file, group_column="scan").groups.tolist() == ["x", "y", "y"]
    with pytest.raises(UserError, match="no column 'patient'"):
        open_path(file, group_column="patient")
