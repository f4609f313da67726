import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter
from scipy.ndimage import uniform_filter1d
from sklearn.datasets import load_digits

from s3_jax.auditing.quality import score_quality
from s3_jax.data.fingerprints import compute_fingerprints
from tests.support.scenes import create_sharp_scene, decode_fingerprints

SIZE = (128, 96)
DEFECTS = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(3)),
    "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.2),
    "overexposed": lambda image: ImageEnhance.Brightness(image).enhance(3),
    "blank": lambda image: Image.new("RGB", image.size, "navy"),
    "odd_size": lambda image: image.resize((32, 24)),
    "odd_shape": lambda image: image.crop((0, 32, 128, 64)),
}


@pytest.fixture(scope="module")
def scenes():
    return [create_sharp_scene(seed, seed % 3, SIZE) for seed in range(40)]


def find_issues(images, size=96, labels=None):
    """The scores by (index, issue)."""
    labels = np.arange(len(images)) % 2 if labels is None else labels
    scores = score_quality(decode_fingerprints(images, size), labels)
    return {
        (index, issue): values[index]
        for issue, values in scores.items()
        for index in np.flatnonzero(values).tolist()
    }


def place_on_white(image, length):
    canvas = Image.new("RGB", SIZE, "white")
    canvas.paste(image.resize((length, length)), (50, 30))
    return canvas


@pytest.mark.parametrize("size", [64, 224])
def test_each_defect_gets_its_own_issue_and_no_other(scenes, size):
    altered = [alter(image) for alter, image in zip(DEFECTS.values(), scenes, strict=False)]
    issues = find_issues(altered + scenes, size)
    assert set(issues) == set(enumerate(DEFECTS))
    assert all(0.5 <= score <= 1 for score in issues.values())


def test_motion_blur_and_a_noisy_blank_frame_are_found(scenes):
    moved = uniform_filter1d(np.asarray(scenes[0]), 15, axis=1)
    noise = np.random.default_rng(0).normal(20, 3, moved.shape).astype(np.uint8)
    assert set(find_issues([moved, noise, *scenes])) == {(0, "blurred"), (1, "blank")}


def test_score_rises_with_the_severity(scenes):
    darkened = [ImageEnhance.Brightness(scenes[0]).enhance(gain) for gain in (0.3, 0.2, 0.1)]
    issues = find_issues(darkened + scenes)
    assert issues[0, "dark"] < issues[1, "dark"] < issues[2, "dark"]


@pytest.mark.parametrize("issue", DEFECTS)
def test_a_property_of_the_whole_set_or_of_a_class_is_not_an_issue(scenes, issue):
    altered = [DEFECTS[issue](image) for image in scenes]
    assert [name for _, name in find_issues(altered)].count(issue) <= 4  # the most extreme
    mixed = altered[:6] + scenes * 2
    assert issue in {name for _, name in find_issues(mixed)}
    assert issue not in {name for _, name in find_issues(mixed, labels=np.repeat([0, 1], [6, 80]))}


def test_portraits_small_objects_and_white_backgrounds_are_not_issues(scenes):
    portrait = scenes[0].transpose(Image.Transpose.ROTATE_90)
    on_white = [place_on_white(scenes[0], length) for length in (8, 50)]
    assert not find_issues([portrait, *on_white, *scenes])


def test_enlarged_digits_are_not_flagged():
    digits = (load_digits().images[:300] * 15).astype(np.uint8)
    assert len(find_issues(list(digits), size=64)) <= 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (7, 3), (200, 130)])
@pytest.mark.parametrize("count", [1, 2, 9])
def test_any_shape_gives_scores_in_range_that_do_not_depend_on_the_order(shape, count):
    random = np.random.default_rng(count)
    images = random.integers(256, size=(count, *shape, 3), dtype=np.uint8)
    images >>= random.integers(9, size=(count, 1, 1, 1), dtype=np.uint8)
    forward, backward = (
        np.array(list(score_quality(compute_fingerprints(batch), np.zeros(count, int)).values()))
        for batch in (images, images[::-1])
    )
    assert ((forward == 0) | (forward >= 0.5) & (forward <= 1)).all()
    np.testing.assert_allclose(forward, backward[:, ::-1], atol=1e-5)
