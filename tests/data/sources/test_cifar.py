import numpy as np
import pytest

from s3_jax import UserError
from s3_jax.config.schema import validate_config
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.data.sources.cifar import ARCHIVES, load_cifar
from tests.support.sample_tables import get_split_arrays
from tests.support.samples import write_cifar


@pytest.mark.parametrize("name", ARCHIVES)
def test_the_binary_layout_is_read_from_either_directory(tmp_path, name):
    train, test = write_cifar(tmp_path, name)
    for path in (tmp_path, tmp_path / ARCHIVES[name].directory):
        table = load_cifar(name, str(path))
        np.testing.assert_equal(get_split_arrays(table, "train"), train)
        np.testing.assert_equal(get_split_arrays(table, "test"), test)
        assert table.class_names == [f"c{i}" for i in range(train[1].max() + 1)]


def test_a_limit_keeps_a_fifth_as_many_test_images(tmp_path, single_device_mesh):
    train, test = write_cifar(tmp_path, "cifar10")
    config = validate_config({"data.source": "cifar10", "data.path": tmp_path, "data.limit": 42})
    dataset, _ = load_dataset(config, open_dataset(config), single_device_mesh)
    np.testing.assert_array_equal(dataset.train.images, train[0][:42])
    np.testing.assert_array_equal(dataset.test.labels, test[1][:8])
    summary = dataset.compute_summary()
    np.testing.assert_allclose(summary["pixel_mean"], train[0][:42].mean((0, 1, 2)), atol=1e-3)
    np.testing.assert_allclose(summary["pixel_std"], train[0][:42].std((0, 1, 2)), atol=1e-3)


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda file: file.unlink(), "data_batch_2.bin is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:-1]), "data_batch_2.bin is corrupt"),
        (lambda file: file.write_bytes(b"\x0a" + file.read_bytes()[1:]), "label is out of range"),
        (
            lambda file: file.parent.rename(file.parents[1] / "cifar-10-batches-py"),
            "binary version",
        ),
    ],
)
def test_a_corrupt_file_raises_user_error(tmp_path, corrupt_file, message):
    write_cifar(tmp_path, "cifar10")
    corrupt_file(tmp_path / "cifar-10-batches-bin" / "data_batch_2.bin")
    with pytest.raises(UserError, match=message):
        load_cifar("cifar10", str(tmp_path))
