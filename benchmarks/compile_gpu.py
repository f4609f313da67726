"""Compile a config's programs for an NVIDIA GPU, without one, and print their kernels as JSON.

pip install -e ".[cuda]"
python -m benchmarks.compile_gpu --config=cifar100 --devices=8

--config.FIELD=VALUE sets any field. No data is read. XLA cannot autotune without the GPU, so the
counts are estimates of what it would run there.
"""

import argparse
import json
import math
import mmap
import re
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies
from jax.extend.mlir import ir
from jax.sharding import Mesh, Sharding

import s3_jax
from benchmarks.entry_point import run_main
from benchmarks.hlo_summary import summarize_hlo
from s3_jax.cli.flags import extract_overrides
from s3_jax.config import Config
from s3_jax.config.schema import validate_config
from s3_jax.data.dataset import Dataset
from s3_jax.data.loader import ResidentImages, StreamedBatch
from s3_jax.data.sample_table import SampleTable
from s3_jax.errors import UserError
from s3_jax.inference.predictor import Predictor, classify_sharded
from s3_jax.models.factory import build_network_without_data
from s3_jax.runtime.devices import BATCH_AXIS, get_batch_sharding, get_replicated_sharding
from s3_jax.storage.files import convert_write_errors, replace_file
from s3_jax.training.auto_fields import resolve_auto_fields
from s3_jax.training.programs import Programs
from s3_jax.training.selectors.base import SelectionInputs

PROGRAM_NAMES = ("step", "inference", "selection")
_MAX_RESIDENT_BYTES = 4 * 10**9  # a 16 GB device streams more images than about this


class DataShape(NamedTuple):
    sample_count: int
    class_count: int
    image_size: int


_DATA_SHAPES = {
    **dict.fromkeys(("cifar10", "cifar10n"), DataShape(50_000, 10, 32)),
    **dict.fromkeys(("cifar100", "cifar100n"), DataShape(50_000, 100, 32)),
    "digits": DataShape(1437, 10, 8),
    "animal10n": DataShape(50_000, 10, 64),
    "webvision": DataShape(66_000, 50, 256),
    "clothing1m": DataShape(1_000_000, 14, 256),
    "custom": DataShape(10_000, 10, 256),
}


def create_gpu_mesh(gpu_name: str, device_count: int) -> Mesh:
    """Devices that can be compiled for but not run on."""
    if not find_spec("jax_plugins") or not (plugin := find_spec("jax_plugins.xla_cuda13")):
        raise UserError('Compiling for a GPU needs the CUDA 13 plugin: pip install -e ".[cuda]"')
    # XLA's descriptions of GPUs are C strings in the plugin, and no API lists them.
    library = Path(str(plugin.origin)).with_name("xla_cuda_plugin.so")
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        offset = data.find(f'device_description_str: "{gpu_name}"'.encode())
        if offset < 0:
            names = re.findall(rb'device_description_str: "(NVIDIA [^"]+)"', data)
            known = b", ".join(sorted(set(names))).decode()
            raise UserError(f"--gpu={gpu_name!r} is not one of the plugin's GPUs: {known}.")
        description = data[data.rfind(b"gpu_device_info", 0, offset) : data.find(b"\0", offset)]
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=description.decode(), topology=f"1x1x{device_count}"
    )
    return Mesh(np.array(topology.devices), (BATCH_AXIS,))


