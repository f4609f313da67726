import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax.traverse_util import flatten_dict

import s3_jax
from benchmarks.peers import torch_s3
from s3_jax.data.loader import ResidentImages
from s3_jax.method.mixup import Mixing, NoMixing
from s3_jax.training.optimizers import create_optimizer
from s3_jax.training.step import apply_gradients, create_batch
from s3_jax.training.views import create_views
from tests.support.samples import create_tiny_config, create_trainer, run_first_step

TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def convert_to_torch(variables):
    """Flax's variables under PyTorch's names and in its layouts."""
    tensors = {}
    for (_, *modules, leaf), value in flatten_dict(jax.device_get(variables)).items():
        value = value.transpose(3, 2, 0, 1) if value.ndim == 4 else value.T
        tensors[".".join([*modules, TORCH_NAMES.get(leaf, leaf)])] = torch.tensor(value).double()
    return tensors


def create_random_images(random, count, size=16):
    return random.integers(256, size=(count, size, size, 3), dtype=np.uint8)


def create_cifar_trainer(mesh, width):
    data = create_random_images(np.random.default_rng(0), 20), np.arange(20) % 10
    return create_trainer(s3_jax.get_config("cifar10", {"model.width": width}), mesh, data)


def keep_biased_variance(module, inputs):
    """PyTorch's running variance is the unbiased one and Flax's is not, so keep that beside it."""
    over = [0, *range(2, inputs[0].dim())]
    module.biased_var = 0.9 * module.biased_var + 0.1 * inputs[0].detach().var(over, correction=0)


def test_three_steps_match_pytorch(single_device_mesh):
    trainer, random = create_cifar_trainer(single_device_mesh, width=4), np.random.default_rng(1)
    network, state = trainer.network, trainer.create_initial_state()
    start = convert_to_torch(state.variables)
    model = torch_s3.S3(width=4, class_count=10).double()
    model.load_state_dict(start)
    norms = {name: m for name, m in model.named_modules() if hasattr(m, "running_var")}
    for norm in norms.values():
        norm.biased_var = torch.ones_like(norm.running_var)
        norm.register_forward_pre_hook(keep_biased_variance)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, weight_decay=5e-4)

    def standardize(images):
        return torch.tensor((images - network.pixel_mean) / network.pixel_std).permute(0, 3, 1, 2)

    step = jax.jit(
        lambda state, batch: apply_gradients(state, batch, 0.02, network, trainer.objective)[:2]
    )
    for weight in (0.6, 0.9, 0.75):
        clean, strong, weak = (create_random_images(random, count) for count in (16, 8, 8))
        labels, partners = random.integers(10, size=16), random.permutation(16)
        mixing = Mixing(weight, partners)
        batch = s3_jax.Batch(
            images=mixing.apply(clean),
            targets=np.eye(10, dtype=np.float32)[labels],
            labels=labels,
            clean=np.ones(16, bool),
            sample_indices=np.arange(16),
            mixing=mixing,
            strong=strong,
            weak=weak,
        )
        state, loss = step(state, batch)

        clean, strong, weak = map(standardize, (clean, strong, weak))
        expected = sum(
            model.compute_losses(clean, torch.tensor(labels), weight, partners, strong, weak)
        )
        optimizer.zero_grad()
        expected.backward()
        optimizer.step()
        assert float(loss) == pytest.approx(expected.item(), abs=1e-5)

    reference_values = model.state_dict() | {
        f"{n}.running_var": m.biased_var for n, m in norms.items()
    }
    for name, actual in convert_to_torch(state.variables).items():
        # Against how far each one moved, which is a far stricter measure than its size.
        moved = (reference_values[name] - start[name]).abs().max()
        assert (actual - reference_values[name]).abs().max() <= 1e-3 * moved + 1e-6, name


def test_initial_variables_match_pytorch_in_shape_and_range(single_device_mesh):
    actual = convert_to_torch(
        create_cifar_trainer(single_device_mesh, width=64).create_initial_state().variables
    )
    torch.manual_seed(0)
    reference_values = torch_s3.S3(width=64, class_count=10).state_dict()
    reference_values = {
        name: value for name, value in reference_values.items() if "num_batches" not in name
    }
    assert {n: v.shape for n, v in actual.items()} == {
        n: v.shape for n, v in reference_values.items()
    }
    for name, value in reference_values.items():
        sampling_error = 10 / value.numel()
        assert actual[name].abs().max().item() == pytest.approx(
            value.abs().max().item(), rel=sampling_error + 1e-3
        )


