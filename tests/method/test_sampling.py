import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from s3_jax.method.sampling import sample_balanced, sample_shuffled, sample_weighted

compiled_sample_balanced = jax.jit(sample_balanced, static_argnums=(3, 4))


@given(seed=st.integers(0, 10**6), clean_fraction=st.sampled_from([0.02, 0.3, 1.0]))
def test_classes_and_their_clean_samples_are_drawn_equally_often(seed, clean_fraction):
    random = np.random.default_rng(seed)
    labels = random.choice(5, size=80, p=[0.7, 0.2, 0, 0.07, 0.03])
    clean = random.random(80) < clean_fraction
    clean[seed % 80] = True
    indices = np.asarray(compiled_sample_balanced(jax.random.key(seed), labels, clean, 5, 203))

    assert clean[indices].all()
    present = np.unique(labels[clean])
    assert np.ptp(np.bincount(labels[indices], minlength=5)[present]) <= 1
    draw_counts = np.bincount(indices, minlength=80)
    for label in present:
        assert np.ptp(draw_counts[clean & (labels == label)]) <= 1


def test_large_class_gives_other_samples_each_epoch():
    labels, clean = np.repeat([0, 1], [78, 2]), np.ones(80, bool)
    seen = np.concatenate(
        [
            compiled_sample_balanced(jax.random.key(epoch), labels, clean, 5, 20)
            for epoch in range(80)
        ]
    )
    assert len(np.unique(seen)) == 80


def test_empty_clean_set_gives_valid_indices():
    indices = np.asarray(
        compiled_sample_balanced(jax.random.key(0), np.arange(80) % 5, np.zeros(80, bool), 5, 203)
    )
    assert np.isin(indices, range(80)).all()


def test_shuffle_repeats_no_sample_before_all_are_drawn():
    indices = np.asarray(sample_shuffled(jax.random.key(0), 50, 70))
    assert sorted(indices[:50]) == list(range(50)) != indices[:50].tolist()
    assert np.bincount(indices).max() == 2


@given(seed=st.integers(0, 10**6))
def test_draw_counts_are_proportional_to_the_weights(seed):
    random = np.random.default_rng(seed)
    weights = random.exponential(size=80) * (random.random(80) < 0.7)
    indices = np.asarray(sample_weighted(jax.random.key(seed), weights, 203))
    assert np.all(np.abs(np.bincount(indices, minlength=80) - 203 * weights / weights.sum()) < 1)
    assert np.any(np.diff(indices) < 0)
