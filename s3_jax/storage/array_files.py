"""safetensors files with a checksum in their metadata."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from s3_jax.errors import UserError
from s3_jax.storage.checksums import compute_checksum
from s3_jax.storage.files import replace_file


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    replace_file(path, save(contiguous, metadata=_create_metadata(contiguous)))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if file.metadata() not in (None, _create_metadata(arrays)):
                raise ValueError("Checksum mismatch.")
    except (SafetensorError, OSError, ValueError) as error:
        raise UserError(
            f"{path} cannot be read. Delete it, and repeat the command that wrote the workdir."
        ) from error
    return arrays


def _create_metadata(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    def generate_chunks() -> Iterator[bytes]:
        for name, array in sorted(arrays.items()):
            yield f"{name} {array.dtype} {array.shape}".encode()
            yield array.tobytes()

    return {"checksum": str(compute_checksum(generate_chunks()))}
