import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import s3_jax
from s3_jax.method.selection import (
    compute_clean_mask,
    compute_ramped_threshold,
    count_votes,
    select_clean,
)
from tests.support.oracles import equations
from tests.support.samples import create_clusters


@given(seed=st.integers(0, 10**6), threshold=st.sampled_from([0, 0.05, 0.3, 0.5, 0.55, 0.8, 1]))
def test_votes_and_mask_match_exact_fractions(seed, threshold):
    random = np.random.default_rng(seed)
    labels = random.choice(5, size=60, p=[0.5, 0.25, 0.2, 0.05, 0])
    neighbours = np.column_stack([np.arange(60), random.integers(60, size=(60, 7))])
    votes = count_votes(jnp.asarray(neighbours), jnp.asarray(labels), 5)

    expected = np.array(equations.compute_balanced_votes(neighbours, labels, 5), float)
    expected /= expected.sum(axis=1, keepdims=True)
    found = np.asarray(votes.counts) / np.asarray(votes.class_sizes)
    np.testing.assert_allclose(found / found.sum(axis=1, keepdims=True), expected, rtol=1e-5)
    np.testing.assert_array_equal(
        compute_clean_mask(votes, labels, threshold),
        equations.compute_clean_mask(neighbours, labels, 5, threshold),
    )


def test_blocks_of_votes_give_the_same_mask(monkeypatch):
    monkeypatch.setattr("s3_jax.method.selection.BLOCK_ELEMENTS", 100)
    random = np.random.default_rng(0)
    labels, neighbours = random.integers(5, size=60), random.integers(60, size=(60, 7))
    np.testing.assert_array_equal(
        select_clean(jnp.asarray(neighbours), jnp.asarray(labels), 5, 0.75),
        equations.compute_clean_mask(neighbours, labels, 5, 0.75),
    )


def test_half_a_million_samples_in_a_thousand_classes_vote_within_a_gigabyte():
    shapes = (jax.ShapeDtypeStruct(shape, np.int32) for shape in [(500_000, 200), (500_000,)])
    program = jax.jit(select_clean, static_argnums=2).lower(*shapes, 1000, 1.0).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**30


def test_tie_passes_although_its_quotients_round_apart():
    # 3 of 21 against 7 of 49.
    labels = np.repeat([0, 1], [21, 49])
    neighbours = np.tile(np.r_[0:3, 21:28], (70, 1))
    assert np.all(compute_clean_mask(count_votes(neighbours, jnp.asarray(labels), 2), labels, 1.0))


def test_threshold_rises_linearly_and_stays():
    epochs = jnp.array([0, 5, 19, 20, 299])
    np.testing.assert_allclose(
        compute_ramped_threshold(0.8, epochs, 20), [0, 0.2, 0.76, 0.8, 0.8], 1e-6
    )
    np.testing.assert_array_equal(compute_ramped_threshold(1.0, epochs, 0), np.ones(5))


@pytest.mark.parametrize("threshold", [1.0, 0.5])
def test_select_applies_the_rule_to_any_features_and_labels(threshold):
    features, labels, _ = create_clusters(0, 203, 4)
    expected = equations.compute_clean_mask(
        equations.find_neighbours(features, 15), labels, 4, threshold
    )
    names = np.array(["dog", "cat", "emu", "ant"])
    for vectors, as_given in [
        (features, labels),
        (features.tolist(), names[labels].tolist()),
        (features.astype(float) * 1e200, labels * 7 - 3),
    ]:
        mask = s3_jax.select(vectors, as_given, k=15, threshold=threshold)
        assert mask.dtype == bool
        np.testing.assert_array_equal(mask, expected)
    assert 0.5 < expected.mean() < 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1.0, 2.0], [0, 1]), r"shape \[N, D\]"),
        (([["a"], ["b"]], [0, 1]), "must be numbers"),
        (([[1.0], [np.nan]], [0, 1]), "index 1 are not finite"),
        (([[1.0], [2.0]], [0, 1, 1]), "2 samples need 2 labels"),
        (([[1.0], [2.0]], [0, 0]), "at least 2 classes"),
        (([[1.0], [2.0]], [0, 0.5]), "index 1 has 0.5"),
        (([[1.0], [2.0]], [0, 1], 0), "k must be a whole number from 1"),
        (([[1.0], [2.0]], [0, 1], 1, 1.5), "threshold must be a number from 0 to 1"),
    ],
)
def test_select_rejects_invalid_input(arguments, cause):
    with pytest.raises(s3_jax.UserError, match=cause):
        s3_jax.select(*arguments)
