"""The FLOPs of training, by XLA's cost analysis of its programs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.data.loader import StreamedBatch
from s3_jax.inference.predictor import classify_sharded
from s3_jax.inference.views import uses_cached_activations
from s3_jax.models.network import Network
from s3_jax.runtime.devices import BATCH_AXIS, get_replicated_sharding
from s3_jax.training.programs import Programs


def count_epoch_flops(
    config: Config, network: Network, image_shape: tuple[int, ...], sample_count: int
) -> float | None:
    """For an epoch of `sample_count` images, stored as `image_shape` [H, W, 3].

    The count is the same on every device. It omits the test split, and blocks whose activations are
    cached. None if JAX has no CPU backend, which alone counts without compiling.
    """
    try:
        mesh = Mesh(np.array(jax.local_devices(backend="cpu")[:1]), (BATCH_AXIS,))
    except RuntimeError:
        return None
    network = replace(network, dtype=np.float32)
    programs = Programs(config, network, mesh)
    state, schedule, key = programs.create_abstract_inputs(sample_count, image_shape)

    def count_flops(function: Callable[..., Any], *arguments: Any) -> float:
        traced = jax.jit(function, in_shardings=get_replicated_sharding(mesh)).trace(*arguments)
        # A loop's body is counted only once, and as lowered for an accelerator there are none.
        return traced.lower(lowering_platforms=("tpu",)).cost_analysis()["flops"]

    def create_abstract_images(image_count: int) -> Any:
        images = jax.ShapeDtypeStruct((image_count, *image_shape), np.uint8)
        if not uses_cached_activations(config):
            return images
        compute_activations = partial(network.apply, method="compute_activations")
        return jax.eval_shape(compute_activations, state.variables, images)

    step_count, step_image_count = schedule.sample_indices.shape
    step_images = StreamedBatch(create_abstract_images(step_image_count))
    step_flops = step_count * count_flops(programs.train_step, state, schedule, step_images)
    if not (pass_count := programs.selector.inference_pass_count):
        return step_flops
    infer = partial(classify_sharded, network=network, config=config, mesh=mesh)
    arguments = (state.variables, create_abstract_images(sample_count), key)
    selector_flops = programs.selector.count_flops(count_flops, jax.eval_shape(infer, *arguments))
    return step_flops + pass_count * (count_flops(infer, *arguments) + selector_flops)


def format_flops(flops: float) -> str:
    unit, size = next(
        (unit, size)
        for unit, size in (("PFLOP", 1e15), ("TFLOP", 1e12), ("GFLOP", 1e9))
        if flops >= size or unit == "GFLOP"
    )
    return f"{flops / size:.3g} {unit}"
