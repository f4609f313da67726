"""The source `arrays`: images and labels that are passed from Python."""

from collections.abc import Mapping
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from s3_jax.config import Config
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.registry import register_source
from s3_jax.data.validation import encode_labels, validate_images, validate_labels
from s3_jax.errors import UserError

type Pair = tuple[ArrayLike, ArrayLike]
type Arrays = Pair | Mapping[str, Pair]


@register_source("arrays")
def require_arrays(config: Config) -> NoReturn:
    """A config cannot locate arrays, so the caller must pass them to `load_arrays`."""
    raise UserError("This run takes its data from Python: pass data=(images, labels).")


def load_arrays(data: Arrays) -> SampleTable:
    """From (images, labels), or from {"train": (images, labels), "test": (images, labels)}."""
    pairs = dict(data) if isinstance(data, Mapping) else {"train": data}
    if "train" not in pairs or not set(pairs) <= {"train", "test"}:
        raise UserError(f'data needs the key "train" and may have "test", but has {list(pairs)}.')
    splits = {name: _validate_pair(pair, name) for name, pair in pairs.items()}
    sizes = {name: images.shape[1:3] for name, (images, _) in splits.items()}
    if len(set(sizes.values())) > 1:
        raise UserError(f"The splits' images differ in size: {sizes}.")
    if len({labels.dtype.kind for _, labels in splits.values()}) > 1:
        raise UserError("The labels of one split are strings and those of the other are numbers.")
    if len(np.unique(splits["train"][1])) < 2:
        raise UserError("The training labels must contain at least two classes; got 1.")
    return _create_table(splits)


def load_test_arrays(pair: Pair) -> SampleTable:
    return _create_table({"test": _validate_pair(pair, "test")})


def _create_table(splits: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> SampleTable:
    class_names = np.unique(np.concatenate([labels for _, labels in splits.values()])).tolist()
    encoded = {
        name: (images, encode_labels(labels.tolist(), class_names))
        for name, (images, labels) in splits.items()
    }
    return SampleTable.from_arrays(encoded, class_names)


def _validate_pair(pair: Pair, split: str) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UserError(f"Data must be a pair (images, labels), not a {type(pair).__name__}.")
    images = validate_images(pair[0])
    if len(images) == 0:
        raise UserError(f"The {split} split has no images.")
    return images, validate_labels(pair[1], len(images))
