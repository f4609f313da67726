"""`examples`: a config's images and labels, for inspection."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from s3_jax.api.call_scope import call_scope
from s3_jax.config.loading import normalize_config
from s3_jax.data.dataset import OUT_OF_DISTRIBUTION, Split
from s3_jax.data.images import read_batches
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.runtime.devices import create_local_mesh
from s3_jax.training.auto_fields import resolve_auto_fields

_SPLITS = ("train", "test")


class Examples:
    """One split as training sees it. `labels` and `true_labels` hold class names, by id."""

    def __init__(
        self, split: Split, ids: np.ndarray, true_labels: np.ndarray | None, class_names: list[Any]
    ) -> None:
        def map_ids_to_names(labels: np.ndarray) -> dict[Any, Any]:
            names = (
                None if label == OUT_OF_DISTRIBUTION else class_names[label]
                for label in labels.tolist()
            )
            return dict(zip(self.ids, names, strict=True))

        self.ids: list[Any] = ids.tolist()
        self.labels = map_ids_to_names(split.labels)
        self.true_labels = None if true_labels is None else map_ids_to_names(true_labels)
        self._images = split.images
        self._index_by_id = {sample_id: index for index, sample_id in enumerate(self.ids)}

    @call_scope("Pass fewer ids.")
    def pictures(self, ids: Iterable[Any]) -> np.ndarray:
        """uint8 [N, H, W, 3]."""
        try:
            indices = np.array([self._index_by_id[sample_id] for sample_id in ids], int)
        except KeyError as error:
            raise UserError(f"No image of this split has the id {error}.") from None
        if len(indices) == 0:
            return np.empty((0, *self._images.shape[1:]), np.uint8)
        (pixels,) = read_batches(self._images, [indices])
        return pixels


@call_scope("Lower data.limit or data.image_size.")
def examples(config: ConfigDict, split: str = "train") -> Examples:
    """The images that `train` would take from `config`, with its noise.

    Args:
        config: from `get_config`, or a run's.
        split: "train", whose ids are those of labels.csv, or "test", whose ids are indices.
    """
    if split not in _SPLITS:
        raise create_unknown_name_error("split", str(split), _SPLITS)
    normalized, mesh = normalize_config(config), create_local_mesh()
    dataset = open_dataset(normalized)
    dataset, _ = load_dataset(resolve_auto_fields(normalized, dataset, mesh), dataset, mesh)
    if split == "train":
        ids = dataset.table.ids[dataset.train.indices]
        return Examples(dataset.train, ids, dataset.true_labels, dataset.class_names)
    if dataset.test is None:
        raise UserError("This data has no test split.")
    return Examples(dataset.test, np.arange(len(dataset.test)), None, dataset.class_names)
