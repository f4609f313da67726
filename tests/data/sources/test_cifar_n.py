import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from s3_jax import UserError
from s3_jax.data.sources.cifar_n import LABEL_FILES, LABEL_SETS, load_human_labels
from s3_jax.runtime.paths import get_cache_directory

OFFICIAL = np.arange(60, dtype=np.int32) % 10
FILES = {"cifar10": "CIFAR-10_human.pt", "cifar100": "CIFAR-100_human.pt"}
KEYS = {
    "cifar10": ["aggre_label", "worse_label", "random_label1", "random_label2", "random_label3"],
    "cifar100": ["noisy_label"],
}


def write_labels(directory, name="cifar10", **changes):
    random = np.random.default_rng(0)
    class_count = int(name.removeprefix("cifar"))
    content = {key: random.integers(class_count, size=len(OFFICIAL)) for key in KEYS[name]}
    content["clean_label"] = OFFICIAL.astype(np.int64)
    if name == "cifar100":
        content["noisy_coarse_label"] = random.integers(20, size=len(OFFICIAL)).tolist()
    directory.mkdir(parents=True, exist_ok=True)
    torch.save(content | changes, directory / FILES[name])
    return content


@pytest.mark.parametrize(
    ("name", "default"), [("cifar10", "worse_label"), ("cifar100", "noisy_label")]
)
def test_every_label_set_is_read(tmp_path, name, default):
    written = write_labels(tmp_path, name)
    assert set(LABEL_SETS[name]) == {*KEYS[name], "clean_label"}
    for label_set in (None, *LABEL_SETS[name]):
        labels = load_human_labels(name, label_set, str(tmp_path), OFFICIAL)
        np.testing.assert_array_equal(
            labels, written[label_set or default].astype(np.int32), strict=True
        )


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<u4"])
def test_any_integer_type_is_read(tmp_path, dtype):
    write_labels(tmp_path, worse_label=OFFICIAL[::-1].astype(dtype))
    np.testing.assert_array_equal(
        load_human_labels("cifar10", None, str(tmp_path), OFFICIAL), OFFICIAL[::-1]
    )


@pytest.mark.parametrize("data_path", ["", "cifar-10-batches-bin"])
@pytest.mark.parametrize("labels_directory", ["", "cifar-10-batches-bin"])
def test_the_file_is_found_in_the_archive_directory_or_its_parent(
    tmp_path, data_path, labels_directory
):
    written = write_labels(tmp_path / labels_directory)
    labels = load_human_labels("cifar10", None, str(tmp_path / data_path), OFFICIAL)
    np.testing.assert_array_equal(labels, written["worse_label"])


def test_reading_does_not_import_pytorch(tmp_path):
    write_labels(tmp_path)
    script = (
        "import sys, numpy; from s3_jax.data.sources.cifar_n import load_human_labels;"
        "load_human_labels('cifar10', None, sys.argv[1], numpy.arange(60) % 10);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_code_in_the_file_is_not_run(tmp_path):
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    write_labels(tmp_path, extra=CreatesDirectory())
    with pytest.raises(UserError, match=r"refers to \w+\.mkdir"):
        load_human_labels("cifar10", None, str(tmp_path), OFFICIAL)
    assert not (tmp_path / "created").exists()
    torch.load(tmp_path / FILES["cifar10"], weights_only=False)
    assert (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (OFFICIAL.astype(float), "only integer arrays"),
        (OFFICIAL.astype(object), "only integer arrays"),
        (OFFICIAL.reshape(6, 10), "only integer arrays"),
        (torch.tensor(OFFICIAL), "only integer arrays"),
        (["cat"] * 60, "only integer arrays"),
        (OFFICIAL + 1, "one of 10 classes"),
        (OFFICIAL - 1, "one of 10 classes"),
        (OFFICIAL[1:], "each image"),
    ],
)
def test_invalid_labels_raise_user_error(tmp_path, labels, message):
    write_labels(tmp_path, worse_label=labels)
    with pytest.raises(UserError, match=message):
        load_human_labels("cifar10", None, str(tmp_path), OFFICIAL)


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda file: file.unlink(), "has no CIFAR-10_human.pt in it. Save http"),
        (lambda file: file.write_bytes(file.read_bytes()[:500]), "not a zip file. Download http"),
        (lambda file: torch.save({"clean_label": OFFICIAL}, file), "has no 'worse_label'"),
        (lambda file: torch.save([1], file), "no dictionary"),
    ],
)
def test_a_corrupt_file_raises_user_error(tmp_path, corrupt_file, message):
    write_labels(tmp_path)
    corrupt_file(tmp_path / FILES["cifar10"])
    with pytest.raises(UserError, match=message):
        load_human_labels("cifar10", None, str(tmp_path), OFFICIAL)


@pytest.mark.parametrize(
    ("official_labels", "message"),
    [
        (OFFICIAL[[1, 0, *range(2, 60)]], "differs .* on 2 images"),
        (OFFICIAL[:50], "covers 60 .* has 50"),
    ],
)
def test_misaligned_labels_raise_user_error(tmp_path, official_labels, message):
    write_labels(tmp_path)
    with pytest.raises(UserError, match=f"misaligned with cifar10: its clean_label {message}"):
        load_human_labels("cifar10", None, str(tmp_path), official_labels)


def test_a_label_set_of_the_other_data_set_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="--config.data.label_set.*noisy_label"):
        load_human_labels("cifar100", "random_label1", str(tmp_path), OFFICIAL)


@pytest.fixture
def served_labels(tmp_path, monkeypatch, file_server):
    """Small labels on a loopback server, instead of the published ones."""
    labels = write_labels(tmp_path)["worse_label"]
    content = (tmp_path / FILES["cifar10"]).read_bytes()
    file_server.files[f"/{FILES['cifar10']}"] = content
    local = LABEL_FILES["cifar10"]._replace(
        directory_url=file_server.url, sha256=hashlib.sha256(content).hexdigest()
    )
    monkeypatch.setitem(LABEL_FILES, "cifar10", local)
    return labels


def test_the_file_is_downloaded_once(served_labels, file_server):
    for _ in range(2):
        np.testing.assert_array_equal(
            load_human_labels("cifar10", None, None, OFFICIAL), served_labels
        )
    assert len(file_server.requests) == 1
    assert (get_cache_directory() / FILES["cifar10"]).is_file()


def test_a_download_with_the_wrong_checksum_is_not_kept(served_labels, file_server):
    file_server.files[f"/{FILES['cifar10']}"] += b"extra"
    with pytest.raises(UserError, match="checksum is wrong.*save it as"):
        load_human_labels("cifar10", None, None, OFFICIAL)
    assert not list(get_cache_directory().rglob("*.pt"))
