"""Conversion between a checkpoint's tensors and an encoder's variables."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from s3_jax.errors import UserError
from s3_jax.models.checkpoints.files import CheckpointFiles, open_checkpoint
from s3_jax.models.pretrained import FlatVariables, Pretrained, VariablePath

type Shape = tuple[int, ...]
type GetTensorName = Callable[[VariablePath], str]

# The order of the layers within a fused tensor.
_PART_INDICES = {"query": 0, "key": 1, "value": 2, "gate": 0, "hidden": 1}


class StoredTensors:
    """The tensors of all shards. Each is read when it is asked for."""

    def __init__(self, files: CheckpointFiles) -> None:
        self._files = files
        self._paths: dict[str, Path] = {}
        self.shapes: dict[str, Shape] = {}
        for path in files.weight_files:
            with self._open_file(path) as file:
                for name in file.keys():  # noqa: SIM118
                    self._paths[name] = path
                    self.shapes[name] = tuple(file.get_slice(name).get_shape())

    def find_prefix(self, names: list[str]) -> str:
        """What a larger model, such as a classifier, has put before each of `names`."""
        prefixes = (name.removesuffix(names[0]) for name in self.shapes if name.endswith(names[0]))
        return max(
            sorted(prefixes, key=len),
            key=lambda prefix: sum(prefix + name in self.shapes for name in names),
            default="",
        )

    def read_tensor(self, name: str, shape: Shape) -> np.ndarray:
        """In float32. The stored shape may lack leading axes of length 1."""
        stored = self.shapes.get(name)
        if stored is None or (1,) * (len(shape) - len(stored)) + stored != shape:
            raise UserError(
                f"{self._paths.get(name, self._files.weight_files[0])} has no {name} that fits "
                f"the encoder: expected shape {shape}, got {stored}. {self._files.repair_advice}"
            )
        with self._open_file(self._paths[name]) as file:
            if (dtype := file.get_slice(name).get_dtype()) not in ("F64", "F32", "F16", "BF16"):
                raise UserError(
                    f"{name} in {self._paths[name]} has dtype {dtype}. Quantized checkpoints "
                    "are not supported."
                )
            return file.get_tensor(name).astype(np.float32, copy=False).reshape(shape)

    @contextmanager
    def _open_file(self, path: Path) -> Iterator[Any]:
        try:
            with safe_open(path, "numpy") as file:
                yield file
        except (SafetensorError, OSError) as error:
            advice = self._files.repair_advice
            raise UserError(f"{path} cannot be read ({error}). {advice}") from error


def load_pretrained_variables(
    source: Pretrained, shapes: Mapping[VariablePath, Shape]
) -> FlatVariables:
    """The variables at the paths in `shapes`, in float32 and in Linen's layout."""
    files = open_checkpoint(source.repository, source.revision)
    if source.revision:
        files.resolve_revision()
    tensors, groups = StoredTensors(files), _group_by_tensor(shapes, source.get_tensor_name)
    prefix = tensors.find_prefix(list(groups))
    variables = {}
    for name, paths in groups.items():
        is_kernel, shape = paths[0][-1] == "kernel", shapes[paths[0]]
        if is_kernel:
            shape = (shape[-1], shape[-2], *shape[:-2])  # PyTorch's begin [outputs, inputs]
        tensor = tensors.read_tensor(prefix + name, (len(paths) * shape[0], *shape[1:]))
        for path, part in zip(paths, np.split(tensor, len(paths)), strict=True):
            variable = np.moveaxis(part, (0, 1), (-1, -2)) if is_kernel else part
            variables[path] = np.ascontiguousarray(variable)
    return source.convert(variables)


def convert_to_tensors(
    variables: FlatVariables, get_tensor_name: GetTensorName
) -> dict[str, np.ndarray]:
    """An encoder's `variables` with a checkpoint's names, and in PyTorch's layout."""

    def convert_variable(path: VariablePath) -> np.ndarray:
        variable = variables[path]
        return np.moveaxis(variable, (-1, -2), (0, 1)) if path[-1] == "kernel" else variable

    return {
        name: np.concatenate([convert_variable(path) for path in paths])
        for name, paths in _group_by_tensor(variables, get_tensor_name).items()
    }


def _group_by_tensor(
    paths: Iterable[VariablePath], get_tensor_name: GetTensorName
) -> dict[str, list[VariablePath]]:
    groups: dict[str, list[VariablePath]] = {}
    for path in sorted(paths, key=lambda path: _PART_INDICES.get(path[-2], 0)):
        groups.setdefault(get_tensor_name(path[2:]), []).append(path)
    return groups
