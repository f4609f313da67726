"""The train state. With the config and the data it determines all that follows."""

from enum import IntEnum
from typing import Any

import jax
import numpy as np
import optax
from clu import metrics
from flax import struct
from flax.training.dynamic_scale import DynamicScale

from s3_jax.config import Config
from s3_jax.errors import UserError
from s3_jax.models.initialization import Variables
from s3_jax.training.optimizers import create_optimizer

LOSS_NAMES = ("loss", "cross_entropy_loss", "consistency_loss")
Losses = metrics.Collection.create(
    **{name: metrics.Average.from_output(name) for name in LOSS_NAMES}
)

type StateUpdate = dict[str, Any]  # new values for fields of `TrainState`, by name
SELECTOR_FIELDS = (
    "labels", "clean", "selector_state", "history", "predictions", "beliefs", "target_offsets",
)  # fmt: skip


class Stream(IntEnum):
    """The purpose of a random key."""

    INFERENCE = 0
    SCHEDULE = 1
    VIEWS = 2
    DROPOUT = 3


class TrainState(struct.PyTreeNode):
    """The field names are keys in the checkpoints."""

    params: Any
    batch_stats: Any
    optimizer: optax.OptState
    loss_scale: DynamicScale  # used under float16 only
    step: jax.Array
    key: jax.Array
    labels: jax.Array  # [N] this epoch's working labels
    clean: jax.Array  # [N] this epoch's clean mask
    losses: metrics.Collection  # summed over this epoch so far

    # Each of these is None unless the run's selector or objective creates it.
    history: Any = None  # [L, N, K] the recent predictions, for relabelling
    predictions: Any = None  # [N, K] the posterior's prediction EMA
    beliefs: Any = None  # [N, K] this epoch's label posterior
    target_offsets: Any = None  # [N, K] the teacher's targets minus `beliefs`
    selector_state: Any = None  # any pytree of arrays, for any other selector
    objective_state: Any = None  # any pytree of arrays

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}


def derive_key(root: jax.Array, stream: Stream, index: jax.Array) -> jax.Array:
    """The key of step or epoch `index`. It depends on no earlier draw, so a resumed run agrees."""
    key = jax.random.wrap_key_data(root, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(key, stream.value), index)


def create_train_state(
    config: Config, variables: Variables, labels: np.ndarray, **part_states: Any
) -> TrainState:
    """The state before the first step. `part_states` are the selector's and objective's fields."""
    scale: dict[str, Any] = {"fin_steps": np.int32(0), "scale": np.float32(2**16)}
    fields: dict[str, Any] = {
        **variables,
        "optimizer": jax.jit(create_optimizer(config).init)(variables["params"]),
        "loss_scale": DynamicScale(**scale),
        "step": np.int32(0),
        "key": np.array([0, config.seed], np.uint32),
        "labels": labels.copy(),
        "clean": np.ones(len(labels), bool),
        "losses": create_empty_losses(),
    }
    return TrainState(**fields | part_states)


def create_empty_losses() -> metrics.Collection:
    shapes = jax.eval_shape(Losses.empty)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)


def validate_selector_fields(update: StateUpdate, method_name: str) -> None:
    """Raise unless `update`, the result of a selector's method, sets only a selector's fields."""
    if not isinstance(update, dict) or update.keys() - set(SELECTOR_FIELDS):
        description = list(update) if isinstance(update, dict) else type(update).__name__
        raise UserError(
            f"{method_name} must return a dict with keys among 'labels', 'clean' and "
            f"'selector_state'; got {description}."
        )


def conform_update(state: TrainState, update: StateUpdate, method_name: str) -> StateUpdate:
    """`update` in the dtypes of `state`. Raises if it would change a structure or a shape."""
    conformed = {}
    for name, value in update.items():
        current = getattr(state, name)
        expected, actual = (jax.tree.map(np.shape, tree) for tree in (current, value))
        if actual != expected:
            raise UserError(
                f"{method_name} returned {name} with shape {actual}, but the state has {expected}. "
                "Shapes are fixed by `create_state`."
            )
        conformed[name] = jax.tree.map(_convert_dtype, value, current)
    return conformed


def _convert_dtype(value: Any, reference: Any) -> Any:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    return array if array.dtype == reference.dtype else array.astype(reference.dtype)
