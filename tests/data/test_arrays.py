import numpy as np
import pytest

from s3_jax import UserError
from s3_jax.data.sources.arrays import load_arrays
from tests.support.sample_tables import get_split_arrays

IMAGES = np.random.default_rng(0).integers(256, size=(4, 5, 6, 3), dtype=np.uint8)
LABELS = [0, 1, 0, 1]


def test_labels_become_indices_into_the_class_names():
    table = load_arrays({"train": (IMAGES, ["b", "c", "b", "c"]), "test": (IMAGES[:1], ["a"])})
    assert table.class_names == ["a", "b", "c"]
    assert get_split_arrays(table, "train")[1].tolist() == [1, 2, 1, 2]
    assert get_split_arrays(table, "test")[1].tolist() == [0]

    table = load_arrays((IMAGES, np.array([[70.0], [-3.0], [70.0], [5.0]])))
    assert table.class_names == [-3, 5, 70]
    assert table.labels.tolist() == [2, 0, 2, 1]
    assert table.split_names == ["train"]


def test_grey_images_become_rgb():
    for grey in (IMAGES[..., 0], IMAGES[..., :1].astype(int).tolist()):
        images = get_split_arrays(load_arrays((grey, LABELS)))[0]
        assert images.dtype == np.uint8
        np.testing.assert_array_equal(images, IMAGES[..., [0, 0, 0]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (IMAGES, "must be a pair"),
        ({"val": (IMAGES, LABELS)}, 'needs the key "train"'),
        ((IMAGES / 255, LABELS), "integers from 0 to 255"),
        ((IMAGES.astype(int) + 200, LABELS), "must lie from 0 to 255"),
        ((IMAGES.transpose(0, 3, 1, 2), LABELS), r"not \[4, 3, 5, 6\]"),
        (([IMAGES[0], IMAGES[1, :2]], [0, 1]), "not all of one shape"),
        ((IMAGES[:0], []), "no images"),
        ((IMAGES, [0, 1]), "need 4 labels"),
        ((IMAGES, [0, 1, None, 1]), "index 2 is missing"),
        ((IMAGES, [0, 1, np.nan, 1]), "index 2 is missing"),
        ((IMAGES, [1, 1, 1, 1]), "at least two classes"),
        ({"train": (IMAGES, LABELS), "test": (IMAGES[:, :3], LABELS)}, "differ in size"),
        ({"train": (IMAGES, LABELS), "test": (IMAGES, list("0101"))}, "strings and .* numbers"),
    ],
)
def test_invalid_arrays_raise_user_error(data, message):
    with pytest.raises(UserError, match=message):
        load_arrays(data)
