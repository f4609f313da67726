import jax
import numpy as np
import pytest
import torch

from s3_jax.models.cpu_convolution import convolve


@pytest.mark.parametrize(
    ("shape", "size", "outputs", "stride"),
    [
        ((5, 32, 32, 64), 3, 64, 1),
        ((3, 7, 10, 64), 3, 80, 1),
        ((4, 2, 2, 64), 3, 64, 1),
        ((19, 31, 32, 64), 3, 72, 2),
        ((4, 9, 8, 64), 1, 64, 2),
        ((3, 70, 65, 3), 7, 16, 2),
        ((5, 32, 32, 8), 3, 8, 1),
        ((3, 9, 6, 4), 5, 70, 1),
    ],
)
def test_result_and_both_gradients_are_pytorchs(shape, size, outputs, stride):
    random = np.random.default_rng(0)
    x = random.standard_normal(shape, np.float32)
    kernel = random.standard_normal((size, size, shape[-1], outputs), np.float32)
    inputs = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in (x, kernel)]
    expected = torch.conv2d(
        inputs[0].permute(0, 3, 1, 2), inputs[1].permute(3, 2, 0, 1), None, stride, size // 2
    ).permute(0, 2, 3, 1)
    gradient = random.standard_normal(expected.shape, np.float32)
    expected.backward(torch.tensor(gradient))

    @jax.jit
    def compute_output_and_gradients(x, kernel):
        result, pull_back = jax.vjp(lambda *arrays: convolve(*arrays, stride), x, kernel)
        return result, *pull_back(gradient)

    references = (expected.detach(), *(each.grad for each in inputs))
    for actual, reference_values in zip(
        compute_output_and_gradients(x, kernel), references, strict=True
    ):
        np.testing.assert_allclose(
            actual, reference_values, atol=1e-4 * reference_values.std().item()
        )
