"""The choice of the middle layers' weight, and the refinement of the first targets."""

import numpy as np
import pytest

from s3_jax.auditing.layer_mixing import fit_layer_mix
from s3_jax.auditing.pipeline import audit_labels
from s3_jax.auditing.refinement import refine_posterior

SAMPLE_COUNT, CLASS_COUNT = 400, 5
SAMPLES = np.arange(SAMPLE_COUNT)


def create_features(random, labels, feature_count, separation):
    centres = random.normal(size=(labels.max() + 1, feature_count)) * separation
    return (centres[labels] + random.normal(size=(len(labels), feature_count))).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_informative_layers_get_the_variance(seed):
    random, labels = np.random.default_rng(seed), SAMPLES % CLASS_COUNT
    for output_separation, summary_separation, expected in ((0.6, 0, 0), (0, 0.6, 0.9)):
        outputs = create_features(random, labels, 16, output_separation)
        summaries = 50 * create_features(random, labels, 48, summary_separation)
        mix = fit_layer_mix(outputs, summaries, labels, SAMPLES)
        assert mix.variance_fraction == expected
        variances = mix.mix_features(outputs, summaries).var(axis=0)
        assert variances[16:].sum() / variances.sum() == pytest.approx(expected, abs=1e-3)


def test_layers_that_only_identify_a_group_get_no_weight():
    random, group_ids = np.random.default_rng(0), SAMPLES // 10
    labels = group_ids % CLASS_COUNT
    outputs = create_features(random, labels, 40, 0.3)
    summaries = create_features(random, group_ids, 80, 5)
    assert fit_layer_mix(outputs, summaries, labels, SAMPLES).variance_fraction >= 0.75
    assert fit_layer_mix(outputs, summaries, labels, group_ids).variance_fraction == 0


def test_constant_summaries_give_finite_features():
    labels = SAMPLES % CLASS_COUNT
    outputs = create_features(np.random.default_rng(0), labels, 16, 1)
    summaries = np.ones((SAMPLE_COUNT, 48), np.float16)
    features = fit_layer_mix(outputs, summaries, labels, SAMPLES).mix_features(outputs, summaries)
    np.testing.assert_array_equal(features, np.pad(outputs, ((0, 0), (0, 16))))


def audit_and_refine(seed, noise_rate, reviewed_count=0):
    random, true_labels = np.random.default_rng(seed), SAMPLES % CLASS_COUNT
    features = create_features(random, true_labels, 64, 0.4)
    is_reviewed = reviewed_count > SAMPLES
    is_wrong = random.random(SAMPLE_COUNT) < noise_rate
    shifts = is_wrong * random.integers(1, CLASS_COUNT, SAMPLE_COUNT)
    labels = (true_labels + shifts) % CLASS_COUNT
    result = audit_labels(features, labels, CLASS_COUNT, is_reviewed=is_reviewed)
    refined = refine_posterior(result, SAMPLES, is_reviewed)
    return result.posterior.class_probabilities, refined, labels, true_labels


def test_refinement_corrects_more_labels_under_heavy_noise():
    gains = []
    for seed in range(4):
        posterior, refined, _, true_labels = audit_and_refine(seed, 0.55)
        np.testing.assert_allclose(refined.sum(axis=1), posterior.sum(axis=1), atol=1e-4)
        before, after = (np.mean(each.argmax(1) == true_labels) for each in (posterior, refined))
        gains.append(after - before)
    assert np.mean(gains) > 0.01


def test_refinement_keeps_clean_and_reviewed_labels():
    _, refined, labels, _ = audit_and_refine(0, 0)
    np.testing.assert_array_equal(refined.argmax(axis=1), labels)
    _, refined, labels, _ = audit_and_refine(0, 0.5, reviewed_count=40)
    np.testing.assert_allclose(refined[:40], np.eye(CLASS_COUNT)[labels[:40]], atol=1e-5)