def lower_programs(config: Config, mesh: Mesh) -> Iterator[tuple[str, jax.stages.Lowered]]:
    """Each program that `config` runs, under its name in `PROGRAM_NAMES`."""
    sample_count, class_count, image_size = _DATA_SHAPES[config.data.source]
    images = np.broadcast_to(np.uint8(0), (sample_count, image_size, image_size, 3))
    splits = {"train": (images, np.arange(sample_count) % class_count)}
    dataset = Dataset.from_table(SampleTable.from_arrays(splits, range(class_count)))
    config = resolve_auto_fields(config, dataset, mesh)
    image_size = (config.data.image_size or image_size) + 2 * config.data.margin
    image_shape = (image_size, image_size, 3)
    epoch_size = min(sample_count, config.data.epoch_size or sample_count)

    network = build_network_without_data(config, class_count, mesh)
    programs = Programs(config, network, mesh)
    state, schedule, key = _assign_sharding(
        programs.create_abstract_inputs(epoch_size, image_shape), get_replicated_sharding(mesh)
    )

    def describe_images(image_count: int, sharding: Sharding) -> Any:
        return jax.ShapeDtypeStruct((image_count, *image_shape), np.uint8, sharding=sharding)

    if sample_count * math.prod(image_shape) <= _MAX_RESIDENT_BYTES:
        pixels: Any = ResidentImages(describe_images(sample_count, get_replicated_sharding(mesh)))
    else:
        step_image_count = schedule.sample_indices.shape[1]
        step_sharding = get_batch_sharding(mesh, step_image_count)
        pixels = StreamedBatch(describe_images(step_image_count, step_sharding))
    yield "step", programs.train_step.lower(state, schedule, pixels)

    infer_batch = jax.jit(partial(classify_sharded, network=network, config=config, mesh=mesh))
    batch_size = Predictor(network, config, mesh).batch_size
    batch = describe_images(batch_size, get_batch_sharding(mesh, batch_size))
    yield "inference", infer_batch.lower(state.variables, batch, key)

    def select_samples(
        state: Any, outputs: Any, given_labels: Any, reviewed: Any, epoch: Any
    ) -> Any:
        inputs = SelectionInputs(epoch, given_labels, reviewed, lambda: outputs)
        return state.replace(**programs.selector.select(state, inputs))

    if programs.selector.inference_pass_count:
        epoch_images = describe_images(epoch_size, get_replicated_sharding(mesh))
        outputs = jax.eval_shape(infer_batch, state.variables, epoch_images, key)
        arguments = (
            state,
            _assign_sharding(outputs, get_replicated_sharding(mesh)),
            state.labels,
            state.clean,
            state.step,
        )
        yield "selection", jax.jit(select_samples, donate_argnums=0).lower(*arguments)


def _compile_without_driver(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """cuDNN builds its attention kernels only with a driver, so their calls are left opaque."""

    def rename_attention(operation: ir.Operation) -> ir.WalkResult:
        if operation.name == "stablehlo.custom_call":
            target = ir.StringAttr(operation.attributes["call_target_name"]).value
            if target.startswith("__cudnn$fmha"):
                renamed = ir.StringAttr.get(f"mock{target}", operation.context)
                operation.attributes["call_target_name"] = renamed
        return ir.WalkResult.ADVANCE

    module: Any = lowered.compiler_ir()
    module.operation.walk(rename_attention)
    return lowered.compile({"xla_gpu_mock_custom_calls": True})


def _assign_sharding(tree: Any, sharding: Sharding) -> Any:
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree
    )


def _get_peak_bytes(compiled: Any) -> int:
    """On each device: the arguments, the results that do not reuse them, and the temporaries."""
    memory = compiled.memory_analysis()
    new_results = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return memory.argument_size_in_bytes + new_results + memory.temp_size_in_bytes


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("--config", default="cifar100")
    parser.add_argument("--devices", type=int, default=1, choices=range(1, 9))
    parser.add_argument("--gpu", default="NVIDIA H100 80GB HBM3", help="default: %(default)s")
    parser.add_argument("--only", choices=PROGRAM_NAMES, help="compile one program")
    parser.add_argument("--hlo-directory", type=Path, help="write each program's text here")
    arguments, overrides = extract_overrides(arguments)
    flags = parser.parse_args(arguments)

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", flags.devices)  # the choice of attention reads it
    # Without a GPU, a cached program cannot be loaded.
    jax.config.update("jax_enable_compilation_cache", False)
    config = validate_config(s3_jax.get_config(flags.config, overrides))
    if flags.hlo_directory:
        with convert_write_errors(flags.hlo_directory):
            flags.hlo_directory.mkdir(parents=True, exist_ok=True)
    report = {}
    for name, lowered in lower_programs(config, create_gpu_mesh(flags.gpu, flags.devices)):
        if flags.only in (None, name):
            compiled = _compile_without_driver(lowered)
            hlo_text = compiled.as_text() or ""
            report[name] = {"peak_bytes": _get_peak_bytes(compiled), **summarize_hlo(hlo_text)}
            if flags.hlo_directory:
                replace_file(flags.hlo_directory / f"{name}.hlo", hlo_text.encode())
        if flags.only == name:
            break
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    run_main(main, sys.argv[1:])
