import jax
import numpy as np
import pytest

from s3_jax.models.block_network import _drop_patches


@pytest.mark.parametrize("prefix_count", [0, 1, 5])
def test_dropping_patches_keeps_the_class_token_and_the_registers_in_order(prefix_count):
    tokens = np.broadcast_to(np.arange(21)[None, :, None], (64, 21, 1))
    drop_patches = jax.jit(_drop_patches, static_argnums=(2, 3))
    kept = np.asarray(drop_patches(jax.random.key(0), tokens, prefix_count, 0.25))[..., 0]
    assert kept.shape[1] == {0: 5, 1: 6, 5: 9}[prefix_count]
    assert np.all(kept[:, :prefix_count] == np.arange(prefix_count))
    assert set(kept[:, prefix_count:].ravel()) == set(range(prefix_count, 21))
