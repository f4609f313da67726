from dataclasses import replace

import numpy as np
import pytest

import s3_jax
from s3_jax.config.schema import validate_config
from s3_jax.data.dataset import OUT_OF_DISTRIBUTION, Dataset
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.data.noise import encode_noise, sample_noise
from s3_jax.data.sample_table import SampleTable
from s3_jax.runtime.devices import create_local_mesh
from tests.support.samples import write_cifar


def load_noisy_dataset(name, overrides):
    config = validate_config(s3_jax.get_config(name, overrides))
    return load_dataset(config, open_dataset(config), create_local_mesh())


def create_dataset(images, labels, class_count):
    """Its asymmetric noise maps each class to the previous one."""
    table = SampleTable.from_arrays({"train": (images, labels)}, range(class_count))
    return Dataset.from_table(replace(table, confusions=np.roll(np.arange(class_count), 1)))


def create_blank_dataset(sample_count, class_count):
    images = np.zeros((sample_count, 1, 1, 3), np.uint8)
    return create_dataset(images, np.arange(sample_count) % class_count, class_count)


def test_symmetric_noise_redraws_from_all_classes():
    noise = sample_noise(create_blank_dataset(50_000, 10), "symmetric", 0.9, 0, 0, seed=0)
    matrix = np.histogram2d(noise.original_labels, noise.noisy_labels, 10)[0] / 5000
    np.testing.assert_allclose(matrix, 0.09 + 0.1 * np.eye(10), atol=0.02)


@pytest.mark.parametrize(
    ("rate", "sample_count", "expected_count"), [(0.29, 100, 29), (0.5, 7, 3), (0, 9, 0), (1, 9, 9)]
)
def test_exactly_the_floor_of_the_rate_is_drawn(rate, sample_count, expected_count):
    noise = sample_noise(create_blank_dataset(sample_count, 3), "asymmetric", rate, 0, 0, seed=0)
    assert np.sum(noise.noisy_labels != noise.original_labels) == expected_count


def test_the_noise_depends_on_the_seed_and_not_on_the_variant():
    first, baseline, other = (
        load_noisy_dataset(name, {"seed": seed})[0].train.labels
        for name, seed in [("digits", 1), ("digits:cross_entropy", 1), ("digits", 2)]
    )
    np.testing.assert_array_equal(first, baseline)
    assert np.mean(first != other) > 0.5


def test_asymmetric_noise_follows_the_map_of_each_data_set(tmp_path):
    def find_transitions(name):
        write_cifar(tmp_path, name)
        overrides = {"data.path": tmp_path, "noise.kind": "asymmetric", "noise.rate": 1}
        dataset, _ = load_noisy_dataset(name, overrides)
        transitions = zip(dataset.true_labels, dataset.train.labels, strict=True)
        return {(true, given) for true, given in transitions if true != given}

    airplane, automobile, bird, cat, deer, dog, _, horse, _, truck = range(10)
    pairs = {(truck, automobile), (bird, airplane), (deer, horse), (cat, dog), (dog, cat)}
    assert find_transitions("cifar10") == pairs
    # The sample's superclass is the class modulo 20.
    assert find_transitions("cifar100") == {(c, (c + 20) % 100) for c in range(100)}


def test_open_set_noise_inserts_distinct_ood_images_and_reloads(tmp_path):
    (images, labels), _ = write_cifar(tmp_path, "cifar10")
    (ood_images, _), _ = write_cifar(tmp_path, "cifar100")
    overrides = {"data.path": tmp_path, "noise.rate": 0.6, "noise.open_ratio": 0.5}
    dataset, noise = load_noisy_dataset("cifar10", overrides)

    is_replaced = np.any(dataset.train.images != images, axis=(1, 2, 3))
    np.testing.assert_array_equal(is_replaced, dataset.true_labels == OUT_OF_DISTRIBUTION)
    np.testing.assert_array_equal(dataset.train.labels[is_replaced], labels[is_replaced])
    used = {image.tobytes() for image in dataset.train.images[is_replaced]}
    assert len(used) == is_replaced.sum() == 30
    assert used <= {image.tobytes() for image in ood_images}
    assert 20 < np.sum(dataset.train.labels != labels) <= 30

    (tmp_path / "noise.npz").write_bytes(encode_noise(noise))
    for path in (tmp_path, tmp_path / "noise.npz"):
        reloaded, _ = load_noisy_dataset(
            "cifar10", {"data.path": tmp_path, "noise.file": path, "seed": 9}
        )
        assert reloaded.compute_summary() == dataset.compute_summary()
        np.testing.assert_array_equal(reloaded.true_labels, dataset.true_labels)


def test_an_incompatible_noise_file_raises_user_error(tmp_path):
    file, (_, noise) = tmp_path / "noise.npz", load_noisy_dataset("digits", {})
    pickled = noise._replace(noisy_labels=noise.noisy_labels.astype(object))
    for content, message in [
        (encode_noise(load_noisy_dataset("digits", {"data.limit": 100})[1]), "made for other data"),
        (encode_noise(noise._replace(noisy_labels=noise.noisy_labels + 1)), "one of the classes"),
        (encode_noise(pickled), "not the noise.npz"),
        (encode_noise(noise)[:200], "not the noise.npz"),
        (b"", "not the noise.npz"),
    ]:
        file.write_bytes(content)
        with pytest.raises(s3_jax.UserError, match=message):
            load_noisy_dataset("digits", {"noise.file": file})


def test_instance_noise_depends_on_the_image():
    two_images = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    image_indices, labels = np.arange(4000) % 2, np.arange(4000, dtype=np.int32) // 400
    dataset = create_dataset(two_images[image_indices], labels, 10)
    noisy_labels = sample_noise(dataset, "instance", 0.4, 0, 0, seed=0).noisy_labels
    assert np.sum(noisy_labels != labels) == 1600
    counts = np.zeros((10, 2, 10))
    np.add.at(counts, (labels, image_indices, noisy_labels), noisy_labels != labels)
    assert counts.max(axis=2).sum() > 0.85 * 1600  # equal images get the same label
    assert np.any(counts[:, 0].argmax(axis=1) != counts[:, 1].argmax(axis=1))
