import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix, f1_score

import s3_jax
from s3_jax import UserError
from tests.support.samples import create_clusters
from tests.support.synthetic_features import create_overlapping_classes


@pytest.fixture(scope="module")
def digits():
    features, true_labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(true_labels))
    return features[order], true_labels[order]


def add_label_noise(true_labels, noise_type, rate):
    rng = np.random.default_rng(1)
    noisy_labels = (
        rng.integers(10, size=len(true_labels))
        if noise_type == "symmetric"
        else (true_labels + 1) % 10
    )
    return np.where(rng.random(len(true_labels)) < rate, noisy_labels, true_labels)


@pytest.mark.parametrize(
    ("noise_type", "rate", "min_f1"),
    [("symmetric", 0.1, 0.9), ("symmetric", 0.7, 0.95), ("pair_flip", 0.3, 0.88)],
)
def test_wrong_labels_are_flagged_under_each_noise_type(digits, noise_type, rate, min_f1):
    features, true_labels = (array[:1400] for array in digits)
    labels = add_label_noise(true_labels, noise_type, rate)
    result, is_wrong = s3_jax.audit(features, labels), labels != true_labels

    assert f1_score(is_wrong, result.flagged) > min_f1
    assert result.error_rate == pytest.approx(is_wrong.mean(), abs=0.04)
    bins = np.minimum(result.error_probability * 10, 9).astype(int)
    assert (
        np.abs(np.bincount(bins, result.error_probability - is_wrong)).sum() / len(is_wrong) < 0.05
    )
    true_matrix = confusion_matrix(true_labels, labels, normalize="true")
    assert np.abs(result.noise_matrix - true_matrix).mean() < 0.01
    assert np.mean(result.suggested == true_labels) > 0.9
    assert np.mean(result.predict(digits[0][1400:]) == digits[1][1400:]) > 0.88


def test_correct_labels_are_not_flagged(digits):
    result = s3_jax.audit(*digits)
    assert result.flagged.mean() < 0.005
    assert not result.caveats


def test_nothing_is_flagged_at_chance_agreement(digits, capsys):
    features, true_labels = (array[:1400] for array in digits)
    result = s3_jax.audit(features, add_label_noise(true_labels, "symmetric", 1))
    assert not result.flagged.any()
    assert result.error_rate_range == (0, 1)
    assert capsys.readouterr().err.count("no better than chance") == 1


def test_conflicting_duplicates_are_flagged_at_chance_agreement():
    features, labels = np.random.default_rng(0).normal(size=(512, 32)), np.arange(512) % 4
    features[1] = features[0]
    assert np.flatnonzero(s3_jax.audit(features, labels).flagged).tolist() in ([0], [1])


