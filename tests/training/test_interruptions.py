import resource
import shutil
from contextlib import contextmanager

import jax
import numpy as np
import pytest

import s3_jax
from benchmarks import kills
from s3_jax.storage.files import replace_file
from s3_jax.storage.workdir import Workdir
from s3_jax.training.checkpoints import MODEL, TRAINING, CheckpointWriter, Position, read_checkpoint
from s3_jax.training.state import create_train_state
from s3_jax.training.trainer import Trainer
from tests.support.samples import MINIMAL_FLAGS, assert_same_run, create_tiny_config


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return s3_jax.train(create_tiny_config(), tmp_path_factory.mktemp("finished")).workdir


@contextmanager
def limit_file_size(size):
    """A write beyond `size` bytes fails, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def create_random_state(seed):
    params = {"kernel": np.random.default_rng(seed).random(500_000, np.float32)}
    variables = {"params": params, "batch_stats": {"mean": np.zeros(2, np.float32)}}
    return create_train_state(create_tiny_config(), variables, np.zeros(4, np.int32))


def save_checkpoints(workdir, *seeds):
    writer = CheckpointWriter(workdir)
    for seed in seeds:
        writer.save(create_random_state(seed), Position(steps=seed))
    writer.close()


def assert_reads_as(workdir, seed):
    fields, position = read_checkpoint(workdir, MODEL, TRAINING)
    assert position.steps == seed
    np.testing.assert_equal(fields["params"], create_random_state(seed).params)


def find_largest_file(directory):
    return max(filter(lambda p: p.is_file(), directory.rglob("*")), key=lambda p: p.stat().st_size)


def flip_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def change_position(directory):
    file = directory / "_CHECKPOINT_METADATA"
    file.write_text(file.read_text().replace('"steps": 2', '"steps": 7'))


CORRUPTIONS = {
    "a changed byte": lambda directory: flip_bit(find_largest_file(directory)),
    "an empty file": lambda directory: find_largest_file(directory).write_bytes(b""),
    "a missing part": lambda directory: shutil.rmtree(directory / "training"),
    "cut metadata": lambda directory: (directory / "_CHECKPOINT_METADATA").write_text('{"it'),
    "a changed position": change_position,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_checkpoint_falls_back_to_the_previous_one(tmp_path, capsys, corruption):
    workdir = Workdir(tmp_path)
    save_checkpoints(workdir, 1, 2)
    CORRUPTIONS[corruption](workdir.checkpoints / "2")
    assert_reads_as(workdir, 1)
    assert "newest checkpoint is corrupt" in capsys.readouterr().err
    save_checkpoints(workdir, 3, 4)
    assert_reads_as(workdir, 4)
    assert sorted(workdir.checkpoint_numbers) == [3, 4]


def test_run_resumes_from_an_intact_checkpoint_or_raises(finished, tmp_path):
    workdir = shutil.copytree(finished, tmp_path / "run")
    shutil.rmtree(workdir / "checkpoints/2/model")
    assert s3_jax.load(workdir).evaluate()["epoch"] == 1
    s3_jax.train(create_tiny_config(), workdir)
    assert_same_run(workdir, finished)
    shutil.rmtree(workdir / "checkpoints/3/model")
    with pytest.raises(s3_jax.UserError, match="No checkpoint in .* can be read"):
        s3_jax.train(create_tiny_config(), workdir)


def test_full_disk_leaves_the_last_checkpoint_intact(tmp_path):
    workdir = Workdir(tmp_path)
    save_checkpoints(workdir, 1)
    with (
        limit_file_size(1_000_000),
        pytest.raises(s3_jax.UserError, match="Cannot write.*too large"),
    ):
        save_checkpoints(workdir, 2, 3, 4)
    assert_reads_as(workdir, 1)
    save_checkpoints(workdir, 5)
    assert_reads_as(workdir, 5)
    assert len(list(workdir.checkpoints.iterdir())) == 2


def test_full_disk_leaves_other_files_unchanged(tmp_path):
    replace_file(tmp_path / "labels.csv", b"old")
    with limit_file_size(1_000_000), pytest.raises(s3_jax.UserError, match="labels.csv: File too"):
        replace_file(tmp_path / "labels.csv", bytes(2_000_000))
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"labels.csv": b"old"}


def test_running_out_of_memory_names_the_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Trainer, "train_step", lambda *_: jax.numpy.zeros(2**50).block_until_ready()
    )
    with pytest.raises(s3_jax.UserError, match=r"allocation failed. Lower --config\.batch_size"):
        s3_jax.train(create_tiny_config(), tmp_path)


def test_sigkill_at_random_times_does_not_change_the_result(monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    flags = [*MINIMAL_FLAGS, "--config.checkpoint_seconds=1"]
    assert kills.main(["--kills=2", "--seed=1", *flags]).startswith("2 kills")
