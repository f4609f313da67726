"""`Objective`: the views of a step, and the loss that is computed on them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
from jax.typing import ArrayLike

from s3_jax.config import Config
from s3_jax.config.registry import Registry
from s3_jax.method.mixup import Mixing, NoMixing
from s3_jax.models.network import Network
from s3_jax.training.registration import create_part_decorator

# The B samples that the selector has drawn, or B from a shuffle of all the epoch's samples.
type Source = Literal["supervised", "shuffled"]


class Batch(NamedTuple):
    """A step's images, with values from 0 to 255. The V views of each sample are adjacent."""

    images: jax.Array  # [B·V, H, W, 3] the supervised views: x_m of Eq. 5 under MixUp
    targets: jax.Array  # [B·V, K] the selector's, before mixing; all zeros if none is clean
    labels: jax.Array  # [B·V] the working labels, before mixing
    clean: jax.Array  # [B·V] the entries of the clean mask
    sample_indices: jax.Array  # [B·V] into the training split
    mixing: Mixing | NoMixing  # `mixing.apply(targets)` mixes them as `images` were mixed
    strong: Any  # [B·len(strong_views), H, W, 3], or None without `Objective.strong_views`
    weak: Any  # [B·len(weak_views), H, W, 3], or None without `Objective.weak_views`


class ObjectiveOutput(NamedTuple):
    """The step minimizes `supervised_loss + auxiliary_weight * auxiliary_loss`."""

    logits: jax.Array  # [B·V, K] of `batch.images`
    supervised_loss: jax.Array  # logged as cross_entropy_loss
    auxiliary_loss: ArrayLike = 0.0  # logged as consistency_loss
    auxiliary_weight: float = 1.0
    state: Any = None  # the next step's, with the shapes that `Objective.create_state` gave it


class Objective(ABC):
    """A subclass defines `compute_losses`.

    It is built once for a run, and keeps nothing that changes in its attributes: its state is in
    the `TrainState`, which is saved.
    """

    fields: tuple[str, ...] = ()  # the config fields it uses. "mixup.alpha" turns MixUp on.
    overridden_fields: tuple[str, ...] = ()  # the selector's fields that it leaves without effect
    strong_views: tuple[Source, ...] = ()  # one more strong view of each, in `batch.strong`
    weak_views: tuple[Source, ...] = ()  # one more weak view of each, in `batch.weak`
    frozen_heads: tuple[str, ...] = ()  # the heads that not even weight decay updates

    def __init__(self, config: Config, class_count: int) -> None:
        self.config, self.class_count = config, class_count
        self.mixup_alpha = config.mixup.alpha if "mixup.alpha" in self.fields else 0.0

    def create_state(self, sample_count: int) -> Any:
        """A pytree of arrays, or None. `sample_count` is the size of the training split."""
        return None

    @abstractmethod
    def compute_losses(self, network: Network, batch: Batch, state: Any) -> ObjectiveOutput:
        """Under `jit` and `grad`. `network(images, train=True)` returns (features, logits)."""

    def choose_supervised_indices(self, selected: jax.Array, shuffled: jax.Array) -> jax.Array:
        """The epoch's supervised batches: the selector's draws, or a shuffle of all samples."""
        return selected

    @property
    def sources(self) -> list[Source]:
        """The batches of B samples that a step reads, in order."""
        return list(dict.fromkeys(("supervised", *self.strong_views, *self.weak_views)))


OBJECTIVES = Registry[type[Objective]]("objective", "objective")


def register_objective[T: type[Objective]](name: str) -> Callable[[T], T]:
    """A decorator that makes a subclass of `Objective` available as `objective=name`."""
    return create_part_decorator(OBJECTIVES, name, Objective)


def create_objective(config: Config, class_count: int) -> Objective:
    return OBJECTIVES[config.objective](config, class_count)
