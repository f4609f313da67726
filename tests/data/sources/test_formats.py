import json
import random
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from s3_jax import UserError
from s3_jax.data.sources import size_limits
from tests.integration.test_fuzz import fuzz_files
from tests.support.layouts import open_path, read_samples, write_files
from tests.support.paths import ROOT

LABELS = {"1.jpg": "a", "2.jpg": "b"}
RECORDS = [{"file_name": "1.jpg", "label": "a"}, {"file_name": "2.jpg", "label": ["b"]}]


def create_task(image, *annotations):
    def create_annotation(choices, **fields):
        return {"result": [{"from_name": "kind", "value": {"choices": choices}}], **fields}

    return {
        "id": 1,
        "data": {"image": f"/data/upload/1/{image}", "label": "imported"},
        "annotations": [create_annotation(choices, **fields) for choices, fields in annotations],
        "predictions": [create_annotation(["predicted"])],
    }


TASKS = [
    create_task("1.jpg", (["a"], {}), (["a"], {}), (["x"], {"was_cancelled": True})),
    create_task("2.jpg", (["x"], {}), (["b"], {"ground_truth": True})),
    create_task("3.jpg"),
]
COCO = {
    "images": [{"id": 8, "file_name": "1.jpg"}, {"id": 9, "file_name": "2.jpg"}],
    "annotations": [{"image_id": 9, "category_id": 0}, {"image_id": 8, "category_id": 1}],
    "categories": [{"id": 1, "name": "a"}, {"id": 0, "name": "b"}],
}


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path, "1.jpg 2.jpg 3.jpg")


def write_workbook(file, worksheets):
    workbook = openpyxl.Workbook()
    for title, rows in worksheets.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save(file)
    return file


def write_shard(file, contents, labels):
    features = {"label": {"names": ["b", "a"], "_type": "ClassLabel"}}
    images = [{"bytes": content.encode(), "path": "same.jpg"} for content in contents]
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    file.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"image": images, "label": labels}, metadata=metadata), file)
    return file


