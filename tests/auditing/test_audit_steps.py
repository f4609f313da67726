import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from s3_jax.auditing import basis, classifier, ridge
from s3_jax.auditing.basis import centre_features, fit_projection
from s3_jax.auditing.duplicates import find_duplicates
from s3_jax.auditing.verdicts import select_flagging_threshold
from s3_jax.method.groups import merge_groups
from s3_jax.method.noise_matrix import estimate_noise_matrix
from s3_jax.neighbours.approximate import MAX_EXACT_SAMPLE_COUNT, search_approximately
from tests.support.oracles import equations
from tests.support.samples import create_clusters


def test_coordinates_are_uncorrelated_and_the_same_for_new_features():
    features = create_clusters(0, 3000, 5, feature_count=600)[0] + 5
    projection = fit_projection(*centre_features(features))
    covariance = np.cov(projection.coordinates.T, bias=True)
    np.testing.assert_allclose(covariance, np.diag(projection.variances), atol=1e-5)
    np.testing.assert_allclose(
        projection.basis.project_features(features[:9]), projection.coordinates[:9], atol=1e-4
    )


@pytest.mark.parametrize("first_group_size", [1, 7, 60])
def test_ridge_scores_equal_a_refit_without_the_group(monkeypatch, first_group_size):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([3.0]))
    monkeypatch.setattr(basis, "_MAX_COMPONENT_COUNT", 30)
    features, labels, _ = create_clusters(1, 120, 3)
    projection = fit_projection(*centre_features(features))
    group_ids = np.concatenate(
        [np.zeros(first_group_size, int), 1 + np.arange(120 - first_group_size) * 2 // 3]
    )
    frequencies = np.bincount(labels) / 120
    scores = ridge.fit_ridge(
        *projection[1:], labels, frequencies.astype("f4"), group_ids, distinct_count=120
    ).scores

    targets = np.eye(3)[labels] - frequencies
    for group_id in np.unique(group_ids):
        is_left_out = group_ids == group_id
        refit = Ridge(3.0, fit_intercept=False).fit(
            projection.coordinates[~is_left_out], targets[~is_left_out]
        )
        expected = refit.predict(projection.coordinates[is_left_out])
        np.testing.assert_allclose(scores[is_left_out], expected, atol=1e-3)


def test_the_classifier_converges_to_scikit_learns(monkeypatch):
    monkeypatch.setattr(classifier, "_MAX_EVALUATION_COUNT", 200)
    features, _, _ = create_clusters(2, 300, 3)
    labels = np.argsort(np.argsort(features[:, 0] + features[:, 1] ** 2)) // 100
    projection = fit_projection(*centre_features(features))
    actual = classifier.fit_classifier(
        projection, np.eye(3, dtype="f4")[labels], np.bincount(labels)
    )
    reference = LogisticRegression(alpha=classifier._L2_PENALTY, tol=1e-7, max_iter=1000)
    expected = reference.fit(projection.coordinates.astype(float), labels).predict_proba(
        projection.coordinates
    )
    np.testing.assert_allclose(actual.compute_probabilities(features), expected, atol=5e-3)


@pytest.mark.parametrize(
    ("sample_count", "min_recall"), [(500, 0.999), (MAX_EXACT_SAMPLE_COUNT + 905, 0.85)]
)
def test_neighbours_are_exact_on_small_sets_and_close_on_large(sample_count, min_recall):
    features = create_clusters(3, sample_count, 20, feature_count=16)[0]
    features[-50:] = features[:50] + 0.05 * features[100:150]
    directions, centre = centre_features(features)
    neighbourhoods = search_approximately(
        directions, fit_projection(directions, centre).coordinates
    )

    exact = equations.find_neighbours(directions, 21)[:, 1:]
    assert (
        np.mean(np.any(neighbourhoods.indices[:, :, None] == exact[:, None], axis=1)) > min_recall
    )
    cosines = np.einsum("nd,nkd->nk", directions, directions[neighbourhoods.indices])
    np.testing.assert_allclose(neighbourhoods.distances, 1 - cosines, atol=1e-5)
    duplicate_ids = find_duplicates(directions, neighbourhoods)
    assert np.mean(duplicate_ids[:50] == duplicate_ids[-50:]) > 0.95
    assert len(set(duplicate_ids[50:-50])) > 0.99 * (sample_count - 100)


def test_more_duplicates_than_neighbours_form_one_set():
    features = create_clusters(4, 500, 5, feature_count=16)[0]
    features[:100] = features[0]
    directions, centre = centre_features(features)
    neighbourhoods = search_approximately(
        directions, fit_projection(directions, centre).coordinates
    )
    assert len(set(find_duplicates(directions, neighbourhoods)[:100])) == 1


def test_groups_are_merged_through_a_shared_sample():
    group_ids = merge_groups(np.array([0, 0, 1, 2, 3]), np.array([0, 1, 1, 2, 2]))
    assert group_ids.tolist() == [0, 0, 0, 1, 1]


def test_the_noise_matrix_counts_only_the_most_confident_samples():
    predicted, margins = np.repeat([0, 1], 4000), np.tile(np.arange(4000), 2)
    labels = np.where(margins < 1000, 1 - predicted, predicted)  # prediction errors
    labels[1000:4000:5] = 1
    noise = estimate_noise_matrix(labels, predicted, margins, np.array([0.5, 0.5]))
    likelihoods = noise.compute_likelihoods(np.array([0, 1]), np.array([0, 0]))
    np.testing.assert_allclose(likelihoods.T, [[0.8, 0.2], [0, 1]], atol=0.005)


def test_the_threshold_gives_the_best_expected_f1():
    probabilities = np.random.default_rng(0).beta(0.3, 0.5, size=500)

    def compute_expected_f1(threshold):
        flagged = probabilities > threshold
        return 2 * probabilities[flagged].sum() / (flagged.sum() + probabilities.sum())

    best = max(map(compute_expected_f1, probabilities))
    assert compute_expected_f1(select_flagging_threshold(probabilities)) == pytest.approx(best)
