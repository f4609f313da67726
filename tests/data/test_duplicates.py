import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageEnhance, ImageOps
from sklearn.metrics import adjusted_rand_score

from s3_jax.data.duplicates import dissolve_dominant_sets, find_duplicate_sets
from s3_jax.data.fingerprints import compute_fingerprints
from s3_jax.data.holdout import keep_duplicates_together
from tests.support.scenes import create_clip, create_scene, recompress


def find_sets(images, labels):
    return find_duplicate_sets(compute_fingerprints(np.array(images)), np.array(labels))


@pytest.mark.parametrize(
    "transform", [recompress, ImageOps.mirror, lambda x: ImageEnhance.Brightness(x).enhance(0.8)]
)
def test_altered_copy_joins_only_its_original(transform):
    scenes = [create_scene(seed) for seed in range(100)]
    set_ids = find_sets(scenes + list(map(transform, scenes[:20])), np.arange(100) % 2)
    assert adjusted_rand_score(set_ids, np.arange(120) % 100) == 1


@pytest.mark.parametrize("frame_count", [10, 21, 300])  # the last exceeds the exact search's size
def test_each_panning_clip_is_one_set(frame_count):
    frames = [
        f for seed in range(20) for f in create_clip(create_scene(seed, size=32), frame_count)
    ]
    clips = np.arange(20).repeat(frame_count)
    assert adjusted_rand_score(find_sets(frames, clips % 2), clips) == 1


@pytest.mark.parametrize("label_by", ["scene", "frame"])
def test_tight_class_and_shared_background_are_not_duplicates(label_by):
    scenes = np.array([create_scene(seed, size=16) for seed in range(4)]).repeat(40, axis=0)
    noise = np.random.default_rng(0).normal(0, 10, scenes.shape)
    labels = np.arange(160) // 40 if label_by == "scene" else np.arange(160) % 2
    set_ids = find_sets(np.clip(scenes + noise, 0, 255).astype(np.uint8), labels)
    assert np.bincount(set_ids).max() <= 3


def test_blank_images_are_compared_exactly():
    images = np.arange(40, dtype=np.uint8).repeat(2).reshape(-1, 1, 1, 1).repeat(3, axis=3)
    assert adjusted_rand_score(find_sets(images, images[:, 0, 0, 0] % 2), images[:, 0, 0, 0]) == 1


@given(st.integers(0, 2**32 - 1), st.integers(20, 200))
def test_holdout_divides_no_set_or_group_and_empties_no_class(seed, set_count):
    random = np.random.default_rng(seed)
    set_ids = random.integers(set_count, size=300)
    labels, is_held_out = set_ids % 3, np.arange(300) % 10 == 0
    groups = np.where(set_ids < 6, (set_ids % 3).astype(str), "").astype(object)
    result = keep_duplicates_together(is_held_out, labels, groups, set_ids)
    assert not set(set_ids[result]) & set(set_ids[~result])
    assert set(groups[result]) & set(groups[~result]) <= {""}
    assert set(labels[~result]) == {0, 1, 2}
    assert 25 <= result.sum() <= 100


def test_clip_that_dominates_a_rare_class_is_a_set_but_not_a_group():
    images = [create_scene(seed) for seed in range(206)] + create_clip(create_scene(999), 20)
    labels = np.concatenate([np.arange(200) % 2, np.full(26, 2)])
    set_ids = find_sets(images, labels)
    assert np.flatnonzero(set_ids == set_ids[-1]).tolist() == list(range(206, 226))
    assert len(set(dissolve_dominant_sets(set_ids, labels)[206:])) == 20


def test_plain_shapes_are_seldom_taken_for_duplicates():
    random, (y, x) = np.random.default_rng(0), np.mgrid[:48, :48]
    radii, centres = random.uniform(5, 14, 300), random.uniform(15, 33, (300, 2))
    masks = [np.hypot(x - cx, y - cy) < r for r, (cx, cy) in zip(radii, centres, strict=True)]
    images = np.array(masks, np.uint8)[..., None].repeat(3, axis=3) * 200
    set_ids = find_sets(images, np.arange(300) % 2)
    assert np.mean(np.bincount(set_ids)[set_ids] > 1) < 0.1
