"""An audit's workdir: a pretrained encoder, and a classifier on its features."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from s3_jax.api.runs.exportable import ExportableClassifier
from s3_jax.api.runs.run import PathLike, Run
from s3_jax.auditing.classifier import Classifier
from s3_jax.errors import UserError
from s3_jax.inference.embedding import Embedder
from s3_jax.inference.given_embeddings import FeatureLookup, has_encoder
from s3_jax.method.basis import Basis
from s3_jax.runtime.prefetch import split_into_tasks
from s3_jax.storage.array_files import read_arrays, write_arrays
from s3_jax.storage.workdir import Workdir


class AuditRun(Run):
    def __init__(self, workdir: PathLike) -> None:
        super().__init__(workdir)
        if not self._workdir.classifier.exists():
            raise UserError(f"The audit in {self.workdir} is not finished. Run it again.")
        arrays = read_arrays(self._workdir.classifier)
        self._classifier = Classifier(
            Basis(*(arrays[name] for name in Basis._fields)), arrays["bias"]
        )
        config = self._record.config
        self._embedder: Embedder | FeatureLookup = FeatureLookup(self._workdir)
        if has_encoder(self._record):
            self._embedder = Embedder(
                self._workdir, config.model.encoder, config.data.image_size, config.precision
            )

    def _predict_chunks(
        self, chunks: Iterable[np.ndarray], image_count: int, output_name: str
    ) -> np.ndarray:
        empty = np.empty((0, len(self._classifier.basis.centre)), np.float32)
        batches = (batch for chunk in chunks for batch in split_into_tasks(chunk))
        features = np.concatenate([empty, *map(self._embedder.embed, batches)])
        if output_name == "features":
            return features
        return self._classifier.compute_probabilities(features)

    def _create_exportable_classifier(self) -> ExportableClassifier:
        if isinstance(self._embedder, FeatureLookup):
            raise UserError(
                f"The audit in {self.workdir} used --embeddings, so it has no encoder to export. "
                "Audit with --encoder."
            )
        extractor = self._embedder.extractor.clone(dtype=np.float32)
        variables = jax.device_get(self._embedder.variables)

        def compute_probabilities(images: jax.Array) -> jax.Array:
            features: Any = extractor.apply(variables, images)
            return jax.nn.softmax(self._classifier.compute_logits(features))

        weights = flatten_dict(variables, sep="/")
        weights = {path: array for path, array in weights.items() if "/encoder/" in path}
        for name, array in _get_named_arrays(self._classifier).items():
            weights[f"audit/{name}"] = array
        return ExportableClassifier(self._record, compute_probabilities, weights)

    def __repr__(self) -> str:
        return f"Run({str(self.workdir)!r}, an audit)"


def write_classifier(workdir: Workdir, classifier: Classifier) -> None:
    write_arrays(workdir.classifier, _get_named_arrays(classifier))


def _get_named_arrays(classifier: Classifier) -> dict[str, np.ndarray]:
    return {**classifier.basis._asdict(), "bias": classifier.bias}