@pytest.mark.parametrize("feature_count", [2, 4, 8, 12])
@pytest.mark.parametrize("class_count", [2, 10, 40])
def test_weak_features_do_not_get_clean_labels_flagged(class_count, feature_count):
    features, labels = create_overlapping_classes(0, [800 // class_count] * class_count, 0.4)
    assert s3_jax.audit(features[:, :feature_count], labels).flagged.mean() < 0.01


@pytest.mark.parametrize("rate", [0.8, 0.9])
def test_extreme_noise_is_found_with_good_features(digits, rate):
    features, true_labels = digits
    labels = add_label_noise(true_labels, "symmetric", rate)
    result = s3_jax.audit(features, labels)
    assert f1_score(labels != true_labels, result.flagged) > 0.9
    assert np.mean(result.suggested == true_labels) > 2 * np.mean(labels == true_labels)


@pytest.mark.parametrize("class_sizes", [[300] * 2, [150] * 10, [40] * 40, [30, 900]], ids=len)
@pytest.mark.parametrize("seed", range(3))
def test_prediction_errors_are_not_flagged(seed, class_sizes):
    result = s3_jax.audit(*create_overlapping_classes(seed, class_sizes, spread=0.3))
    assert result.flagged.mean() < 0.03
    low, high = result.error_rate_range
    assert low <= result.error_rate <= high


def test_the_classifier_recalls_a_rare_class():
    features, labels = create_overlapping_classes(0, [530, 1400], spread=0.3)
    result = s3_jax.audit(features[500:1430], labels[500:1430])  # 30 and 900
    assert np.mean(result.predict(features[:500]) == 0) > 0.6
    assert np.mean(result.predict(features[1430:]) == 1) > 0.8


def test_an_uncertain_error_rate_is_given_as_a_range():
    result = s3_jax.audit(*create_overlapping_classes(0, [150] * 10, spread=0.3))
    low, high = result.error_rate_range
    assert low < 0.01 < 0.1 < high
    assert f"between {low:.1%} and {high:.1%}" in result.caveats[0]


def test_asymmetric_noise_is_found_between_tight_classes():
    features, true_labels = create_overlapping_classes(0, [140] * 10, spread=4)
    is_flipped = (np.random.default_rng(0).random(1400) < 0.3) & (true_labels % 2 == 0)
    assert f1_score(is_flipped, s3_jax.audit(features, true_labels + is_flipped).flagged) > 0.95


def test_noise_is_found_between_overlapping_classes():
    features, true_labels = create_overlapping_classes(0, [300] * 10, spread=0.4)
    labels = add_label_noise(true_labels, "symmetric", 0.3)
    assert f1_score(labels != true_labels, s3_jax.audit(features, labels).flagged) > 0.7


@pytest.mark.parametrize("frame_count", [21, 60])
def test_a_burst_larger_than_a_neighbourhood_hides_no_wrong_label(frame_count):
    clips, labels, true_labels = create_clusters(0, 100, 4, feature_count=32, noise_rate=0.25)
    frames = clips.repeat(frame_count, axis=0)
    frames += 0.05 * np.random.default_rng(0).normal(size=frames.shape)
    result = s3_jax.audit(frames, labels.repeat(frame_count))
    assert f1_score((labels != true_labels).repeat(frame_count), result.flagged) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_an_image_under_two_labels_gets_one_suggestion(seed):
    features, true_labels = create_overlapping_classes(seed, [200] * 3, spread=0.3)
    labels = np.concatenate([true_labels, (true_labels[::6] + 1) % 3])
    result = s3_jax.audit(np.concatenate([features, features[::6]]), labels)
    in_set = ~result.out_of_set[600:]
    np.testing.assert_array_equal(result.suggested[:600:6][in_set], result.suggested[600:][in_set])
    assert in_set.mean() > 0.5


def test_ood_samples_are_distinguished_from_mislabelled_ones():
    features, labels, true_labels = create_clusters(0, 1400, 8, feature_count=64, noise_rate=0.15)
    rng, is_ood = np.random.default_rng(1), np.arange(1400) < 280
    features[is_ood] = 2 * rng.normal(size=(280, 64))
    result = s3_jax.audit(features, labels)
    assert f1_score(is_ood, result.out_of_set) > 0.9
    assert f1_score(~is_ood & (labels != true_labels), result.verdict == "mislabelled") > 0.9


@pytest.mark.parametrize(("jitter", "is_grouped"), [(0, False), (0.3, False), (3, True)])
def test_duplicates_and_groups_do_not_leak_labels(digits, jitter, is_grouped):
    features, true_labels = (array[:600] for array in digits)
    labels = add_label_noise(true_labels, "symmetric", 0.2)
    repeated = np.flatnonzero(labels != true_labels)[:10]
    indices = np.concatenate([np.arange(600), np.repeat(repeated, 12)])
    noisy_features = features[indices] + jitter * np.random.default_rng(0).normal(
        size=(len(indices), 64)
    )
    result = s3_jax.audit(noisy_features, labels[indices], groups=indices if is_grouped else None)
    assert result.flagged[600:].mean() > 0.85
    if is_grouped:
        assert s3_jax.audit(noisy_features, labels[indices]).flagged[600:].mean() < 0.7


def test_a_small_cluster_of_ood_samples_is_out_of_set():
    features, _, labels = create_clusters(0, 400, 5, feature_count=64)
    rng = np.random.default_rng(1)
    features[:15] = 2 * rng.normal(size=64) + rng.normal(size=(15, 64))
    labels[:15] = np.arange(15) % 5
    np.testing.assert_array_equal(s3_jax.audit(features, labels).out_of_set, np.arange(400) < 15)


def test_at_most_one_label_of_an_image_is_ok():
    features, _, labels = create_clusters(0, 300, 3, feature_count=32)
    features[:2] = features[labels == 0].mean(axis=0) + features[labels == 1].mean(axis=0)
    labels[:2] = 0, 1
    assert s3_jax.audit(features, labels, groups=[None] * 300).flagged[:2].any()


def test_two_dissimilar_samples_of_a_rare_class_are_not_flagged(capsys):
    features, labels, _ = create_clusters(0, 300, 3, feature_count=32, noise_rate=0.2)
    labels[:3] = 3, 3, 4
    assert not s3_jax.audit(features, labels).flagged[:3].any()
    assert "1 in the classes 4." in capsys.readouterr().err


def test_reviewed_labels_are_trusted():
    features, labels, true_labels = create_clusters(1, 300, 4, feature_count=32)
    reviewed = np.arange(300) < 40
    result = s3_jax.audit(features, labels, reviewed=reviewed)
    assert np.any(labels[reviewed] != true_labels[reviewed])
    assert result.error_probability[reviewed].max() < 1e-4
    np.testing.assert_array_equal(result.flagged, (labels != true_labels) & ~reviewed)


@pytest.mark.parametrize("seed", range(4))
def test_a_single_wrong_label_in_a_small_dataset_is_found(seed):
    features, _, true_labels = create_clusters(seed, 40, 2, feature_count=32)
    labels = np.concatenate([1 - true_labels[:1], true_labels[1:]])
    np.testing.assert_array_equal(s3_jax.audit(features, labels).flagged, labels != true_labels)


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_rare_class_is_not_flagged_as_noise(size):
    features, _, true_labels = create_clusters(2, 2000, 6, feature_count=32)
    indices = np.concatenate(
        [np.flatnonzero(true_labels < 5)[: 300 - size], np.flatnonzero(true_labels == 5)[:size]]
    )
    labels = true_labels[indices].copy()
    labels[:20] = (labels[:20] + 1) % 5
    result = s3_jax.audit(features[indices], labels)
    np.testing.assert_array_equal(np.flatnonzero(result.flagged), np.arange(20))


def test_a_rare_class_does_not_absorb_a_similar_large_class():
    features, labels, true_labels = create_clusters(3, 3000, 2, feature_count=3, noise_rate=0.1)
    indices = np.flatnonzero((true_labels == 0) | (np.arange(3000) % 10 == 0))
    features[:, 0] += 4 * np.random.default_rng(0).normal(size=3000)
    result = s3_jax.audit(features[indices[:600]], labels[indices[:600]])
    test_indices = indices[600:]
    assert np.mean(result.predict(features[test_indices]) == true_labels[test_indices]) > np.mean(
        true_labels[test_indices] == 0
    )


@settings(max_examples=12)
@given(
    sample_count=st.sampled_from([24, 40]),
    class_count=st.integers(2, 9),
    feature_count=st.sampled_from([2, 16]),
    input_type=st.sampled_from(["unchanged", "zeros", "same", "huge"]),
    seed=st.integers(0, 99),
)
def test_outputs_are_consistent_for_any_input(
    sample_count, class_count, feature_count, input_type, seed
):
    features, labels, _ = create_clusters(seed, sample_count, class_count, feature_count)
    labels[:2] = 0, 1
    names = np.array([f"class {10 * label}" for label in labels])
    factor = {
        "unchanged": 1,
        "zeros": np.arange(sample_count)[:, None] % 2,
        "same": 0,
        "huge": 1e200,
    }[input_type]
    result = s3_jax.audit(features.astype(float) * factor, names)

    assert np.all((result.error_probability >= 0) & (result.error_probability <= 1))
    np.testing.assert_array_equal(result.flagged, result.verdict != "ok")
    np.testing.assert_array_equal(result.suggested != names, result.verdict == "mislabelled")
    np.testing.assert_allclose(result.noise_matrix.sum(axis=1), 1)
    np.testing.assert_allclose(result.probabilities(features).sum(axis=1), 1, atol=1e-5)
    assert set(result.predict(features)) <= set(names)


@pytest.mark.parametrize(
    ("features", "labels", "options", "message"),
    [
        (np.ones((3, 2)), [1, 1, 1], {}, "at least 2 classes"),
        (np.ones((0, 2)), [], {}, "at least 2 classes"),
        ([[1, 2], [np.nan, 0]], [0, 1], {}, "index 1 are not finite"),
        (np.ones((3, 2)), [0, 1], {}, "3 samples need 3 labels"),
        (np.ones((2, 9000)), [0, 1], {}, "up to 8,192 features"),
        (np.ones((20_000, 1)), range(20_000), {}, "up to 10,000 classes"),
        (np.ones((300_000, 1)), np.arange(300_000) % 9000, {}, "subsets of the samples"),
        (np.eye(2), [0, 1], {"groups": [1]}, "need 2 groups"),
        (np.eye(2), [0, 1], {"reviewed": ["no", "no"]}, "2 booleans"),
        (np.eye(3), ["a", "b", float("nan")], {}, "index 2 is missing"),
        (np.eye(3), ["a", "", "b"], {}, "index 1 is missing"),
        (np.eye(3), ["a", "b", 1], {}, "index 2 has 1"),
        (np.eye(3), [0, 1, 2], {}, "single sample"),
        (np.eye(4), [0, 0, 1, 1], {"groups": list("aabb")}, "single group"),
    ],
)
def test_invalid_input_raises_user_error(features, labels, options, message):
    with pytest.raises(UserError, match=message):
        s3_jax.audit(features, labels, **options)


def test_correct_labels_of_rare_classes_are_seldom_flagged_under_noise():
    flagged = []
    for seed in range(4):
        features, true_labels = create_overlapping_classes(seed, [250] * 4 + [25] * 4, spread=0.55)
        rng = np.random.default_rng(seed)
        labels = np.where(
            rng.random(len(true_labels)) < 0.2, rng.permutation(true_labels), true_labels
        )
        result = s3_jax.audit(features, labels)
        assert f1_score(labels != true_labels, result.flagged) > 0.75
        flagged.extend(result.flagged[(true_labels >= 4) & (labels == true_labels)])
    assert np.mean(flagged) < 0.1
