import jax.numpy as jnp
import numpy as np
import pytest

from s3_jax.method.relabelling import (
    compute_mean_prediction,
    compute_working_labels,
    record_predictions,
)
from tests.support.oracles import equations


@pytest.mark.parametrize("length", [1, 3, 10])
def test_labels_follow_the_mean_of_the_last_predictions(length):
    random = np.random.default_rng(length)
    given = random.integers(3, size=200, dtype=np.int32)
    history, seen = jnp.zeros((length, 200, 3)), []
    for epoch in range(12):
        seen.append(random.dirichlet([0.2, 0.1, 0.4], size=200).astype(np.float32))
        history = record_predictions(history, seen[-1], jnp.int32(epoch))
        labels = compute_working_labels(
            compute_mean_prediction(history, jnp.int32(epoch)), given, 0.6
        )
        np.testing.assert_array_equal(
            labels, equations.compute_working_labels(seen, length, given, 0.6)
        )
        assert 0 < np.mean(labels != given) < 1


def test_confidence_must_exceed_the_threshold():
    mean, given = jnp.array([[0.75, 0.25], [1.0000002, 0.0]]), jnp.array([1, 1])
    assert compute_working_labels(mean, given, 0.75).tolist() == [1, 0]
    assert compute_working_labels(mean, given, 1.0).tolist() == [1, 1]
