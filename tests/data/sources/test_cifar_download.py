"""CIFAR from its two sources, both served on loopback."""

import hashlib
import io
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from s3_jax import UserError
from s3_jax.data import download, transfer
from s3_jax.data.sources.cifar import ARCHIVES, load_cifar
from s3_jax.data.sources.cifar_mirror import MIRRORS
from s3_jax.runtime.paths import get_cache_directory
from tests.support.file_server import CHUNK_BYTES, Fault
from tests.support.sample_tables import get_split_arrays
from tests.support.samples import write_cifar

ARCHIVE_PATH = "/cifar.tar.gz"
PARQUET_PATHS = {
    "cifar10": "/datasets/uoft-cs/cifar10/resolve/{}/plain_text/{}-00000-of-00001.parquet",
    "cifar100": "/datasets/uoft-cs/cifar100/resolve/{}/cifar100/{}-00000-of-00001.parquet",
}


def encode_parquet(name, images, labels):
    """The schema that the `datasets` library writes for an Image feature and ClassLabels."""
    cells = []
    for image in images:
        buffer = io.BytesIO()
        Image.fromarray(image).save(buffer, "PNG")
        cells.append({"bytes": buffer.getvalue(), "path": None})
    columns = {"fine_label": labels, "coarse_label": labels % 20}
    table = pa.table({"img": cells, **({"label": labels} if name == "cifar10" else columns)})
    buffer = io.BytesIO()
    pq.write_table(table, buffer, row_group_size=30)
    return buffer.getvalue()


@pytest.fixture
def serve_cifar(tmp_path, monkeypatch, file_server):
    def serve(name="cifar10"):
        train, test = write_cifar(tmp_path / "official", name)
        archive, mirror = ARCHIVES[name], MIRRORS[name]
        directory = tmp_path / "official" / archive.directory
        tar = Path(shutil.make_archive(tmp_path / "cifar", "gztar", directory.parent)).read_bytes()
        train_path, test_path = (
            PARQUET_PATHS[name].format(mirror.revision, split) for split in ("train", "test")
        )
        order = np.arange(100).reshape(5, 20)[[3, 2, 1, 4, 0] if name == "cifar10" else ...].ravel()
        file_server.files |= {
            ARCHIVE_PATH: tar,
            train_path: encode_parquet(name, train[0][order], train[1][order]),
            test_path: encode_parquet(name, *test),
        }
        checksums = {
            split: {
                file: hashlib.sha1((directory / file).read_bytes()).hexdigest() for file in files
            }
            for split, files in mirror.checksums.items()
        }
        local_archive = archive._replace(
            url=file_server.url + ARCHIVE_PATH, sha256=hashlib.sha256(tar).hexdigest()
        )
        monkeypatch.setitem(ARCHIVES, name, local_archive)
        monkeypatch.setitem(
            MIRRORS, name, mirror._replace(checksums=checksums, endpoint=file_server.url)
        )
        return SimpleNamespace(name=name, train=train, test=test, train_path=train_path)

    return serve


def assert_loads_official_data(served):
    table = load_cifar(served.name, None)
    np.testing.assert_equal(get_split_arrays(table, "train"), served.train)
    np.testing.assert_equal(get_split_arrays(table, "test"), served.test)
    return table


@pytest.mark.parametrize(
    ("name", "index", "class_name"), [("cifar10", 9, "truck"), ("cifar100", 26, "crab")]
)
def test_the_mirror_is_downloaded_once_and_restored_to_the_official_order(
    serve_cifar, file_server, name, index, class_name
):
    served = serve_cifar(name)
    for _ in range(2):
        assert assert_loads_official_data(served).class_names[index] == class_name
    assert len(file_server.requests) == 2
    assert not file_server.get_offsets(ARCHIVE_PATH)
    directory_names = [path.name for path in get_cache_directory().iterdir() if path.is_dir()]
    assert directory_names == [ARCHIVES[name].directory]


@pytest.mark.parametrize("defect", ["pixel", "label", "order", "empty", "columns", "not_parquet"])
def test_a_mirror_that_differs_is_rejected(serve_cifar, file_server, capsys, defect):
    served = serve_cifar()
    images, labels = (array.copy() for array in served.train)
    if defect == "pixel":
        images[50, 3, 4, 1] ^= 1
    elif defect == "label":
        labels[50] ^= 1
    indices = {"order": [1, 0, *range(2, 100)], "empty": []}.get(defect, ...)
    schema = "cifar100" if defect == "columns" else "cifar10"
    content = encode_parquet(schema, images[indices], labels[indices])
    file_server.files[served.train_path] = b"<html>" if defect == "not_parquet" else content

    assert_loads_official_data(served)
    assert file_server.get_offsets(ARCHIVE_PATH) == [0]
    expected = "cannot be decoded" if defect in ("columns", "not_parquet") else "differs from"
    assert expected in capsys.readouterr().err


