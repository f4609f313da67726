import re
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import s3_jax
from s3_jax.augment import views
from s3_jax.data.loader import ResidentImages
from s3_jax.neighbours.search import search_on_device_jitted
from s3_jax.runtime.devices import resolve_dtype
from tests.support.samples import create_tiny_config, create_trainer, run_first_step

HOST_TRANSFER_PATTERN = r"callback|infeed|outfeed|stablehlo\.(send|recv)|pinned_host"


def run_epochs(trainer, epoch_count):
    state = trainer.replicate(trainer.create_initial_state())
    for epoch in range(epoch_count):
        state = trainer.select(state, epoch, partial(trainer.run_inference, state, epoch))
        schedule = trainer.create_schedule(state, epoch)
        for pixels in trainer.train_loader.iterate_batches(schedule.sample_indices):
            state, _ = trainer.train_step(state, schedule, pixels)
    return jax.device_get(state)


@pytest.mark.parametrize(
    "overrides",
    [{"augment.policy": "cifar10"}, {"batch_size": 15, "data.limit": 101}],
    ids=["divisible", "not divisible"],
)
def test_training_on_four_devices_matches_one_device(single_device_mesh, four_devices, overrides):
    config = create_tiny_config(
        {**overrides, "optimizer.learning_rate": 0.02, "relabel.threshold": 0.125}
    )
    single, sharded = (
        run_epochs(create_trainer(config, mesh), 2) for mesh in (single_device_mesh, four_devices)
    )
    assert 0 < single.clean.mean() < 1
    np.testing.assert_array_equal(single.clean, sharded.clean)
    np.testing.assert_array_equal(single.labels, sharded.labels)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5),
        single.variables,
        sharded.variables,
    )


def test_flops_are_sharded_across_four_devices(single_device_mesh, four_devices):
    def count_flops_per_device(mesh):
        trainer = create_trainer(create_tiny_config({"model.width": 16, "batch_size": 64}), mesh)
        state = trainer.replicate(trainer.create_initial_state())
        programs = (
            trainer.programs.train_step.lower(
                state,
                trainer.create_schedule(state, 0),
                ResidentImages(trainer.replicate(trainer.dataset.train.images)),
            ),
            search_on_device_jitted.lower(trainer.replicate(np.ones((100, 4096), "f")), 10, mesh),
        )
        return np.array([program.compile().cost_analysis()["flops"] for program in programs])

    assert np.all(
        count_flops_per_device(four_devices) < 0.35 * count_flops_per_device(single_device_mesh)
    )


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_cifar100_step_and_search_lower_for_accelerators(four_devices, platform):
    data = np.zeros((1000, 32, 32, 3), np.uint8), np.arange(1000) % 100
    config = s3_jax.get_config("cifar100", {"precision": "bfloat16", "data.validation_share": 0})
    trainer = create_trainer(config, four_devices, data)
    state = trainer.replicate(trainer.create_initial_state())

    def lower_program(program, *arguments):
        return jax.jit(program).trace(*arguments).lower(lowering_platforms=(platform,))

    program = lower_program(
        trainer.programs.train_step,
        state,
        trainer.create_schedule(state, 0),
        ResidentImages(trainer.replicate(trainer.dataset.train.images)),
    )
    step_text = program.as_text()
    convolutions = re.findall(r"stablehlo\.convolution.*-> tensor<.*x(\w+)>", step_text)
    # 20 layers: two forward passes, and one backward pass of 2 each, less the input gradient.
    assert convolutions == ["bf16"] * (20 * 2 + 39)
    assert not re.search(HOST_TRANSFER_PATTERN + r"|stablehlo\.sort|top_k", step_text)
    # A loop or a branch makes a GPU synchronize with the host. HLO has no platform branches.
    assert not re.search(r" (while|conditional)\(", program.as_text("hlo"))

    features = trainer.replicate(np.ones((1000, 512), "f"))
    search_text = lower_program(
        lambda x: search_on_device_jitted(x, 200, four_devices), features
    ).as_text()
    assert re.search(r"dot_general.*HIGHEST.*tensor<250x1000xf32>", search_text)
    assert not re.search(HOST_TRANSFER_PATTERN + r"|stablehlo\.sort", search_text)


def test_no_collective_transfers_images(four_devices, monkeypatch):
    monkeypatch.setattr(views, "_augment_per_image", views._augment_batch)  # as on an accelerator
    config = create_tiny_config(
        {"augment.policy": "cifar10", "augment.jitter": 0.1, "augment.cutout": 0.3}
    )
    trainer = create_trainer(config, four_devices)
    state = trainer.replicate(trainer.create_initial_state())
    pixels = ResidentImages(trainer.replicate(trainer.dataset.train.images))
    text = (
        trainer.programs.train_step.lower(state, trainer.create_schedule(state, 0), pixels)
        .compile()
        .as_text()
    )
    shapes = re.findall(r"= (.*?) (?:all-[a-z-]+|collective-permute[a-z-]*)\(", text)
    assert shapes
    assert not [shape for shape in shapes if re.search(r"u8\[|8,8,3\]", shape)]


def test_step_donates_the_state_buffers(single_device_mesh):
    trainer = create_trainer(create_tiny_config(), single_device_mesh)
    state, _ = run_first_step(trainer, trainer.replicate(trainer.create_initial_state()))
    run_first_step(trainer, state)
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves((state.params, state.optimizer)))


@pytest.mark.parametrize(
    ("platform", "capability", "expected"),
    [
        ("cpu", "", "float32"),
        ("tpu", "", "bfloat16"),
        ("gpu", "6.0", "float32"),
        ("gpu", "7.5", "float16"),
        ("gpu", "9.0", "bfloat16"),
        ("gpu", "12.0", "bfloat16"),
    ],
)
def test_auto_precision_depends_on_compute_capability(platform, capability, expected):
    device = SimpleNamespace(platform=platform, compute_capability=capability)
    assert resolve_dtype("auto", device).name == expected
    assert resolve_dtype("float16", device).name == "float16"


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_update_approximates_float32_and_keeps_float32_variables(
    single_device_mesh, precision
):
    def compute_parameter_update(precision):
        trainer = create_trainer(create_tiny_config({"precision": precision}), single_device_mesh)
        initial_state = trainer.create_initial_state()
        initial_state = initial_state.replace(
            loss_scale=initial_state.loss_scale.replace(scale=np.float32(1024))
        )
        state = trainer.replicate(jax.tree.map(np.copy, initial_state))
        state, _ = run_first_step(trainer, state)
        assert {leaf.dtype for leaf in jax.tree.leaves(state.variables)} == {np.dtype("float32")}
        updates = jax.tree.leaves(jax.tree.map(np.subtract, state.params, initial_state.params))
        return np.concatenate([update.ravel() for update in updates])

    half_update = compute_parameter_update(precision)
    full_update = compute_parameter_update("float32")
    assert 0 < np.linalg.norm(half_update - full_update) < 0.25 * np.linalg.norm(full_update)


def test_float16_overflow_skips_the_update_and_halves_the_loss_scale(single_device_mesh):
    trainer = create_trainer(create_tiny_config({"precision": "float16"}), single_device_mesh)
    initial_state = trainer.create_initial_state()
    initial_state = initial_state.replace(
        loss_scale=initial_state.loss_scale.replace(scale=np.float32(2**40))
    )
    state = trainer.replicate(jax.tree.map(np.copy, initial_state))
    state, loss = run_first_step(trainer, state)
    assert np.isfinite(loss)
    assert float(state.loss_scale.scale) == 2**39
    jax.tree.map(np.testing.assert_array_equal, state.params, initial_state.params)
