"""The jitted programs of an epoch and their abstract inputs. Neither needs data or a device."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.models.initialization import Variables, get_variable_shapes
from s3_jax.models.network import Network
from s3_jax.runtime.devices import get_replicated_sharding
from s3_jax.training.objectives.base import create_objective
from s3_jax.training.schedule import StepInputs, create_epoch_schedule, sample_epoch_mixings
from s3_jax.training.selectors.base import create_selector
from s3_jax.training.state import (
    TrainState,
    create_train_state,
    derive_key,
    validate_selector_fields,
)
from s3_jax.training.step import train_step


class AbstractInputs(NamedTuple):
    """Pytrees of `jax.ShapeDtypeStruct`."""

    state: TrainState
    schedule: StepInputs
    key: jax.Array


class Programs:
    """It builds the config's selector and objective. `train_step` donates the state it gets."""

    def __init__(self, config: Config, network: Network, mesh: Mesh) -> None:
        self._config, self._network = config, network
        self.selector = selector = create_selector(config, network.class_count, mesh)
        self.objective = objective = create_objective(config, network.class_count)
        jit = partial(jax.jit, out_shardings=get_replicated_sharding(mesh))
        self.train_step = jit(
            partial(train_step, network=network, selector=selector, objective=objective, mesh=mesh),
            donate_argnums=0,
        )
        self._create_unmixed_schedule = jit(
            partial(create_epoch_schedule, config=config, selector=selector, objective=objective)
        )
        self._sample_mixings = jit(sample_epoch_mixings, static_argnums=(1, 2, 3))
        self.derive_key = jit(derive_key, static_argnums=1)

    def create_schedule(self, key: jax.Array, *arguments: Any) -> StepInputs:
        """It takes the arguments of `create_epoch_schedule`."""
        schedule = self._create_unmixed_schedule(key, *arguments)
        if not (alpha := self.objective.mixup_alpha):
            return schedule
        step_count, batch_size = schedule.labels.shape
        view_count = self._config.augment.views * batch_size
        return schedule._replace(mixing=self._sample_mixings(key, alpha, step_count, view_count))

    def create_state(self, variables: Variables, labels: np.ndarray, split_size: int) -> TrainState:
        """`labels` [N] are the first epoch's, from a training split of `split_size` samples."""
        part_states = self.selector.create_state(len(labels))
        validate_selector_fields(part_states, f"{type(self.selector).__name__}.create_state")
        part_states = part_states | self.selector.copy_variables(variables)
        part_states["objective_state"] = self.objective.create_state(split_size)
        part_states = jax.tree.map(_canonicalize, part_states)
        return create_train_state(self._config, variables, labels, **part_states)

    def create_abstract_inputs(
        self, sample_count: int, image_shape: tuple[int, ...]
    ) -> AbstractInputs:
        """For an epoch of `sample_count` images, stored as `image_shape` with `data.margin`."""
        labels = np.zeros(sample_count, np.int32)
        state = jax.eval_shape(
            partial(self.create_state, labels=labels, split_size=sample_count),
            get_variable_shapes(self._network, image_shape, self._config.data.margin),
        )
        key = jax.eval_shape(jax.random.key, 0)
        schedule = jax.eval_shape(self.create_schedule, key, state.labels, state.labels, state, 0)
        return AbstractInputs(state, schedule, key)


def _canonicalize(leaf: Any) -> Any:
    """A Python scalar or a 64-bit array, as the 32-bit array that JAX would make of it."""
    if isinstance(leaf, jax.Array):
        return leaf
    array = np.asarray(leaf)
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)
