"""A run's data loaders, and the compiled programs that work on them."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.data.dataset import Dataset, Split
from s3_jax.data.loader import DeviceImages, Loader, should_stream
from s3_jax.data.subsets import sample_epoch_indices
from s3_jax.inference.frozen_pass import FrozenPass
from s3_jax.inference.predictor import OnBatch, Outputs, Predictor
from s3_jax.inference.views import uses_cached_activations
from s3_jax.models.initialization import Variables, initialize_variables
from s3_jax.models.network import Network
from s3_jax.runtime.devices import get_replicated_sharding, replicate_tree, wait_if_simulated
from s3_jax.runtime.messages import logger
from s3_jax.training.comparison import FrozenModel
from s3_jax.training.programs import Programs
from s3_jax.training.schedule import StepInputs, count_steps_per_epoch
from s3_jax.training.selectors.base import SelectionInputs
from s3_jax.training.state import Stream, TrainState, conform_update, validate_selector_fields


class Trainer:
    """A method that returns a state may donate the buffers of the one that it gets.

    No method waits for an accelerator, unless the selector reads an array on the host.
    """

    def __init__(self, config: Config, dataset: Dataset, network: Network, mesh: Mesh) -> None:
        self.config, self.dataset, self.network, self.mesh = config, dataset, network, mesh
        # From an epoch to the indices of its samples in `dataset.pool`.
        self.get_epoch_indices = lru_cache(maxsize=1)(
            partial(sample_epoch_indices, dataset.pool.labels, config.data.epoch_size, config.seed)
        )
        self.epoch_size = len(self.get_epoch_indices(0))
        self.steps_per_epoch = count_steps_per_epoch(config, self.epoch_size)
        self.programs = Programs(config, network, mesh)
        self.selector, self.objective = self.programs.selector, self.programs.objective

        self.predictor = Predictor(network, config, mesh)
        self.image_shape = dataset.train.images.shape[1:]
        is_streamed = should_stream(config, dataset, mesh) or uses_cached_activations(config)
        self.train_loader = Loader(dataset.pool.images, mesh, is_streamed)
        self.test_loader, self.validation_loader = (
            Loader(split.images, mesh, is_streamed) if split else None
            for split in (dataset.test, dataset.validation)
        )
        self.frozen_model: FrozenModel | None = None  # if set, the initial state comes from it

    def prepare_inputs(self, variables: Variables) -> None:
        """Replace the images of each loader by their activations, if the config caches those."""
        if not uses_cached_activations(self.config):
            return
        frozen_pass = FrozenPass(self.network, self.config, variables)

        def create_loader(split: Split) -> Loader:
            return Loader(frozen_pass.cache_activations(split.images), self.mesh, is_streamed=True)

        dataset = self.dataset
        logger.info(f"Running the {self.config.model.frozen_blocks} frozen blocks on each image")
        self.train_loader = create_loader(dataset.pool)
        self.test_loader, self.validation_loader = (
            create_loader(split) if split else None for split in (dataset.test, dataset.validation)
        )

    def replicate(self, tree: Any) -> Any:
        """The NumPy or JAX arrays of `tree`, on every device of the mesh."""

        def replicate_leaf(leaf: Any) -> jax.Array:
            if isinstance(leaf, jax.Array):
                return jax.device_put(leaf, get_replicated_sharding(self.mesh))
            return replicate_tree(leaf, self.mesh)

        return jax.tree.map(replicate_leaf, tree)

    def get_given_labels(self, epoch: int) -> np.ndarray:
        return self.dataset.pool.labels[self.get_epoch_indices(epoch)]

    def initialize_variables(self, to_restore: bool = False) -> Variables:
        """With `to_restore`, a checkpoint will replace them, so no weights are fetched."""
        model = self.config.model
        return initialize_variables(
            self.network,
            self.image_shape,
            self.config.seed,
            pretrained=model.pretrained and not to_restore,
            head_std=model.head_std,
            margin=self.config.data.margin,
        )

    def create_initial_state(self, to_restore: bool = False) -> TrainState:
        """On the host. `to_restore` is that of `initialize_variables`."""
        frozen_model = self.frozen_model
        variables = (
            frozen_model.variables if frozen_model else self.initialize_variables(to_restore)
        )
        labels = self.get_given_labels(0)
        state = self.programs.create_state(variables, labels, len(self.dataset.pool))
        if frozen_model:
            state = state.replace(**self.selector.start_from(frozen_model.posterior))
        return jax.device_get(state)

    def run_inference(
        self,
        state: TrainState,
        epoch: int,
        on_batch: OnBatch | None = None,
        variables: Variables | None = None,
    ) -> Outputs:
        """The features and probabilities of the epoch's samples, in `augment.selection`'s view."""
        key = self.programs.derive_key(state.key, Stream.INFERENCE, epoch)
        indices = self.get_epoch_indices(epoch)
        outputs = self.predictor.predict_split(
            variables or state.variables, self.train_loader, indices, key, on_batch
        )
        return _mask_overflows(outputs) if self.network.dtype == np.float16 else outputs

    def select(self, state: TrainState, epoch: int, infer: Callable[..., Outputs]) -> TrainState:
        """`state` with the epoch's working labels and clean mask. The selector may call `infer`."""
        reviewed = self.dataset.reviewed[self.get_epoch_indices(epoch)]
        inputs = SelectionInputs(epoch, self.get_given_labels(epoch), reviewed, infer)
        update = self.selector.select(state, inputs)
        method_name = f"{type(self.selector).__name__}.select"
        validate_selector_fields(update, method_name)
        update = conform_update(state, {"labels": inputs.given_labels, **update}, method_name)
        return wait_if_simulated(state.replace(**self.replicate(update)), self.mesh)

    def create_schedule(self, state: TrainState, epoch: int) -> StepInputs:
        key = self.programs.derive_key(state.key, Stream.SCHEDULE, epoch)
        schedule = self.programs.create_schedule(
            key, self.get_epoch_indices(epoch), self.get_given_labels(epoch), state, epoch
        )
        if self.frozen_model:
            learning_rates = schedule.learning_rate * self.frozen_model.rate_factor
            schedule = schedule._replace(learning_rate=learning_rates)
        return wait_if_simulated(schedule, self.mesh)

    def train_step(
        self, state: TrainState, schedule: StepInputs, images: DeviceImages
    ) -> tuple[TrainState, jax.Array]:
        return wait_if_simulated(self.programs.train_step(state, schedule, images), self.mesh)

    def predict_test_split(
        self, state: TrainState, on_batch: OnBatch | None = None
    ) -> jax.Array | None:
        """The class probabilities [N, K] of the test split, if there is one."""
        if self.test_loader is None:
            return None
        outputs = self.predictor.predict_split(state.variables, self.test_loader, on_batch=on_batch)
        return outputs.probabilities

    def classify_unlabelled(self, variables: Variables) -> np.ndarray:
        """The most probable class of each sample of `dataset.unlabelled`."""
        indices = np.arange(len(self.dataset.train), len(self.dataset.pool), dtype=np.int32)
        if len(indices) == 0:
            return indices
        outputs = self.predictor.predict_split(variables, self.train_loader, indices)
        return np.asarray(outputs.probabilities).argmax(axis=1)


@partial(jax.jit, donate_argnums=0)
def _mask_overflows(outputs: Outputs) -> Outputs:
    """A sample whose forward pass overflowed gets zero features and a uniform prediction."""
    features, probabilities = outputs
    is_finite = jnp.isfinite(features).all(axis=1) & jnp.isfinite(probabilities).all(axis=1)
    mask, uniform = is_finite[:, None], 1 / probabilities.shape[1]
    return Outputs(jnp.where(mask, features, 0), jnp.where(mask, probabilities, uniform))
