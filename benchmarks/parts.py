"""The search, the strong view and DINOv2 compared with peers on a CPU, and matmul throughput.

python -m benchmarks.parts [--only matrix search augmentation embedding]
"""

import argparse
import multiprocessing
from collections.abc import Iterator

import jax
import numpy as np
import torch

import s3_jax
from benchmarks.entry_point import use_command_line_settings
from benchmarks.peers.epoch import find_nearest_neighbours
from benchmarks.peers.pillow_views import create_strong_view
from benchmarks.timing import time_interleaved
from s3_jax.augment.policies import CIFAR10
from s3_jax.augment.views import (
    apply_auto_augment,
    apply_weak_augmentation,
    sample_crops,
    sample_operations,
)
from s3_jax.config.schema import validate_config
from s3_jax.inference.predictor import Predictor
from s3_jax.models.factory import build_network_without_data
from s3_jax.models.initialization import initialize_variables
from s3_jax.runtime.allocator import retain_freed_memory
from s3_jax.runtime.devices import create_local_mesh
from s3_jax.runtime.threads import count_usable_cores

Results = Iterator[tuple[str, dict[str, float]]]
_RANDOM = np.random.default_rng(0)


def benchmark_matrix_product() -> Results:
    matrix = _RANDOM.standard_normal((2048, 2048), np.float32)
    multiply = jax.jit(lambda x: x @ x.T[::-1])
    jax_matrix = jax.device_put(matrix)
    torch_matrix = torch.as_tensor(matrix)
    calls = {
        "JAX": lambda: multiply(jax_matrix).block_until_ready(),
        "PyTorch": lambda: torch_matrix @ torch_matrix,
    }
    gflop = 2e-9 * len(matrix) ** 3
    yield "GFLOP/s", {name: gflop / seconds for name, seconds in time_interleaved(calls, 7).items()}


def benchmark_search() -> Results:
    for sample_count, feature_count, k in (
        (50_000, 512, 200),
        (20_000, 128, 50),
        (5000, 2048, 100),
    ):
        yield (
            f"seconds for {sample_count:,} x {feature_count}, k = {k}",
            _time_search(sample_count, feature_count, k),
        )


def _time_search(sample_count: int, feature_count: int, k: int) -> dict[str, float]:
    import faiss

    features = _RANDOM.standard_normal((sample_count, feature_count), np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    index = faiss.IndexFlatIP(feature_count)
    index.add(features)
    calls = {
        "s3_jax.select": lambda: s3_jax.select(features, np.arange(sample_count) % 10, k),
        "faiss": lambda: index.search(features, k),
        "PyTorch": lambda: find_nearest_neighbours(torch.as_tensor(features), k),
    }
    return time_interleaved(calls, 1 if sample_count > 20_000 else 3)


def benchmark_augmentation() -> Results:
    for sample_count, image_size in ((19_200, 32), (768, 224)):
        for allocator, is_retaining in (("default", False), ("training's", True)):
            with retain_freed_memory(is_retaining):
                rates = _measure_view_throughput(sample_count, image_size)
            yield f"strong views a second at {image_size} pixels, {allocator} allocator", rates


def _measure_view_throughput(sample_count: int, image_size: int) -> dict[str, float]:
    batches = _RANDOM.integers(
        256, size=(sample_count // 384, 384, image_size, image_size, 3), dtype=np.uint8
    )

    @jax.jit
    def create_views(key: jax.Array, images: jax.Array) -> jax.Array:
        crops = apply_weak_augmentation(images, sample_crops(key, len(images)), 4, True)
        return apply_auto_augment(crops, *sample_operations(key, CIFAR10, len(images)))

    keys = list(jax.random.split(jax.random.key(0), len(batches)))
    core_count = count_usable_cores()
    with multiprocessing.get_context("spawn").Pool(core_count) as workers:
        calls = {
            "s3-jax": lambda: jax.block_until_ready(list(map(create_views, keys, batches))),
            "Pillow": lambda: workers.map(
                _create_pillow_views, [(sample_count // core_count, image_size)] * core_count
            ),
        }
        time_interleaved(calls, 1)  # warm-up
        return {
            name: sample_count / seconds for name, seconds in time_interleaved(calls, 3).items()
        }


def _create_pillow_views(task: tuple[int, int]) -> None:
    """No pixels pass between the processes, which favours Pillow."""
    sample_count, image_size = task
    pixels = _RANDOM.integers(256, size=(image_size, image_size, 3), dtype=np.uint8)
    for _ in range(sample_count):
        np.asarray(create_strong_view(pixels))


def benchmark_embedding() -> Results:
    for image_size in (224, 112):
        yield (
            f"DINOv2 images a second at {image_size} pixels",
            _measure_embedding_throughput(image_size),
        )


def _measure_embedding_throughput(image_size: int) -> dict[str, float]:
    from transformers import Dinov2Config, Dinov2Model

    from benchmarks.peers.onnx_sessions import create_sessions

    batches = _RANDOM.integers(256, size=(6, 4, image_size, image_size, 3), dtype=np.uint8)
    config = validate_config({"model.encoder": "dinov2_small"})
    mesh = create_local_mesh()
    network = build_network_without_data(config, 2, mesh)
    variables = jax.device_put(initialize_variables(network, (image_size, image_size, 3), seed=0))
    predictor = Predictor(network, config, mesh)
    torch_model = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
    inputs = np.ascontiguousarray(batches.transpose(0, 1, 4, 2, 3) / np.float32(64))
    session, int8_session = create_sessions(torch_model.eval(), inputs[0])
    calls = {
        "s3-jax": lambda: list(predictor.predict_from_host(variables, batches, 4, "features")),
        "PyTorch": lambda: [torch_model(torch.as_tensor(batch)) for batch in inputs],
        "ONNX Runtime": lambda: [session.run(None, {"pixels": batch}) for batch in inputs],
        "with int8": lambda: [int8_session.run(None, {"pixels": batch}) for batch in inputs],
    }
    with torch.inference_mode():
        return {name: 24 / seconds for name, seconds in time_interleaved(calls, 5).items()}


if __name__ == "__main__":
    parts = {
        "matrix": benchmark_matrix_product,
        "search": benchmark_search,
        "augmentation": benchmark_augmentation,
        "embedding": benchmark_embedding,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    with use_command_line_settings():
        for part in parser.parse_args().only:
            for metric, values in parts[part]():
                cells = ", ".join(f"{name} {value:,.2f}" for name, value in values.items())
                print(f"{metric}: {cells}", flush=True)
