"""`audit` and `select` on datasets of extreme size, balance and dimension."""

import numpy as np
import pytest

import s3_jax
from s3_jax import UserError
from s3_jax.auditing.pipeline import audit_labels
from s3_jax.method.groups import group_indices_by_size


def create_classes(class_sizes, seed=0, feature_count=24, spread=0.4):
    """Features around a centre for each class, and their true classes."""
    rng = np.random.default_rng(seed)
    true_labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    centres = rng.normal(size=(len(class_sizes), feature_count))
    return centres[true_labels] + spread * rng.normal(
        size=(len(true_labels), feature_count)
    ), true_labels


def replace_labels(true_labels, indices, new_labels):
    labels = true_labels.copy()
    labels[indices] = new_labels
    return labels


def list_flagged_indices(result):
    return np.flatnonzero(result.flagged).tolist()


@pytest.mark.parametrize("spread", [0.01, 0.4])
@pytest.mark.parametrize("class_sizes", [(3, 3), (8, 8, 8), (60, 60), (12,) * 20])
def test_correct_labels_are_not_flagged_in_small_or_tight_classes(class_sizes, spread):
    assert list_flagged_indices(s3_jax.audit(*create_classes(class_sizes, spread=spread))) == []


def test_random_labels_get_a_caveat():
    features, true_labels = create_classes((100,) * 5)
    result = s3_jax.audit(features, np.random.default_rng(1).permutation(true_labels))
    assert any("chance" in caveat for caveat in result.caveats)
    assert not s3_jax.audit(features, true_labels).caveats


def test_two_classes():
    features, true_labels = create_classes((80, 80))
    labels = replace_labels(true_labels, [0, 1, 90], [1, 1, 0])
    result = s3_jax.audit(features, labels)
    assert list_flagged_indices(result) == [0, 1, 90]
    np.testing.assert_array_equal(result.suggested, true_labels)


def test_long_tail_with_classes_of_two_samples_and_one():
    features, true_labels = create_classes((500, 150, 50, 15, 5, 2, 1))
    result = s3_jax.audit(features, replace_labels(true_labels, [0, 1, 500], [1, 3, 0]))
    assert list_flagged_indices(result) == [0, 1, 500]
    np.testing.assert_array_equal(result.suggested, true_labels)
    assert "1 in the classes 6." in result.caveats[0]


def test_a_thousand_classes():
    features, true_labels = create_classes((8,) * 1000, feature_count=48)
    wrong_indices = np.arange(0, 8000, 19)
    result = s3_jax.audit(
        features,
        replace_labels(true_labels, wrong_indices, (true_labels[wrong_indices] * 7 + 1) % 1000),
    )
    assert result.flagged[wrong_indices].mean() > 0.95
    assert np.mean(result.suggested == true_labels) > 0.995


def test_exact_duplicates_change_no_verdict():
    features, true_labels = create_classes((40, 40, 40))
    labels = replace_labels(true_labels, [0, 50], [1, 2])
    indices = np.r_[np.arange(120), [0] * 30, [7] * 30]
    result = s3_jax.audit(features[indices], labels[indices])
    np.testing.assert_array_equal(result.flagged, (labels != true_labels)[indices])


def test_zero_features_are_not_audited_and_change_no_other_verdict():
    features, true_labels = create_classes((40, 40, 40))
    features[[5, 45]] = 0
    labels = replace_labels(true_labels, [0], [1])
    result = s3_jax.audit(features, labels)
    assert list_flagged_indices(result) == [0]
    assert "2 whose features are all zero" in result.caveats[0]
    is_clean = s3_jax.select(features, labels, k=10)
    assert set(np.flatnonzero(~is_clean)) - {5, 45} == {0}


@pytest.mark.parametrize("names", [(-3, 7, 10**9), ("b", "10", "猫")])
def test_suggestions_and_predictions_use_the_given_label_values(names):
    features, true_labels = create_classes((30, 30, 30))
    result = s3_jax.audit(features, np.array(names)[replace_labels(true_labels, [0], [2])])
    assert (
        result.suggested.tolist()
        == result.predict(features).tolist()
        == [names[label] for label in true_labels]
    )


def test_one_feature_and_fewer_samples_than_neighbours():
    features, true_labels = np.array([[1], [2], [3], [-1], [-2], [-3]]), np.repeat([0, 1], 3)
    assert list_flagged_indices(s3_jax.audit(features, true_labels)) == []
    assert s3_jax.select(features, true_labels, k=200).all()


@pytest.mark.parametrize("call", [s3_jax.audit, s3_jax.select])
def test_one_class_and_non_finite_features_raise_user_error(call):
    features, true_labels = create_classes((5, 5))
    with pytest.raises(UserError, match="(two|2) classes"):
        call(features, true_labels * 0)
    features[3, 2] = np.inf
    with pytest.raises(UserError, match="finite"):
        call(features, true_labels)


@pytest.mark.parametrize("duplicate_count", [2, 12])
def test_trained_features_do_not_add_duplicates(duplicate_count):
    features, labels = create_classes([100] * 3)
    features = features.astype(np.float32)
    features[1] = features[0] + 1e-3
    features[2 : 2 + duplicate_count], labels[2 : 2 + duplicate_count] = features[2], labels[2]
    image_ids = np.unique(features, axis=0, return_inverse=True)[1]
    pretrained, trained = (
        audit_labels(features, labels, 3, duplicate_ids=image_ids, are_features_trained=is_trained)
        for is_trained in (False, True)
    )
    assert pretrained.duplicate_ids[0] == pretrained.duplicate_ids[1]
    assert 1 not in trained.neighbours[0]
    (duplicate_sets,) = group_indices_by_size(trained.duplicate_ids)
    assert duplicate_sets.tolist() == [list(range(2, 2 + duplicate_count))]


@pytest.mark.parametrize("seed", [0, 3, 6])
def test_difficult_groups_of_a_small_set_are_not_out_of_set(seed):
    random, true_labels = np.random.default_rng(seed), np.arange(90) % 3
    signal = random.normal(size=(3, 32))[true_labels] * random.uniform(0, 1.2, (90, 1))
    features = (signal + random.normal(size=signal.shape)).repeat(5, axis=0)
    labels = np.where(random.random(90) < 0.3, random.integers(3, size=90), true_labels)
    features += 0.3 * random.normal(size=features.shape)
    result = s3_jax.audit(features, labels.repeat(5), groups=np.arange(450) // 5)
    assert result.out_of_set.mean() < 0.1


@pytest.mark.parametrize("wrong_count", [3, 12])
def test_one_way_errors_between_two_tight_classes_are_flagged(wrong_count):
    true_labels = np.arange(110) // 55
    features = np.random.default_rng(0).normal(size=(110, 32)) + 40 * np.eye(2, 32)[true_labels]
    labels = np.where(np.arange(110) < wrong_count, 1, true_labels)
    np.testing.assert_array_equal(s3_jax.audit(features, labels).flagged, labels != true_labels)
