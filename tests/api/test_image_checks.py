"""The sets of duplicates that a report lists."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from s3_jax.api.image_checks import rank_duplicate_sets
from s3_jax.data.sample_table import Sample, SampleTable
from tests.support.scenes import create_sharp_scene, decode_fingerprints, recompress

SCENES = [create_sharp_scene(seed, seed % 3) for seed in range(30)]
TRANSFORMS = [
    recompress,
    lambda image: image.resize((24, 18)),
    lambda image: image.resize((640, 480)),
    lambda image: image.resize((40, 40)),
]


def list_sets(images, size=32, set_ids=None, error_probability=None, **columns):
    """The sets by their tuples of indices. `columns` are lists of `Sample` fields."""
    indices = np.arange(len(images))
    samples = SampleTable.from_samples(
        Sample(str(index), index % 2, "", **{name: cells[index] for name, cells in columns.items()})
        for index in indices
    )
    sets = rank_duplicate_sets(
        samples,
        indices,
        decode_fingerprints(images, size),
        indices if set_ids is None else np.array(set_ids),
        np.zeros(len(images)) if error_probability is None else np.array(error_probability),
    )
    return {tuple(duplicate_set.indices.tolist()): duplicate_set for duplicate_set in sets}


@pytest.mark.parametrize("size", [8, 32, 224])
@pytest.mark.parametrize("scene_count", [4, 30])
def test_copies_are_found_at_any_size_and_the_largest_is_first(size, scene_count):
    copies = [transform(scene) for transform, scene in zip(TRANSFORMS, SCENES, strict=False)]
    sets = list_sets(SCENES[:scene_count] + copies, size)
    count = scene_count
    assert set(sets) == {(0, count), (1, count + 1), (count + 2, 2), (3, count + 3)}
    for _, is_exact, (first, second) in sets.values():
        assert (is_exact, first) == (False, 1)
        assert 0.9 <= second < 1


def test_the_same_shape_in_another_colour_is_not_a_copy():
    variants = [Image.new("RGB", (64, 48), "white") for _ in range(2)]
    for image, colour in zip(variants, ("red", "blue"), strict=True):
        image.paste(colour, (10, 10, 40, 30))
    assert not list_sets(variants + SCENES)


def test_dark_copy_is_not_kept_in_place_of_an_original_of_its_size():
    dark_copy = ImageEnhance.Brightness(SCENES[0]).enhance(0.2)
    assert list(list_sets([dark_copy, *SCENES])) == [(1, 0)]


def test_first_copy_is_chosen_by_split_then_size_then_review_then_error_probability():
    small = SCENES[0].resize((32, 24))
    images = [SCENES[0]] * 3 + [small] * 3 + SCENES[1:]
    (indices,) = list_sets(
        images,
        error_probability=[0.9, 0.1, 0.9] + [0] * 32,
        reviewed=[False, False, True, True] + [False] * 31,
        split=["train"] * 4 + ["validation", "test"] + ["train"] * 29,
    )
    assert indices == (5, 4, 2, 1, 0, 3)


def test_a_known_set_has_similarities_and_its_unrelated_copies_form_their_own():
    images = [ImageOps.mirror(SCENES[0]), SCENES[1], *SCENES]
    sets = list_sets(images, set_ids=[0] * 5 + list(range(1, 28)))
    assert set(sets) == {(0, 2, 4), (1, 3)}
    first, mirrored, unrelated = sets[0, 2, 4].similarities
    assert (first, mirrored) == (1, 0.999)
    assert unrelated < 0.7
    assert sets[1, 3].is_exact
    assert sets[1, 3].similarities.tolist() == [1, 1]
