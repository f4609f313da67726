"""quality.csv, duplicates.csv and the options of `correct`, on one audit."""

import csv
import io
import sqlite3
from contextlib import closing

import pytest
from PIL import ImageEnhance

import s3_jax
from s3_jax import UserError
from s3_jax.cli import main
from tests.support.scenes import CLASS_NAMES, create_sharp_scene, recompress, save_image

AUDIT_OPTIONS = {"encoder": "resnet18", "size": 32}
VERDICTS = """id,split,given_label,suggested_label,verdict,error_probability
9.png,train,red,blue,mislabelled,0.9
10.png,train,green,green,out_of_set,0.8
'=small.png,train,blue,red,mislabelled,0.6
"""
SUGGESTIONS = {"9.png": "blue", "10.png": "", "=small.png": "red"}
EXACT_COPIES = {"1.png": ""}
COPIES = EXACT_COPIES | {"=small.png": "", "recompressed.png": "", "reviewed.png": ""}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    scenes = [create_sharp_scene(index, index % 3) for index in range(45)]
    rows = [(f"{i}.png", CLASS_NAMES[i % 3], "train", "no", scenes[i]) for i in range(45)]
    dark = ImageEnhance.Brightness(create_sharp_scene(99)).enhance(0.2)
    rows += [
        ("=small.png", "blue", "train", "no", scenes[0].resize((48, 36))),
        ("leaked.png", "green", "test", "no", scenes[1]),
        ("recompressed.png", "blue", "train", "no", recompress(scenes[2])),
        ("reviewed.png", "red", "train", "yes", scenes[3].resize((48, 36))),
        ("=dark.png", "red", "test", "no", dark),
    ]
    rows[2] = ("2.png", "blue", "test", "no", scenes[2])
    with (root / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split", "reviewed"), *(r[:4] for r in rows)])
    for name, *_, image in rows:
        save_image(image, root / name)
    return s3_jax.audit_images(root / "table.csv", root / "work", **AUDIT_OPTIONS)


@pytest.fixture
def edit_file(run):
    """Replaces or deletes a file, by its path within the data's directory, for one test."""
    contents = {}

    def edit(name, content):
        path = run.workdir.parent / name
        contents.setdefault(path, path.read_bytes())
        path.unlink()
        if content is not None:
            path.write_bytes(content)

    edit("work/labels.csv", VERDICTS.encode())
    yield edit
    for path, content in contents.items():
        path.write_bytes(content)


def get_changed_labels(run, table):
    with (run.workdir.parent / "table.csv").open() as file:
        given = {row["path"]: row["label"] for row in csv.DictReader(file)}
    rows = csv.DictReader(io.StringIO(table.decode()))
    labels = {row["path"].split("/")[-1]: row["label"] for row in rows}
    return {name: label for name, label in labels.items() if label != given[name]}


def test_a_second_audit_decodes_nothing_and_a_cache_without_measures_is_completed(run, monkeypatch):
    def audit_again():
        paths = [run.workdir / name for name in ("quality.csv", "duplicates.csv", "labels.csv")]
        expected = [path.read_bytes() for path in paths]
        paths[0].unlink()
        s3_jax.audit_images(run.config.data.path, run.workdir, **AUDIT_OPTIONS)
        assert [path.read_bytes() for path in paths] == expected

    header, row = (run.workdir / "quality.csv").read_text().splitlines()
    assert (header, row.rsplit(",", 1)[0]) == ("id,issue,score", "'=dark.png,dark")
    monkeypatch.delattr("s3_jax.inference.predictor.HostPredictor.predict_batches")
    with closing(sqlite3.connect(run.workdir / "cache.sqlite")) as database, database:
        assert database.execute("DELETE FROM items WHERE shelf LIKE 'pixels at %'").rowcount
    audit_again()
    monkeypatch.delattr("s3_jax.data.images.read_image_and_original")
    audit_again()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, SUGGESTIONS),
        ({"keep_out_of_set": True}, {"9.png": "blue", "=small.png": "red"}),
        ({"keep_one_duplicate": True}, SUGGESTIONS | COPIES),
        ({"keep_one_duplicate": True, "min_similarity": 1}, SUGGESTIONS | EXACT_COPIES),
        ({"keep_one_duplicate": True, "min_probability": 0.85}, {"9.png": "blue"} | COPIES),
    ],
)
def test_command_and_method_apply_and_count(run, edit_file, tmp_path, capsys, options, expected):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    flags = [flag.removesuffix("=True") for flag in flags]
    assert main(["correct", str(run.workdir), f"--out={tmp_path / 'out.csv'}", *flags]) == 0
    messages, dropped_count = capsys.readouterr().err, list(expected.values()).count("")
    changed_count = len(expected) - dropped_count
    assert f"Labels changed: {changed_count}. Images dropped: {dropped_count} " in messages
    # Without its suggestion, =small.png contradicts 0.png.
    assert ("still conflict: 1." in messages) == ("min_probability" in options)
    assert (tmp_path / "out.csv").read_bytes() == run.corrected_table(**options)
    assert get_changed_labels(run, run.corrected_table(**options)) == expected


@pytest.mark.parametrize("content", [None, b"other"])
def test_a_copy_stays_if_it_or_the_kept_file_has_changed(run, edit_file, capsys, content):
    edit_file("leaked.png", content)
    edit_file("recompressed.png", b"other")
    table = run.corrected_table(1, keep_one_duplicate=True)
    assert get_changed_labels(run, table) == {"=small.png": "", "reviewed.png": ""}
    assert "Kept 2 duplicates" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "has no duplicates.csv"),
        (b"set,id\n1,a\n", "cannot be parsed"),
        (b"set,split,id,similarity,content_hash\n1,train\n", "cannot be parsed"),
    ],
)
def test_only_keep_one_duplicate_needs_the_table(run, edit_file, content, message):
    edit_file("work/duplicates.csv", content)
    assert get_changed_labels(run, run.corrected_table()) == SUGGESTIONS
    with pytest.raises(UserError, match=message):
        run.corrected_table(keep_one_duplicate=True)


@pytest.mark.parametrize("similarity", [-0.1, 95, float("nan"), "1"])
def test_invalid_similarity_raises_user_error(run, similarity):
    with pytest.raises(UserError, match="min_similarity must be from 0 to 1"):
        run.corrected_table(keep_one_duplicate=True, min_similarity=similarity)
    with pytest.raises(UserError, match="without keep_one_duplicate"):
        run.corrected_table(min_similarity=0.5)
