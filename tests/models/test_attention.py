import jax
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from s3_jax.models import attention


@pytest.mark.parametrize("token_count", [4, 5])
@pytest.mark.parametrize("function", [attention.compute_attention, attention._attend_fused])
def test_attention_is_pytorchs(monkeypatch, function, token_count):
    library_attention = jax.nn.dot_product_attention

    def attend_like_cudnn(*arrays, implementation, **options):
        assert all(each.shape[1] % 2 == 0 for each in arrays)
        return library_attention(*arrays, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", attend_like_cudnn)
    inputs = np.random.default_rng(0).normal(size=(3, 2, token_count, 3, 8)).astype(np.float32)
    expected = F.scaled_dot_product_attention(*torch.tensor(inputs).transpose(2, 3))
    with jax.numpy_rank_promotion("allow"):
        np.testing.assert_allclose(function(*inputs), expected.transpose(1, 2), atol=1e-5)
