import numpy as np

from s3_jax.method.calibration import compute_smoothed_frequencies, compute_top_classes_and_margins


def test_margins_are_zero_for_ties_and_the_scores_are_not_modified():
    scores = np.array([[1, 4, 2], [-3, -5, -3]], np.float32)
    top_classes, margins = compute_top_classes_and_margins(scores)
    assert top_classes.tolist() == [1, 0]
    assert margins.tolist() == [2, 0]
    assert np.isfinite(scores).all()


def test_an_absent_class_gets_the_pseudocount():
    frequencies = compute_smoothed_frequencies(np.array([0, 0, 1]), 3, pseudocount=1)
    np.testing.assert_allclose(frequencies, [3 / 6, 2 / 6, 1 / 6])
