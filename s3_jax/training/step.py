"""The second stage of Figure 2: one step of training (Section 3.4)."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.data.loader import DeviceImages
from s3_jax.errors import UserError
from s3_jax.method.losses import compute_total_loss
from s3_jax.models.network import Network
from s3_jax.training.objectives.base import Batch, Objective, ObjectiveOutput
from s3_jax.training.optimizers import create_optimizer
from s3_jax.training.schedule import StepInputs
from s3_jax.training.selectors.base import Selector
from s3_jax.training.state import (
    Losses,
    StateUpdate,
    Stream,
    TrainState,
    conform_update,
    derive_key,
    validate_selector_fields,
)
from s3_jax.training.views import create_views


def train_step(
    state: TrainState,
    schedule: StepInputs,
    images: DeviceImages,
    *,
    network: Network,
    selector: Selector,
    objective: Objective,
    mesh: Mesh,
) -> tuple[TrainState, jax.Array]:
    """The next state and the loss. `state.step` determines the entry of `schedule` that is used."""
    inputs = jax.tree.map(lambda steps: steps[state.step % len(steps)], schedule)
    batch = create_batch(state, inputs, images, selector, objective, mesh)
    next_state, loss, logits = apply_gradients(
        state, batch, inputs.learning_rate, network, objective
    )

    config = objective.config
    first_view_logits = logits[:: config.augment.views]
    sample_indices = inputs.sample_indices[: config.batch_size]
    update = selector.update_state(state, sample_indices, first_view_logits)
    method_name = f"{type(selector).__name__}.update_state"
    validate_selector_fields(update, method_name)
    update = conform_update(state, update, method_name)
    if network.dtype == jnp.float16:
        update = _revert_unless(_is_finite(first_view_logits), update, state)
    return next_state.replace(**update), loss


def create_batch(
    state: TrainState,
    inputs: StepInputs,
    images: DeviceImages,
    selector: Selector,
    objective: Objective,
    mesh: Mesh,
) -> Batch:
    """The objective's views of the samples in `inputs`, with the selector's targets."""
    config = objective.config
    key = derive_key(state.key, Stream.VIEWS, state.step)
    views = create_views(key, inputs, images, objective, mesh)
    sample_indices, labels, clean = (
        values.repeat(config.augment.views)
        for values in (inputs.sample_indices[: config.batch_size], inputs.labels, inputs.clean)
    )
    return Batch(
        targets=selector.compute_targets(state, sample_indices, labels, clean),
        labels=labels,
        clean=clean,
        sample_indices=sample_indices,
        **views._asdict(),
    )


def apply_gradients(
    state: TrainState,
    batch: Batch,
    learning_rate: jax.Array,
    network: Network,
    objective: Objective,
) -> tuple[TrainState, jax.Array, jax.Array]:
    """The next state, the loss, and the logits [B·V, K] of `batch.images`."""

    def compute_loss(params: Any) -> tuple[jax.Array, tuple[ObjectiveOutput, Any]]:
        output: Any
        output, mutated = network.apply(
            {"params": params, "batch_stats": state.batch_stats},
            method=lambda bound: objective.compute_losses(bound, batch, state.objective_state),
            mutable="batch_stats",
            rngs={"dropout": derive_key(state.key, Stream.DROPOUT, state.step)},
        )
        _validate_output(output, objective)
        loss = compute_total_loss(
            output.supervised_loss, output.auxiliary_loss, output.auxiliary_weight
        )
        return loss, (output, mutated["batch_stats"])

    is_float16 = network.dtype == jnp.float16
    if is_float16:
        differentiate = state.loss_scale.value_and_grad(compute_loss, has_aux=True)
        loss_scale, is_gradient_finite, result, gradients = differentiate(state.params)
    else:
        result, gradients = jax.value_and_grad(compute_loss, has_aux=True)(state.params)
    loss, (output, batch_stats) = result

    frozen_names = (*objective.frozen_heads, *network.frozen_names)
    optimizer_update = _update_parameters(
        state, gradients, learning_rate, objective.config, frozen_names
    )
    step_losses = Losses.single_from_model_output(
        loss=loss,
        cross_entropy_loss=output.supervised_loss,
        consistency_loss=jnp.asarray(output.auxiliary_loss),
    )
    method_name = f"{type(objective).__name__}.compute_losses"
    forward_update = {
        "batch_stats": batch_stats,
        "losses": state.losses.merge(step_losses),
        **conform_update(state, {"objective_state": output.state}, method_name),
    }
    if is_float16:
        # A forward overflow is independent of the loss scale, and discards the whole step. An
        # epoch with no other steps has no mean loss, and is reported as diverged.
        is_forward_finite = _is_finite((loss, batch_stats))
        forward_update["loss_scale"] = loss_scale
        forward_update = _revert_unless(is_forward_finite, forward_update, state)
        # If only the scaled gradient overflows, the step is skipped and the scale is lowered.
        is_finite = is_gradient_finite & is_forward_finite
        optimizer_update = _revert_unless(is_finite, optimizer_update, state)
    next_state = state.replace(step=state.step + 1, **forward_update, **optimizer_update)
    return next_state, loss, output.logits


def _update_parameters(
    state: TrainState,
    gradients: Any,
    learning_rate: jax.Array,
    config: Config,
    frozen_names: tuple[str, ...],
) -> StateUpdate:
    """The new `params` and `optimizer`, unchanged at each path that has one of `frozen_names`."""
    transformation = create_optimizer(config)
    direction, optimizer = transformation.update(gradients, state.optimizer, state.params)
    params = optax.apply_updates(state.params, optax.tree.scale(-learning_rate, direction))
    frozen_keys = set(map(jax.tree_util.DictKey, frozen_names))
    return jax.tree.map_with_path(
        lambda path, new, old: old if frozen_keys.intersection(path) else new,
        {"params": params, "optimizer": optimizer},
        {"params": state.params, "optimizer": state.optimizer},
    )


def _validate_output(output: Any, objective: Objective) -> None:
    is_valid = isinstance(output, ObjectiveOutput) and (
        jnp.ndim(output.supervised_loss) == jnp.ndim(output.auxiliary_loss) == 0
    )
    if not is_valid:
        raise UserError(
            f"{type(objective).__name__}.compute_losses must return s3_jax.ObjectiveOutput(logits, "
            f"supervised_loss), with scalar losses; got shapes {jax.tree.map(jnp.shape, output)}."
        )


def _revert_unless(condition: jax.Array, update: StateUpdate, state: TrainState) -> StateUpdate:
    """`update` if `condition` holds, else the values that `state` has for the same fields."""
    return optax.tree.where(condition, update, {name: getattr(state, name) for name in update})


def _is_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
