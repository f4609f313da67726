import jax
import numpy as np
import optax
import pytest

from s3_jax.training.muon import scale_by_muon

# Wide, tall, repeated, square, and one above the rank to which a GPU pads.
SHAPES = [(3, 3, 1, 16), (3, 3, 4, 8), (3, 3, 4, 8), (1, 1, 8, 8), (1, 1, 6, 12), (1, 1, 150, 130)]


@pytest.mark.parametrize("branch", ["default", "cuda"])
def test_updates_and_state_are_optaxs(monkeypatch, branch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, **named: named[branch](*a))
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=(0, 1, 2), output_axis=3)
    reference = optax.chain(
        optax.contrib.scale_by_muon(
            ns_steps=3, beta=0.7, weight_dimension_numbers=[axes] * len(SHAPES)
        ),
        optax.scale_by_trust_ratio(),
    )
    random = np.random.default_rng(0)
    kernels, *gradients = (
        [random.normal(0, std, shape).astype(np.float32) for shape in SHAPES]
        for std in (0.1, 1e-3, 1e-3, 1e-2)
    )
    gradients[0][1][:] = kernels[3][:] = 0

    def run_updates(optimizer):
        state, update, steps = optimizer.init(kernels), jax.jit(optimizer.update), []
        for gradient in gradients:
            step, state = update(gradient, state, kernels)
            steps.append(step)
        return steps, state

    jax.tree.map(
        lambda actual, expected: np.testing.assert_allclose(actual, expected, atol=2e-5),
        run_updates(scale_by_muon(0.7)),
        run_updates(reference),
    )


@pytest.mark.parametrize(("platform", "group_count"), [("cuda", 2), ("tpu", 5)])
def test_update_has_no_loop_and_nine_products_for_each_group(platform, group_count):
    kernels, optimizer = [np.ones(shape, np.float32) for shape in SHAPES], scale_by_muon(0.7)
    traced = jax.jit(optimizer.update).trace(kernels, optimizer.init(kernels), kernels)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "while" not in text
    assert text.count("dot_general") == 9 * group_count
