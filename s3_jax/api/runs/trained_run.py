"""A training run's workdir, at its newest checkpoint, or with the frozen model that beat it."""

from collections.abc import Iterable

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from s3_jax.api.runs.exportable import ExportableClassifier
from s3_jax.api.runs.run import PathLike, Run
from s3_jax.data.sample_table import SampleTable
from s3_jax.errors import UserError
from s3_jax.inference.predictor import Predictor, classify_images
from s3_jax.models.factory import build_network
from s3_jax.models.initialization import Variables, drop_heads
from s3_jax.runtime.devices import create_local_mesh, get_replicated_sharding
from s3_jax.training.checkpoints import MODEL, read_checkpoint
from s3_jax.training.comparison import FROZEN, read_comparison, read_frozen_model
from s3_jax.training.scores import Metrics


class TrainedRun(Run):
    def __init__(
        self,
        workdir: PathLike,
        array_table: SampleTable | None = None,
        final_state: tuple[Variables, list[Metrics]] | None = None,
    ) -> None:
        """`final_state`, the variables and the metrics, saves reading the checkpoint."""
        super().__init__(workdir, array_table)
        if not self._workdir.checkpoint_numbers:
            raise UserError(
                f"{self.workdir} has no checkpoint: none is written yet, or they were deleted."
            )
        if final_state is None:
            variables, position = read_checkpoint(self._workdir, MODEL)
            comparison = read_comparison(self._workdir)
            if comparison and comparison.delivered == FROZEN:
                variables = read_frozen_model(self._workdir).variables
            final_state = variables, position.rows
        variables, self.metrics = final_state
        mesh = create_local_mesh()
        self._variables = jax.device_put(variables, get_replicated_sharding(mesh))
        self._network = build_network(self._record, mesh)
        self._predictor = Predictor(self._network, self._record.config, mesh)

    def _predict_chunks(
        self, chunks: Iterable[np.ndarray], image_count: int, output_name: str
    ) -> np.ndarray:
        predictor, variables = self._predictor, self._variables
        batches = list(predictor.predict_from_host(variables, chunks, image_count, output_name))
        if not batches:
            return predictor.create_empty_output(variables, self._image_size, output_name)
        return np.concatenate(batches)

    def _create_exportable_classifier(self) -> ExportableClassifier:
        network, config = self._network.clone(dtype=np.float32), self._record.config
        variables = drop_heads(jax.device_get(self._variables), "projector", "predictor")

        def compute_probabilities(images: jax.Array) -> jax.Array:
            return classify_images(variables, images, None, network, config).probabilities

        return ExportableClassifier(
            self._record, compute_probabilities, flatten_dict(variables, sep="/")
        )

    def __repr__(self) -> str:
        return f"Run({str(self.workdir)!r}, {len(self.metrics)} of {self.config.epochs} epochs)"
