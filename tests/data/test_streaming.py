import numpy as np
import pytest

import s3_jax
from s3_jax.api.training import prepare_training
from s3_jax.config.loading import normalize_config
from s3_jax.data import loader
from s3_jax.data.fingerprints import compute_pixel_hashes
from s3_jax.data.images import LazyImages, read_batches
from s3_jax.training.trainer import Trainer
from tests.support.samples import assert_same_run, create_tiny_config, write_images


@pytest.fixture
def config(tmp_path):
    write_images(tmp_path / "data", image_count=110)
    (tmp_path / "data/ant/050.gif").write_bytes(b"GIF89a")
    overrides = {"data.path": tmp_path / "data", "data.image_size": 8, "data.margin": 1}
    return create_tiny_config({**overrides, "data.limit": None, "noise.kind": "instance"}, "custom")


def test_a_resumed_streamed_run_equals_a_run_with_resident_images(config, tmp_path, monkeypatch):
    on_device = s3_jax.train(config, tmp_path / "on device")
    config.data.placement = "stream"
    batch_types, step = [], Trainer.train_step

    def step_or_fail(*arguments):
        batch_types.append(type(arguments[-1]))
        if len(batch_types) == 9:
            raise SystemExit
        return step(*arguments)

    monkeypatch.setattr(Trainer, "train_step", step_or_fail)
    config.checkpoint_seconds = 0
    with pytest.raises(SystemExit):
        s3_jax.train(config, tmp_path / "streamed")
    s3_jax.train(config, tmp_path / "streamed")
    assert batch_types == [loader.StreamedBatch] * 19
    assert_same_run(tmp_path / "streamed", on_device.workdir)


def test_images_over_the_memory_budget_are_streamed_unchanged(config, monkeypatch):
    resident, resident_record, _ = prepare_training(normalize_config(config))
    monkeypatch.setattr(loader, "get_image_memory_budget", lambda mesh: 100 * 10 * 10 * 3)
    streamed, streamed_record, _ = prepare_training(normalize_config(config))
    assert (resident.train_loader.is_streamed, streamed.train_loader.is_streamed) == (False, True)
    assert isinstance(streamed.dataset.train.images, LazyImages)
    assert streamed_record == resident_record
    hashes = compute_pixel_hashes(resident.dataset.train.images)
    for trainer in (resident, streamed):
        np.testing.assert_array_equal(trainer.dataset.train.pixel_hashes, hashes)
    assert len(set(hashes)) == len(resident.dataset.train.labels)

    batches = np.random.default_rng(0).integers(len(resident.dataset.train.labels), size=(5, 37))
    pixels = list(read_batches(streamed.dataset.train.images, batches))
    np.testing.assert_array_equal(pixels, resident.dataset.train.images[batches])


def test_a_file_deleted_while_streaming_raises_with_its_id(config, tmp_path):
    config.data.placement = "stream"
    dataset = prepare_training(normalize_config(config))[0].dataset
    sample_id = dataset.table.ids[dataset.train.indices[40]]
    (tmp_path / "data" / sample_id).unlink()
    with pytest.raises(s3_jax.UserError, match=f"^{sample_id} cannot be read"):
        list(read_batches(dataset.train.images, np.arange(96).reshape(3, 32)))
