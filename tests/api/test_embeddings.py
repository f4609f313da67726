"""`embed`, and an audit of given features."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import confusion_matrix

import s3_jax
from s3_jax import UserError
from s3_jax.cli import main
from tests.support.samples import write_images

pytestmark = pytest.mark.usefixtures("single_device")

WRONG_ID = "bee/000.png"


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    """The features of the directory insects, which has one wrong label and one corrupt file."""
    monkeypatch.chdir(tmp_path)
    ids, images, _ = write_images(tmp_path / "insects")
    (tmp_path / "insects" / ids[0]).rename(tmp_path / "insects" / WRONG_ID)
    (tmp_path / "insects/ant/corrupt.png").write_text("no image")
    features = images[:, :2, :2].reshape(len(images), -1)
    return {"ids": np.array([WRONG_ID, *ids[1:]]), "features": features}


def audit(embeddings):
    return s3_jax.audit_images("insects", "run", size=32, embeddings=embeddings)


def test_embed_and_audit_of_its_file_equal_a_plain_audit(arrays, tmp_path, capsys):
    flags = ["insects", "--encoder=resnet18", "--size=32"]
    assert main(["embed", *flags, "--out=features.npz"]) == 0
    assert capsys.readouterr().out == "features.npz\n"
    assert main(["audit", "insects", "--embeddings=features.npz", "--size=32"]) == 0
    workdir = tmp_path / "runs/audit-insects"
    names = ("labels.csv", "report.html", "classifier.safetensors", "skipped.csv")
    expected = [(workdir / name).read_bytes() for name in names]
    scores = s3_jax.load(workdir).evaluate()

    assert main(["audit", *flags]) == 0
    assert "Embedding 1 of 61" in capsys.readouterr().err  # only the corrupt file is not cached
    assert [(workdir / name).read_bytes() for name in names] == expected
    assert not (workdir / "given_features.safetensors").exists()
    run = s3_jax.load(workdir)
    assert run.evaluate() == scores
    with np.load("features.npz") as stored:
        assert sorted(stored["ids"]) == sorted(arrays["ids"])
        files = [f"insects/{id}" for id in stored["ids"]]
        np.testing.assert_array_equal(stored["features"], run.features(files))


def test_workdir_of_given_features_serves_the_audited_images_only(arrays, tmp_path, capsys):
    ids = np.char.encode(np.char.add(f"{tmp_path}/insects/", [*arrays["ids"], "extra.png"]))
    features = np.vstack([arrays["features"], np.full((1, 12), np.nan)]).astype(np.float16)
    np.savez_compressed("mine.npz", ids=ids[::-1], features=features[::-1, :, None, None])
    run = audit("mine.npz")
    (tmp_path / "mine.npz").unlink()
    assert [row["id"] for row in run.labels if row["verdict"] != "ok"] == [WRONG_ID]
    assert f"{WRONG_ID},ant".encode() in run.corrected_table()
    assert run.evaluate()["test_size"] == 6
    assert run.predict([f"insects/{WRONG_ID}"]).tolist() == ["ant"]

    Image.new("RGB", (9, 9)).save("new.png")
    assert main(["predict", "run", "new.png"]) == main(["export", "run"]) == 2
    assert capsys.readouterr().err.count("used --embeddings, so it has no encoder") == 2
    assert not (tmp_path / "run/export").exists()

    arrays["features"][0] = arrays["features"][-1] + 9  # another model, which sees a bee in it
    assert audit(arrays).predict([f"insects/{WRONG_ID}"]).tolist() == ["bee"]


def test_top_k_and_confusion_matrix_agree_with_the_probabilities(arrays, tmp_path, capsys):
    for index in range(12):  # a test split, with some wrong labels
        file = tmp_path / "insects" / arrays["ids"][index + 24]
        target = f"test/{('ant', 'ant', 'bee')[index % 3]}/{file.name}"
        (tmp_path / "insects" / target).parent.mkdir(parents=True, exist_ok=True)
        file.rename(tmp_path / "insects" / target)
    for name in ("ant", "bee"):
        shutil.move(f"insects/{name}", f"insects/train/{name}")
    run = audit({**arrays, "ids": [id.split("/")[1] for id in arrays["ids"]]})
    files = sorted(tmp_path.glob("insects/test/*/*"))
    expected = confusion_matrix([file.parent.name for file in files], run.predict(files))
    assert (expected != expected.T).any()
    assert main(["evaluate", "run"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert (scores["confusion_matrix"], scores["class_names"]) == (
        expected.tolist(),
        ["ant", "bee"],
    )

    assert main(["predict", "run", *map(str, files), "--top-k=5"]) == 0
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1:] == [
        [str(file), label, f"{probability:.4f}"]
        for file, row in zip(files, run.probabilities(files), strict=True)
        for probability, label in sorted(zip(row, run.class_names, strict=True), reverse=True)
    ]
    assert run.predict_files(files) == run.predict_files(files, top_k=2)[::2]
    assert main(["predict", "run", "insects", "--top-k=0"]) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ids, x: {"ids": ids.astype(object), "features": x}, "ids in .* pickle"),
        (lambda ids, x: {"paths": ids, "features": x}, r"got \['paths', 'features'\]"),
        (lambda ids, x: {"ids": ids[1:], "features": x}, "each of the 60 rows"),
        (lambda ids, x: {"ids": ids[1:], "features": x[1:]}, f"1 of the 61 images.*{WRONG_ID}"),
        (lambda ids, x: {"ids": np.arange(60), "features": x}, "61 of the 61 .* look like 0"),
        (lambda ids, x: {"ids": np.ones(60), "features": x}, "strings, bytes or integers"),
        (lambda ids, x: {"ids": ids, "features": x.reshape(60, 3, 4)}, r"uint8 \[60, 3, 4\]"),
        (lambda ids, x: {"ids": ids, "features": np.ones((60, 9000))}, "up to 8,192"),
        (lambda ids, x: {"ids": ids, "features": x + np.inf}, r"\.png' in .* not finite"),
    ],
)
def test_invalid_arrays_raise_user_error(change, message, arrays):
    np.savez("mine.npz", **change(*arrays.values()))
    with pytest.raises(UserError, match=message):
        audit("mine.npz")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("audit insects --embeddings=features.npy", "not an intact .npz"),
        ("audit insects --embeddings=absent.npz", "absent.npz cannot be read"),
        ("audit insects --embeddings=absent.npz --encoder=resnet18", "not both"),
        (f"embed insects --out=insects/{WRONG_ID}", "ends in .npz"),
    ],
)
def test_invalid_flags_exit_before_a_workdir_is_created(
    arguments, message, arrays, tmp_path, capsys
):
    np.save("features.npy", arrays["features"])
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
