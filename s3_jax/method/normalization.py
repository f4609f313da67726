"""L2 normalization, for the cosine similarities of Eq. 1 and 7."""

from typing import Any

import numpy as np

_MIN_SQUARED_NORM = 1e-24


def normalize_l2(vectors: Any) -> Any:
    """A NumPy or JAX array [N, D], with each row scaled to norm 1. A zero row stays zero."""
    if isinstance(vectors, np.ndarray):  # einsum needs no temporary array of the input's size
        squared_norms = np.einsum("nd,nd->n", vectors, vectors)[:, None]
        return vectors / np.sqrt(np.maximum(squared_norms, _MIN_SQUARED_NORM))
    import jax  # slow to import, and an audit of features does without it

    vectors = vectors.astype(np.float32)
    squared_norms = (vectors * vectors).sum(axis=-1, keepdims=True)
    return vectors * jax.lax.rsqrt(jax.numpy.maximum(squared_norms, _MIN_SQUARED_NORM))
