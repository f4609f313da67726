"""Numerical routines that the audit's steps share."""

import os
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.sparse import csc_array
from threadpoolctl import ThreadpoolController

_CHUNK_ELEMENT_COUNT = 2**21


def split_into_chunks(row_count: int, column_count: int) -> list[slice]:
    """Row slices of at most `_CHUNK_ELEMENT_COUNT` elements, which bound temporary arrays."""
    chunk_size = max(_CHUNK_ELEMENT_COUNT // column_count, 1)
    return [slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)]


def encode_one_hot(labels: np.ndarray, class_count: int) -> np.ndarray:
    """[N] -> float32 [N, `class_count`]."""
    encoded = np.zeros((len(labels), class_count), np.float32)
    encoded[np.arange(len(labels)), labels] = 1
    return encoded


def sum_by_label(vectors: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """[`class_count`, D]: the sum of the `vectors` [N, D] that have each of `labels` [N]."""
    ones, column_starts = np.ones(len(labels), vectors.dtype), np.arange(len(labels) + 1)
    return csc_array((ones, labels, column_starts), shape=(class_count, len(labels))) @ vectors


def minimize_with_lbfgs(
    compute_loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    initial_values: np.ndarray,
    options: dict[str, float],
    bounds: list[tuple[float, float]] | None = None,
) -> OptimizeResult:
    """`options` and `bounds` are those of SciPy's L-BFGS-B."""
    # The idle threads of SciPy's BLAS spin, which halves the speed of NumPy's.
    with _find_scipy_thread_pools().limit(limits=1):
        return minimize(
            compute_loss_and_gradient,
            initial_values,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=options,
        )


@cache
def _find_scipy_thread_pools() -> ThreadpoolController:
    pools = ThreadpoolController()
    paths = [pool["filepath"] for pool in pools.info()]
    return pools.select(filepath=[path for path in paths if "scipy" in os.path.dirname(path)])