def test_batch_has_the_drawn_samples_in_the_expected_views(single_device_mesh):
    config = create_tiny_config({"augment.pad": 0, "augment.policy": "imagenet", "mixup.alpha": 0})
    trainer = create_trainer(config, single_device_mesh)
    state = trainer.replicate(trainer.create_initial_state())
    inputs = jax.tree.map(lambda steps: np.asarray(steps[0]), trainer.create_schedule(state, 0))
    batch = jax.jit(create_batch, static_argnums=(3, 4, 5))(
        state,
        inputs,
        ResidentImages(trainer.dataset.train.images),
        trainer.selector,
        trainer.objective,
        single_device_mesh,
    )
    images, labels = trainer.dataset.train.images, trainer.dataset.train.labels
    clean_indices, shuffled_indices = np.split(inputs.sample_indices, 2)
    np.testing.assert_array_equal(batch.weak, images[shuffled_indices])
    np.testing.assert_array_equal(batch.labels, labels[clean_indices].repeat(2))
    first, second = np.asarray(batch.images[::2]), np.asarray(batch.images[1::2])
    for views, indices in [
        (first, clean_indices),
        (second, clean_indices),
        (batch.strong, shuffled_indices),
    ]:
        untouched = np.all(views == images[indices], axis=(1, 2, 3))
        assert 0 < untouched.mean() < 1
    assert np.any(first != second)


@pytest.mark.parametrize("mesh_name", ["single_device_mesh", "four_devices"])
def test_images_and_labels_have_the_same_mixup_partners(request, mesh_name):
    mesh = request.getfixturevalue(mesh_name)
    trainer = create_trainer(
        create_tiny_config({"augment.policy": "cifar10", "augment.jitter": 0.1}), mesh
    )
    schedule = trainer.create_schedule(trainer.replicate(trainer.create_initial_state()), 0)
    inputs = jax.tree.map(lambda steps: np.asarray(steps[0]), schedule)
    mixed, unmixed = (
        jax.jit(create_views, static_argnums=(3, 4))(
            jax.random.key(0),
            each,
            ResidentImages(trainer.dataset.train.images),
            trainer.objective,
            mesh,
        )
        for each in (inputs, inputs._replace(mixing=NoMixing()))
    )
    views, (weight, partners) = np.asarray(unmixed.images), jax.device_get(mixed.mixing)
    assert sorted(partners) == list(range(32)) != list(partners)
    expected = weight * views + (1 - weight) * views[partners]
    np.testing.assert_allclose(mixed.images, expected, atol=1e-3)


def test_heads_that_no_loss_uses_are_not_updated(single_device_mesh):
    trainer = create_trainer(create_tiny_config({"consistency.weight": 0}), single_device_mesh)
    state, _ = run_first_step(trainer, trainer.replicate(trainer.create_initial_state()))
    unchanged = jax.tree.map(np.array_equal, state.params, trainer.create_initial_state().params)
    assert {name for name, part in unchanged.items() if any(jax.tree.leaves(part))} == {
        "projector",
        "predictor",
    }


def test_learning_rate_follows_pytorchs_cosine(single_device_mesh):
    trainer = create_trainer(
        create_tiny_config({"epochs": 7, "optimizer.learning_rate": 0.02}), single_device_mesh
    )
    state = trainer.replicate(trainer.create_initial_state())
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.02)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 7, eta_min=0.02 / 50)
    for epoch in range(7):
        rates = trainer.create_schedule(state, epoch).learning_rate
        np.testing.assert_allclose(rates, scheduler.get_last_lr()[0], rtol=1e-5)
        optimizer.step()
        scheduler.step()


def test_empty_clean_set_leaves_only_the_consistency_loss(single_device_mesh):
    trainer = create_trainer(create_tiny_config(), single_device_mesh)
    state = trainer.replicate(trainer.create_initial_state().replace(clean=np.zeros(100, bool)))
    state, loss = run_first_step(trainer, state)
    losses = state.losses.compute()
    assert losses["cross_entropy_loss"] == 0
    assert loss == losses["consistency_loss"] != 0
    assert all(jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state.params))


def test_adamw_matches_pytorch():
    settings = {"optimizer.kind": "adamw", "optimizer.weight_decay": 0.1}
    optimizer, random = create_optimizer(create_tiny_config(settings)), np.random.default_rng(0)
    weights = random.normal(size=5).astype(np.float32)
    reference = torch.tensor(weights, requires_grad=True)
    torch_optimizer, state = (
        torch.optim.AdamW([reference], lr=0.01, weight_decay=0.1),
        optimizer.init(weights),
    )
    for gradient in random.normal(size=(4, 5)).astype(np.float32):
        direction, state = optimizer.update(gradient, state, weights)
        weights, reference.grad = weights - 0.01 * direction, torch.tensor(gradient)
        torch_optimizer.step()
    np.testing.assert_allclose(weights, reference.detach(), atol=1e-6)