@pytest.fixture
def short_throughput_window(monkeypatch):
    monkeypatch.setattr(transfer, "THROUGHPUT_WINDOW_SECONDS", 0.5)
    monkeypatch.setattr(download, "MIN_BYTES_PER_SECOND", 10**6)


def test_a_slow_mirror_is_abandoned(serve_cifar, file_server, short_throughput_window, capsys):
    served = serve_cifar()
    file_server.faults[served.train_path] = [Fault(chunk_delay=0.1)]
    assert_loads_official_data(served)
    assert file_server.get_offsets(ARCHIVE_PATH) == [0]
    assert "throughput is only" in capsys.readouterr().err


@pytest.mark.parametrize("archive_fault", [Fault(status=404), Fault(chunk_delay=1)])
def test_a_slow_mirror_is_resumed_if_the_archive_is_worse(
    serve_cifar, file_server, short_throughput_window, archive_fault
):
    served = serve_cifar()
    file_server.faults[served.train_path] = [Fault(chunk_delay=0.04)]
    file_server.faults[ARCHIVE_PATH] = [archive_fault]
    assert_loads_official_data(served)
    assert file_server.get_offsets(ARCHIVE_PATH) == [0]
    assert file_server.get_offsets(served.train_path)[-1] > 0


def test_a_slow_archive_is_completed_if_the_mirror_fails(
    serve_cifar, file_server, short_throughput_window
):
    served = serve_cifar()
    del file_server.files[served.train_path]
    file_server.faults[ARCHIVE_PATH] = [Fault(chunk_delay=0.03)]
    assert_loads_official_data(served)
    assert file_server.get_offsets(ARCHIVE_PATH) == [0]


def test_a_failure_names_both_causes_and_the_next_call_resumes(serve_cifar, file_server):
    served = serve_cifar()
    del file_server.files[served.train_path]
    file_server.faults[ARCHIVE_PATH] = [Fault(disconnect_after=CHUNK_BYTES), Fault(status=403)]
    with pytest.raises(UserError, match="parquet: HTTP 404.*gz: HTTP 403.*--config.data.path"):
        load_cifar("cifar10", None)
    assert not (get_cache_directory() / "cifar-10-batches-bin").exists()
    assert_loads_official_data(served)
    assert file_server.get_offsets(ARCHIVE_PATH) == [0, CHUNK_BYTES, CHUNK_BYTES]


def test_a_corrupt_archive_is_deleted_and_not_resumed(serve_cifar, file_server):
    served = serve_cifar()
    del file_server.files[served.train_path]
    tar, file_server.files[ARCHIVE_PATH] = file_server.files[ARCHIVE_PATH], b"other"
    with pytest.raises(UserError, match="checksum is wrong"):
        load_cifar("cifar10", None)
    file_server.files[ARCHIVE_PATH] = tar
    assert_loads_official_data(served)


def test_concurrent_calls_download_once(serve_cifar, file_server):
    served = serve_cifar()
    file_server.faults[served.train_path] = [Fault(chunk_delay=0.01)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(assert_loads_official_data, [served] * 3))
    assert file_server.get_offsets(served.train_path) == [0]


def test_an_existing_cache_is_used_and_a_missing_file_is_restored(
    serve_cifar, file_server, tmp_path
):
    served = serve_cifar()
    shutil.copytree(tmp_path / "official", get_cache_directory())
    assert_loads_official_data(served)
    assert not file_server.requests
    (get_cache_directory() / "cifar-10-batches-bin/data_batch_3.bin").unlink()
    assert_loads_official_data(served)


def test_the_download_directory_is_configurable(serve_cifar, tmp_path, monkeypatch):
    served = serve_cifar()
    monkeypatch.setenv("S3_JAX_DOWNLOAD_DIR", str(tmp_path / "drive/downloads"))
    assert_loads_official_data(served)
    assert (tmp_path / "drive/downloads/cifar-10-batches-bin/test_batch.bin").is_file()
    assert not get_cache_directory().exists()

    monkeypatch.setenv("S3_JAX_DOWNLOAD_DIR", str(tmp_path / "cifar.tar.gz"))
    with pytest.raises(UserError, match="Cannot write to .*cifar.tar.gz"):
        load_cifar("cifar10", None)
