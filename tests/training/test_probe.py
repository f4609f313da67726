"""The parts of fine-tuning: its head, selector, activation cache, test and auto fields."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import s3_jax
from s3_jax.auditing.pipeline import audit_labels
from s3_jax.config.changed_fields import find_changed_fields
from s3_jax.config.schema import validate_config
from s3_jax.data.activation_cache import ActivationCache
from s3_jax.data.loading import open_dataset
from s3_jax.models.probe_network import KernelClassifier, create_classifier_params
from s3_jax.training.comparison import compute_loss_p_value
from s3_jax.training.optimizers import compute_learning_rates
from s3_jax.training.selectors.base import SelectionInputs
from s3_jax.training.selectors.probe import ProbePosterior
from s3_jax.training.validation import resolve_config
from tests.support.samples import create_clusters


@pytest.mark.parametrize("sample_count", [90, 600])
def test_head_predicts_as_the_audits_classifier(sample_count):
    features, labels, _ = create_clusters(0, sample_count, 3, noise_rate=0.2)
    classifier = audit_labels(features, labels, 3).classifier
    logits = KernelClassifier(3).apply({"params": create_classifier_params(*classifier)}, features)
    np.testing.assert_allclose(logits, classifier.compute_logits(features), atol=1e-3)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_p_value_is_that_of_a_binomial_test_on_the_disagreements(pairs):
    wins, losses = pairs.count((False, True)), pairs.count((True, False))
    expected = binomtest(wins, wins + losses, alternative="less").pvalue if wins + losses else 1
    assert compute_loss_p_value(*np.array(pairs).T) == pytest.approx(expected)


@pytest.mark.parametrize(("max_bytes", "resident_bytes"), [(240, 240), (239, 0)])
def test_activations_are_the_same_in_memory_and_on_disk(max_bytes, resident_bytes):
    values = np.random.default_rng(0).normal(size=(10, 3, 4)).astype(np.float32)
    cache = ActivationCache(np.array_split(values, 3), 10, max_bytes)
    indices = np.array([9, 0, 4, 4])
    np.testing.assert_array_equal(cache[indices], values[indices].astype(np.float16))
    assert cache.resident_bytes == resident_bytes
    assert isinstance(cache._rows, np.ndarray) == bool(resident_bytes)


def select_and_draw(posterior, labels, predictions=None, epoch=0, reviewed=()):
    """The selector's update, and the fraction of the draws that each sample gets."""
    selector = ProbePosterior(validate_config({"epochs": 10}), posterior.shape[1], None)
    fields = selector.start_from(posterior.astype(np.float32))
    if predictions is not None:
        fields["predictions"] = predictions
    inputs = SelectionInputs(epoch, labels, np.isin(np.arange(len(labels)), reviewed), None)
    update = selector.select(SimpleNamespace(**fields), inputs)
    draws = selector.sample_indices(jax.random.key(0), SimpleNamespace(**update), labels, 10_000)
    return update, np.bincount(draws, minlength=len(labels)) / 10_000


def test_targets_follow_the_predictions_except_for_reviewed_labels():
    posterior, predictions = np.array([[0.6, 0.4], [1, 0]]), np.array([[0.0, 1], [0, 1]])
    update, _ = select_and_draw(posterior, np.zeros(2, int), predictions, epoch=8, reviewed=[1])
    np.testing.assert_allclose(update["beliefs"], [[0.36, 0.64], [1, 0]], atol=1e-6)
    assert update["labels"].tolist() == [1, 0]


def test_rare_classes_are_oversampled_at_most_tenfold():
    labels = np.repeat([0, 1, 2], [100, 20, 2])
    fractions = np.bincount(labels, select_and_draw(np.eye(3)[labels], labels)[1])
    np.testing.assert_allclose(fractions, np.array([100, 100, 20]) / 220, atol=0.005)


def test_only_confident_unlabelled_samples_are_drawn_and_at_most_half_the_time():
    confident, unsure, out_of_set = np.eye(2), np.full((2, 2), 0.5), 0.1 * np.eye(2)
    posterior = np.vstack([confident, out_of_set, unsure, *[confident] * 20])
    _, fractions = select_and_draw(posterior, np.array([0, 1, 0, 1] + [-1] * 42))
    assert not fractions[2:6].any()
    assert fractions[6:].sum() == pytest.approx(0.5, abs=0.005)


def test_warmup_rises_for_a_tenth_of_the_steps_and_then_falls():
    fields = {"schedule": "warmup", "learning_rate": 1, "final_fraction": 0}
    rates = compute_learning_rates(validate_config({"epochs": 1, "optimizer": fields}), 0, 100)
    steps = np.arange(100)
    np.testing.assert_allclose(rates, np.minimum(steps + 1, 10) / 10 * (1 - steps / 100), atol=1e-6)


def resolve_custom(mesh, overrides=None, name="custom", image_size=32):
    config = validate_config(
        s3_jax.get_config(name, {"data.source": "arrays", **(overrides or {})})
    )
    arrays = np.zeros((400, image_size, image_size), np.uint8), np.arange(400) % 4
    return resolve_config(config, open_dataset(config, arrays), mesh, find_changed_fields(config))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ("dinov2_small", "probe", "probe", 9, 224)),
        ({"overrides": {"select.k": 5}}, ("dinov2_small", "probe", "neighbours", 9, 224)),
        ({"overrides": {"mixup.alpha": 1}}, ("dinov2_small", "probe", "neighbours", 9, 224)),
        ({"name": "custom:gce"}, ("dinov2_small", "linear", "neighbours", 9, 224)),
        ({"overrides": {"model.head": "linear"}}, ("dinov2_small", "linear", "neighbours", 0, 112)),
        ({"overrides": {"model.encoder": "resnet18"}}, ("resnet18", "linear", "neighbours", 0, 64)),
        ({"overrides": {"data.image_size": 16}}, ("resnet18", "linear", "neighbours", 0, 16)),
        ({"image_size": 12}, ("small_convnet", "linear", "neighbours", 0, 12)),
    ],
)
def test_auto_fields_of_custom(single_device_mesh, arguments, expected):
    config = resolve_custom(single_device_mesh, **arguments)
    names = "model.encoder model.head select.method model.frozen_blocks data.image_size"
    assert tuple(config[name] for name in names.split()) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.encoder": "resnet18", "model.head": "probe"}, "need a pretrained transformer"),
        ({"model.pretrained": False, "model.frozen_blocks": 2}, "need a pretrained transformer"),
        ({"model.frozen_blocks": 12}, "less than the 12 blocks"),
        ({"model.head": "linear", "select.method": "probe"}, "needs model.head=probe"),
        ({"model.head": "linear", "data.audit_path": "audit"}, "needs model.head=probe"),
    ],
)
def test_contradictory_fields_raise_user_error(single_device_mesh, overrides, message):
    with pytest.raises(s3_jax.UserError, match=message):
        resolve_custom(single_device_mesh, overrides)
