from functools import partial

import jax
import numpy as np
import pytest
from PIL import Image

from benchmarks.peers import pillow_ops
from s3_jax.augment import views
from s3_jax.augment.operations import SIGNED_OPERATIONS, Op, get_magnitude
from s3_jax.augment.policies import CIFAR10, IMAGENET
from s3_jax.augment.views import (
    apply_auto_augment,
    apply_operation,
    apply_weak_augmentation,
    jitter_colours,
    sample_crops,
    sample_jitter,
    sample_operations,
)
from tests.support.augmentation_images import create_varied_images

apply_operation_jitted = jax.jit(apply_operation)


@partial(jax.jit, static_argnums=1)
def apply_specialized_operation(images, op, magnitudes):
    return jax.lax.map(lambda pair: views._SPECIALIZED_OPERATIONS[op](*pair), (images, magnitudes))


def get_tolerance(op):
    """The allowed error in pixel values, and the fraction of pixels that may exceed it."""
    if op in (Op.SHEAR_X, Op.SHEAR_Y, Op.ROTATE):
        return 1, 0.002  # a source coordinate on a pixel boundary may round in either direction
    if op in (Op.COLOR, Op.CONTRAST, Op.BRIGHTNESS, Op.SHARPNESS):
        return 1, 0
    return 0, 0


def apply_pillow_operation(image, op, magnitude):
    level = min(range(10), key=lambda level: abs(get_magnitude(op, level) - abs(magnitude)))
    return pillow_ops.apply_operation(image, op.name, level, -1 if magnitude < 0 else 1)


@pytest.mark.parametrize("image_size", [(32, 32), (45, 64), (3, 2)])
@pytest.mark.parametrize("op", Op, ids=lambda op: op.name)
def test_operation_matches_pillow_at_every_level(op, image_size):
    images = create_varied_images(*image_size)
    ops = np.full(len(images), op.value)
    max_error, max_outlier_fraction = get_tolerance(op)
    for level in range(10):
        for sign in (1, -1) if op in SIGNED_OPERATIONS else (1,):
            magnitudes = np.full(len(images), sign * get_magnitude(op, level), np.float32)
            expected = [
                pillow_ops.apply_operation(Image.fromarray(image), op.name, level, sign)
                for image in images
            ]
            results = {"batch": apply_operation_jitted(images, ops, magnitudes)}
            if op in views._SPECIALIZED_OPERATIONS:
                results["specialized"] = apply_specialized_operation(images, op, magnitudes)
            for name, actual in results.items():
                errors = np.abs(np.asarray(actual, int) - np.stack(expected)).max(axis=-1)
                assert np.mean(errors > max_error) <= max_outlier_fraction, (name, level, sign)


@pytest.mark.parametrize("implementation", ["_augment_per_image", "_augment_batch"])
def test_auto_augment_applies_two_operations_per_image(monkeypatch, implementation):
    monkeypatch.setattr(views, "_augment_per_image", getattr(views, implementation))
    images = np.tile(create_varied_images(32, 32), (40, 1, 1, 1))
    ops, magnitudes = map(np.asarray, sample_operations(jax.random.key(3), IMAGENET, len(images)))
    augment_batch = jax.jit(lambda batch: apply_auto_augment(batch, ops, magnitudes))
    actual = np.asarray(augment_batch(images), int)
    is_close = []
    for index, image in enumerate(images):
        expected = Image.fromarray(image)
        for op, magnitude in zip(ops[index], magnitudes[index], strict=True):
            expected = apply_pillow_operation(expected, Op(op), magnitude)
        is_close.append(np.abs(actual[index] - np.asarray(expected)) <= 3)
    assert np.mean(is_close) > 0.995
    assert len(np.unique(ops)) > 8


@pytest.mark.parametrize("policy", [CIFAR10, IMAGENET], ids=["cifar10", "imagenet"])
def test_operation_frequencies_match_policy_probabilities(policy):
    assert len(policy) == 25
    ops, magnitudes = map(np.asarray, sample_operations(jax.random.key(0), policy, 100_000))
    for step_index in range(2):
        steps = [sub_policy[step_index] for sub_policy in policy]
        for op in list(Op)[1:]:
            expected = sum(probability for step_op, probability, _ in steps if step_op == op) / 25
            assert np.mean(ops[:, step_index] == op) == pytest.approx(expected, abs=0.005)
    is_signed = np.isin(ops, SIGNED_OPERATIONS)
    assert np.mean(magnitudes[is_signed & (magnitudes != 0)] < 0) == pytest.approx(0.5, abs=0.01)
    assert np.all(magnitudes[~is_signed & (ops != Op.IDENTITY)] >= 0)


def test_jitter_is_affine_and_changes_contrast_by_at_most_strength():
    grey = np.repeat(create_varied_images(6, 7)[2][..., :1], 3, axis=-1)
    jitter_parameters = sample_jitter(jax.random.key(0), 500, 0.2)
    jittered = np.asarray(jitter_colours(np.tile(grey, (500, 1, 1, 1)), jitter_parameters))
    (slopes, _), residuals, *_ = np.polyfit(
        grey[..., 0].ravel(), jittered[..., 0].reshape(500, -1).T, 1, full=True
    )
    assert residuals.max() < 1e-3
    assert (slopes.min(), slopes.max()) == pytest.approx((0.8, 1.2), abs=0.01)
    assert jittered.mean() == pytest.approx(grey.mean(), abs=1)


@pytest.mark.parametrize("flip", [True, False])
def test_weak_views_of_large_images_equal_numpy_crops(flip):
    images = np.tile(create_varied_images(70, 80), (8, 1, 1, 1))
    parameters = np.asarray(sample_crops(jax.random.key(0), len(images)))
    actual = jax.jit(lambda x: apply_weak_augmentation(x, parameters, 3, flip, margin=2))(images)
    padded = np.pad(images, ((0, 0), (3, 3), (3, 3), (0, 0)))
    for view, image, (y, x, coin) in zip(np.asarray(actual), padded, parameters, strict=True):
        crop = image[int(11 * y) :, int(11 * x) :][:66, :76]
        np.testing.assert_array_equal(view, crop[:, ::-1] if flip and coin < 0.5 else crop)


@pytest.mark.parametrize(("flip", "reflect"), [(True, False), (False, False), (True, True)])
def test_weak_views_equal_the_set_of_padded_crops(flip, reflect):
    image = create_varied_images(6, 7)[2]
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), "reflect" if reflect else "constant")
    crops = [padded[y : y + 6, x : x + 7] for y in range(5) for x in range(5)]
    if flip:
        crops += [crop[:, ::-1] for crop in crops]
    images = np.tile(image, (2000, 1, 1, 1))
    crop_parameters = sample_crops(jax.random.key(0), len(images))
    actual = apply_weak_augmentation(images, crop_parameters, 2, flip, reflect=reflect)
    assert {view.tobytes() for view in np.asarray(actual)} == {crop.tobytes() for crop in crops}
