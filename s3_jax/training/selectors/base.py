"""`Selector`: which samples an epoch trains on, how often, and with which targets."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.config.registry import Registry
from s3_jax.inference.predictor import Outputs
from s3_jax.method.sampling import sample_balanced
from s3_jax.models.initialization import Variables
from s3_jax.training.objectives.base import Objective
from s3_jax.training.registration import create_part_decorator
from s3_jax.training.scores import Metrics
from s3_jax.training.state import StateUpdate, TrainState


class SelectionInputs(NamedTuple):
    """What `Selector.select` gets about the N samples of an epoch."""

    epoch: int  # from 0
    given_labels: np.ndarray  # [N] int32
    reviewed: np.ndarray  # [N] whether a person has confirmed the given label
    infer: Callable[..., Outputs]  # an inference pass, with the state's or the given variables


class Selector(ABC):
    """A subclass defines `select`. The defaults train on the clean samples' working labels.

    It is built once for a run, and keeps nothing that changes in its attributes: its state is in
    the `TrainState`, which is saved. Methods return the fields of that state that they set.
    """

    fields: tuple[str, ...] = ("augment.selection", "sampler.balanced")  # the config fields it uses
    inference_pass_count: float = 1  # mean calls of `inputs.infer` in an epoch, to count FLOPs

    def __init__(self, config: Config, class_count: int, mesh: Mesh) -> None:
        self.config, self.class_count, self.mesh = config, class_count, mesh

    def create_state(self, sample_count: int) -> StateUpdate:
        """Initial values, such as `{"selector_state": np.zeros(sample_count, np.float32)}`."""
        return {}

    def copy_variables(self, variables: Variables) -> StateUpdate:
        """Initial values that are made from the network's, such as a moving average of them."""
        return {}

    def start_from(self, posterior: np.ndarray) -> StateUpdate:
        """With `model.head=probe`: initial values from the audit's `posterior` [N, K]."""
        return {}

    @abstractmethod
    def select(self, state: TrainState, inputs: SelectionInputs) -> StateUpdate:
        """Before each epoch, on the host: the mask `clean` [N], and any working `labels` [N].

        Without `labels`, the working labels are the given ones.
        """

    def sample_indices(
        self, key: jax.Array, state: TrainState, given_labels: jax.Array, draw_count: int
    ) -> jax.Array:
        """Under `jit`: `draw_count` indices from 0 to N - 1, for the epoch's supervised batches."""
        if self.config.sampler.balanced:
            return sample_balanced(key, state.labels, state.clean, self.class_count, draw_count)
        return sample_balanced(key, jnp.zeros_like(state.labels), state.clean, 1, draw_count)

    def compute_targets(
        self, state: TrainState, sample_indices: jax.Array, labels: jax.Array, clean: jax.Array
    ) -> jax.Array:
        """Under `jit`: the targets [B·V, K] of a step's views. The arguments are [B·V]."""
        # A sample that is not clean is drawn only if none is clean. Its target is all zeros.
        return jax.nn.one_hot(jnp.where(clean, labels, -1), self.class_count)

    def update_state(
        self, state: TrainState, sample_indices: jax.Array, logits: jax.Array
    ) -> StateUpdate:
        """Under `jit`, after each step, with the `logits` [B, K] of each sample's first view."""
        return {}

    def validate(self, objective: Objective) -> None:  # noqa: B027
        """Raise a UserError if it cannot run with `self.config` or with `objective`."""

    def get_snapshot_epoch(self, sample_count: int) -> int:
        """The number of epochs after which the features are taken for labels.csv."""
        return self.config.epochs

    def count_flops(self, count: Callable[..., float], outputs: Any) -> float:
        """The FLOPs spent on the abstract `outputs` of a pass, by `count(function, *arguments)`."""
        return 0.0

    def format_metrics(self, metrics: Metrics) -> list[str]:
        """Its parts of the line that is logged after an epoch."""
        parts = [f"selected {metrics['selected']:,}", f"relabelled {metrics['relabelled']:,}"]
        if "pseudo_labelled" in metrics:
            parts.append(f"pseudo-labelled {metrics['pseudo_labelled']:,}")
        if "selection_f1" in metrics:
            parts.append(f"selection F1 {metrics['selection_f1']:.3f}")
        return parts


SELECTORS = Registry[type[Selector]]("selector", "select.method")


def register_selector[T: type[Selector]](name: str) -> Callable[[T], T]:
    """A decorator that makes a subclass of `Selector` available as `select.method=name`."""
    return create_part_decorator(SELECTORS, name, Selector)


def get_selector_name(config: Config) -> str:
    """`select.method`, unless `select.threshold` is 0, which selects every sample."""
    if config.select.threshold > 0:
        return config.select.method
    return "relabel_only" if config.relabel.threshold < 1 else "all"


def create_selector(config: Config, class_count: int, mesh: Mesh) -> Selector:
    return SELECTORS[get_selector_name(config)](config, class_count, mesh)
