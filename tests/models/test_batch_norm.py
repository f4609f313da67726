import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from s3_jax.models.batch_norm import BatchNorm, Interleaving


def create_variables(random, channel_count):
    scale, bias, mean, variance = random.normal(size=(4, channel_count)).astype(np.float32)
    return {
        "params": {"scale": scale, "bias": bias},
        "batch_stats": {"mean": mean, "var": np.abs(variance)},
    }


@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**31),
    batch_indices=st.sampled_from([(0,), (0, 1), (0, 0, 1)]),
    pixel_shape=st.sampled_from([(), (3, 2)]),
    relu=st.booleans(),
)
def test_each_batch_has_pytorchs_output_and_gradients(seed, batch_indices, pixel_shape, relu):
    random = np.random.default_rng(seed)
    sample_batches = np.tile(batch_indices, 6)
    x, cotangent = random.normal(size=(2, len(sample_batches), *pixel_shape, 4)).astype(np.float32)
    x[sample_batches == 1] = 3 * x[sample_batches == 1] + 2
    variables = create_variables(random, 4)
    layout = Interleaving(batch_indices, update_ages=(0,))

    def normalize(x, params):
        module = BatchNorm(relu=relu)
        return module.apply({**variables, "params": params}, x, layout, mutable=True)[0]

    y, backward = jax.vjp(jax.jit(normalize), x, variables["params"])
    x_gradient, gradients = backward(cotangent)

    inputs = [
        torch.tensor(each, dtype=torch.float64, requires_grad=True)
        for each in (x, variables["params"]["scale"], variables["params"]["bias"])
    ]
    expected = torch.zeros(x.shape, dtype=torch.float64)
    for batch_index in set(batch_indices):
        mask = torch.tensor(sample_batches == batch_index)
        batch = F.batch_norm(inputs[0][mask].movedim(-1, 1), None, None, *inputs[1:], True)
        expected[mask] = (F.relu(batch) if relu else batch).movedim(1, -1)
    expected.backward(torch.tensor(cotangent))
    np.testing.assert_allclose(y, expected.detach(), atol=1e-4)
    for actual, reference in zip(
        (x_gradient, gradients["scale"], gradients["bias"]), inputs, strict=True
    ):
        np.testing.assert_allclose(actual, reference.grad, atol=2e-4)


def test_two_passes_update_the_running_averages_in_the_order_of_their_ages():
    random = np.random.default_rng(0)
    first, second, third = (random.normal(n, n, (8, 3)).astype(np.float32) for n in (1, 2, 3))
    variables = create_variables(random, 3)
    mean, variance = variables["batch_stats"].values()
    for batch in (first, second, third):
        mean, variance = 0.6 * mean + 0.4 * batch.mean(0), 0.6 * variance + 0.4 * batch.var(0)

    passes = [
        (np.stack([first, third], 1).reshape(16, 3), Interleaving((0, 1), (2, 0), decay_count=3)),
        (second, Interleaving(update_ages=(1,), decay_count=0)),
    ]
    for x, layout in passes:
        variables |= BatchNorm(momentum=0.6).apply(variables, x, layout, mutable="batch_stats")[1]
    assert variables["batch_stats"]["mean"] == pytest.approx(mean, rel=1e-5)
    assert variables["batch_stats"]["var"] == pytest.approx(variance, rel=1e-5)