@pytest.mark.parametrize(
    "documents",
    [
        RECORDS,
        [RECORDS],
        [{"version": 1, "data": RECORDS}],
        [{"train": RECORDS}],
        [LABELS],
        [{"labels": list(LABELS.items())}],
        [{"1.jpg": {"label": "a"}, "2.jpg": {"label": "b"}}],
        [{"a": ["1.jpg"], "b": ["2.jpg"]}],
        [{"path": {"0": "1.jpg", "1": "2.jpg"}, "label": {"1": "b", "0": "a"}}],
        [{"columns": ["path", "label"], "index": [0, 1], "data": list(LABELS.items())}],
        [
            [
                {"id": 5, "image": path, "choice": {"choices": [name]}}
                for path, name in LABELS.items()
            ]
        ],
        [TASKS],
        [COCO],
    ],
)
def test_json_structures(root, documents):
    (root / "t.json").write_text("\r\n\r\n".join(map(json.dumps, documents)), "utf-8-sig")
    assert read_samples(root / "t.json") == LABELS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([create_task("1.jpg", (["a"], {}), (["b"], {}))]), "1.jpg has several labels"),
        ('{"path": "1.jpg", "label": "a"}\n{"path": ', "line 2: invalid JSON"),
        ("[1, 2]", "not a JSON table"),
        pytest.param("[" * 200_000, "JSON", id="nested"),
        ("", "1 to 1,000 columns"),
    ],
)
def test_invalid_json_raises_user_error(root, text, message):
    (root / "t.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_samples(root / "t.json")


def test_a_workbook_is_read_from_the_worksheet_with_the_table(root):
    rows = [["Survey", "May"], [], [None, "ID", "Class"], [None, 1, 7.0], [None, 2.0, " b"]]
    rows += [[None, 3, "#REF!"]]
    file = write_workbook(root / "t.xlsx", {"Notes": [["by", "hand"]], "Data": rows})
    assert read_samples(file) == {"1.jpg": "7", "2.jpg": "b"}


def test_several_worksheets_must_be_splits(root):
    first, second = ([["path", "label"], row] for row in LABELS.items())
    file = write_workbook(root / "t.xlsx", {"Train": first, "Test": second})
    assert read_samples(file) == {"1.jpg": "a", "2.jpg": "b test"}
    with pytest.raises(UserError, match="'May', 'June' could each be the table"):
        read_samples(write_workbook(file, {"May": first, "June": second}))


def test_parquet_shards_have_embedded_images_class_names_and_splits(tmp_path):
    write_shard(tmp_path / "data/train-00000-of-00002.parquet", ["p", "q"], [0, 1])
    last = write_shard(tmp_path / "data/train-00001-of-00002.parquet", ["r", "s"], [1, -1])
    write_shard(tmp_path / "data/validation-00000-of-00001.parquet", ["t"], [0])
    write_shard(tmp_path / "data/test-00000-of-00001.parquet", ["u"], [-1])
    assert read_samples(tmp_path) == {"p": "b", "q": "a", "r": "a", "t": "b validation"}
    assert read_samples(last) == {"r": "a"}
    last.write_bytes(last.read_bytes()[:-9])
    with pytest.raises(UserError, match="00001-of-00002.parquet cannot be read"):
        read_samples(tmp_path)


def test_arrow_files_may_hold_paths(root):
    table = pa.table({"image": [{"bytes": None, "path": path} for path in LABELS], "y": ["a", "b"]})
    with pa.ipc.new_stream(root / "t.arrow", table.schema) as writer:
        writer.write_table(table)
    assert read_samples(root / "t.arrow") == LABELS


def test_embedded_images_must_fit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(size_limits, "MEMORY_FRACTION", 0)
    with pytest.raises(UserError, match="read into memory"):
        read_samples(write_shard(tmp_path / "t.parquet", ["p"], [0]))


@pytest.mark.parametrize(
    "name", ["t.jsonl", "tasks.json", "c.json", "t.txt", "t.xlsx", "t.parquet"]
)
def test_a_corrupt_table_raises_only_user_error(root, name):
    texts = {
        "t.jsonl": "\n".join(map(json.dumps, RECORDS)),
        "tasks.json": json.dumps(TASKS),
        "c.json": json.dumps(COCO),
        "t.txt": "1.jpg 0 1\n2.jpg 1 0\n3 0 1\n",
    }
    write_files(root, texts=texts)
    write_workbook(root / "t.xlsx", {"Data": [["path", "label"], *LABELS.items()]})
    write_shard(root / "t.parquet", ["p", "q"], [0, 1])
    fuzz_files([root / name], lambda: open_path(root / name), round_count=60)


def test_random_json_raises_only_user_error(root):
    generator = random.Random(0)
    words = [
        "path",
        "label",
        "data",
        "annotations",
        "result",
        "value",
        "choices",
        "train",
        "images",
        "categories",
        "1.jpg",
    ]

    def create_value(depth):
        kind, count = generator.randrange(3 if depth else 1), generator.randrange(4)
        if kind == 0:
            return generator.choice([*words, None, True, 1.5, 10**30, "\ud800", "\0.jpg"])
        values = [create_value(depth - 1) for _ in range(count)]
        return (
            values if kind == 1 else dict(zip(generator.sample(words, count), values, strict=True))
        )

    error_count = 0
    for _ in range(150):
        (root / "t.json").write_text(
            json.dumps([create_value(4), *RECORDS][: generator.choice([1, 3])])
        )
        try:
            open_path(root / "t.json")
        except UserError:
            error_count += 1
    assert 0 < error_count < 150


def test_heavy_readers_are_not_imported_with_the_sources():
    code = (
        "import sys, s3_jax.data.sources; sys.exit(bool({'pyarrow', 'openpyxl'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
