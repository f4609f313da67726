"""Small data and configs that several test files share."""

import numpy as np
from PIL import Image

import s3_jax
from benchmarks.kills import read_run_outputs
from s3_jax.config.record import Record
from s3_jax.config.schema import validate_config
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.data.sources.cifar import ARCHIVES
from s3_jax.models.factory import build_network
from s3_jax.training.trainer import Trainer

TINY_OVERRIDES = {
    "epochs": 3,
    "batch_size": 16,
    "data.limit": 100,
    "model.width": 4,
    "model.head_hidden": 16,
    "model.head_output": 8,
    "augment.pad": 1,
    "augment.policy": "none",
    "select.k": 5,
    "select.ramp_epochs": 1,
    "relabel.threshold": 0.15,
    "relabel.history": 2,
}
# For tests of what surrounds training: this step compiles in half the time.
MINIMAL_STEP = {"mixup.alpha": 0, "consistency.weight": 0, "augment.views": 1, "augment.pad": 0}
TINY_FLAGS = [
    "--config=digits",
    *(f"--config.{name}={value}" for name, value in TINY_OVERRIDES.items()),
]
MINIMAL_FLAGS = [*TINY_FLAGS, *(f"--config.{name}={value}" for name, value in MINIMAL_STEP.items())]


def create_tiny_config(overrides=None, name="digits"):
    return s3_jax.get_config(name, {**TINY_OVERRIDES, **(overrides or {})})


def create_trainer(config, mesh, arrays=None):
    config = validate_config(config)
    dataset, _ = load_dataset(config, open_dataset(config, arrays), mesh)
    record = Record(config, dataset.class_names, dataset.compute_summary())
    return Trainer(config, dataset, build_network(record, mesh), mesh)


def run_first_step(trainer, state):
    schedule = trainer.create_schedule(state, 0)
    pixels = next(trainer.train_loader.iterate_batches(schedule.sample_indices))
    return trainer.train_step(state, schedule, pixels)


def assert_same_run(workdir, reference):
    np.testing.assert_equal(read_run_outputs(workdir), read_run_outputs(reference))


def create_clusters(seed, sample_count, class_count, feature_count=8, noise_rate=0.3):
    """Returns Gaussian clusters, their labels with symmetric noise, and their true labels."""
    random = np.random.default_rng(seed)
    true_labels = random.integers(class_count, size=sample_count)
    features = random.normal(size=(class_count, feature_count))[true_labels] * 2
    features += random.normal(size=features.shape)
    is_resampled = random.random(sample_count) < noise_rate
    labels = np.where(is_resampled, random.integers(class_count, size=sample_count), true_labels)
    return features.astype(np.float32), labels.astype(np.int32), true_labels


def write_images(root, image_count=60, image_size=12):
    """Class directories of reddish "ant" and bluish "bee" noise. Returns (ids, images, labels)."""
    random = np.random.default_rng(0)
    labels = np.repeat(["ant", "bee"], image_count // 2)
    images = random.integers(128, size=(image_count, image_size, image_size, 3), dtype=np.uint8)
    images[labels == "ant", ..., 0] += 100
    images[labels == "bee", ..., 2] += 100
    ids = [f"{label}/{index:03}.png" for index, label in enumerate(labels)]
    for name, image in zip(ids, images, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name)
    return ids, images, labels


def write_cifar(root, name, image_count=100):
    """A small dataset in the binary archive's layout. Returns (images, labels) of each split."""
    archive = ARCHIVES[name]
    random = np.random.default_rng(len(name))
    directory = root / archive.directory
    class_count = 10 if name == "cifar10" else 100
    directory.mkdir(parents=True)
    (directory / archive.names_file).write_text(
        "".join(f"c{i}\n" for i in range(class_count)) + "\n"
    )
    splits = []
    for files in (archive.train_files, [archive.test_file]):
        images = random.integers(256, size=(image_count, 32, 32, 3), dtype=np.uint8)
        labels = random.permutation(image_count) % class_count
        for file, indices in zip(
            files, np.array_split(range(image_count), len(files)), strict=True
        ):
            with (directory / file).open("wb") as output:
                for index in indices:
                    output.write(bytes([labels[index] % 20] if class_count == 100 else []))
                    output.write(bytes([labels[index]]))
                    for channel in range(3):
                        output.write(images[index, :, :, channel].tobytes())
        splits.append((images, labels))
    return splits
