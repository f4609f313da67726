import tracemalloc
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from s3_jax.neighbours.device import search_on_device
from s3_jax.neighbours.host import search_on_host
from s3_jax.runtime.threads import create_thread_pool
from tests.support.oracles import equations

search_jitted = jax.jit(search_on_device, static_argnums=(1, 2, 3))


@pytest.mark.parametrize("mesh_fixture", ["single_device_mesh", "four_devices"])
@pytest.mark.parametrize(
    ("sample_count", "k", "block_elements"),
    [(1, 5, 100), (3, 2, 100), (101, 7, 1), (257, 40, 5000), (64, 99, 10**6), (1003, 5, 10**5)],
)
def test_device_search_is_exact_for_any_sample_count_and_block_size(
    request, mesh_fixture, sample_count, k, block_elements
):
    features = np.random.default_rng(sample_count).normal(size=(sample_count, 6)).astype(np.float32)
    indices = search_jitted(features, k, request.getfixturevalue(mesh_fixture), block_elements)
    np.testing.assert_array_equal(indices, equations.find_neighbours(features, k))


def test_duplicates_and_zero_vectors_are_their_own_first_neighbour(four_devices):
    features = np.concatenate([np.ones((6, 3)), np.zeros((3, 3))]).astype(np.float32)
    indices = np.asarray(search_jitted(features, 2, four_devices, 100))
    np.testing.assert_array_equal(indices[:, 0], np.arange(9))
    assert np.all(indices[:6, 1] < 6)


def test_device_search_memory_is_linear_in_sample_count(single_device_mesh):
    def get_temporary_bytes(sample_count):
        features = jax.ShapeDtypeStruct((sample_count, 128), np.float32)
        program = jax.jit(partial(search_on_device, k=200, mesh=single_device_mesh)).lower(features)
        return program.compile().memory_analysis().temp_size_in_bytes

    assert get_temporary_bytes(500_000) < min(10 * get_temporary_bytes(50_000), 2 * 2**30)


@given(st.integers(1, 150), st.integers(1, 60), st.integers(5, 200), st.integers(0, 99))
def test_host_search_is_exact_with_ties_and_zero_vectors(sample_count, k, block_size, seed):
    features = np.random.default_rng(seed).integers(-2, 3, (sample_count, 3)).astype(np.float32)
    normalized = features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-9)
    cosines = normalized @ normalized.T
    np.fill_diagonal(cosines, 2)

    indices, similarities = search_on_host(features, k, block_size)
    np.testing.assert_allclose(similarities, -np.sort(-cosines)[:, :k], atol=1e-6)
    np.testing.assert_allclose(similarities, np.take_along_axis(cosines, indices, 1), atol=1e-6)
    assert np.all(np.diff(np.sort(indices)) > 0)


def test_host_search_is_independent_of_core_count(monkeypatch):
    features = np.random.default_rng(0).integers(3, size=(900, 4)).astype(np.float32)
    results = []
    for core_count in (1, 7):
        monkeypatch.setattr(
            "s3_jax.runtime.threads.count_usable_cores", lambda core_count=core_count: core_count
        )
        results.append(search_on_host(features, 30, 64)[0])
    np.testing.assert_array_equal(*results)


def test_host_search_memory_is_subquadratic(monkeypatch):
    monkeypatch.setattr("s3_jax.runtime.threads.count_usable_cores", lambda: 2)
    features = np.random.default_rng(0).standard_normal((20_000, 8), np.float32)
    tracemalloc.start()
    search_on_host(features, 10)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 0.05 * 4 * len(features) ** 2


def test_overlapping_thread_pools_restore_blas_thread_count():
    with threadpool_limits(2, "blas"):
        initial_info = threadpool_info()
        first, second = create_thread_pool(), create_thread_pool()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threadpool_info() != initial_info
        second.__exit__(None, None, None)
        assert threadpool_info() == initial_info
