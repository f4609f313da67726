"""Orbax checkpoints. They hold plain arrays, so they restore on any number of devices."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tensorstore
from flax import serialization

from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.runtime.root_logger import preserve_root_logger
from s3_jax.storage.checksums import compute_checksum
from s3_jax.storage.files import convert_write_errors
from s3_jax.storage.workdir import Workdir
from s3_jax.training.scores import Metrics
from s3_jax.training.state import TrainState

with preserve_root_logger():  # Orbax logs on import
    from orbax.checkpoint import v1 as ocp

KEPT_CHECKPOINT_COUNT = 2
# A checkpoint has two parts: the first is enough to predict, and the second is the rest.
MODEL, TRAINING = "model", "training"
_WRITE_FAILURES = (OSError, ValueError)  # TensorStore raises the second
# These fields are left out where they are None, and read as None where a checkpoint lacks them.
_OPTIONAL_FIELDS = ("target_offsets", "selector_state", "objective_state")


@dataclass
class Position:
    """A run's progress. The field names are keys in the checkpoints."""

    rows: list[Metrics] = field(default_factory=list)  # one for each finished epoch
    steps: int = 0  # completed in the current epoch
    seconds: float = 0.0  # spent in the current epoch


class CheckpointWriter:
    def __init__(self, workdir: Workdir) -> None:
        self._directory = workdir.checkpoints
        self._number = max(workdir.checkpoint_numbers, default=0)
        with convert_write_errors(self._directory, _WRITE_FAILURES):
            self._orbax = ocp.training.Checkpointer(
                workdir.checkpoints,
                context=_create_local_context(),
                preservation_policy=ocp.training.preservation_policies.LatestN(
                    KEPT_CHECKPOINT_COUNT
                ),
                cleanup_tmp_directories=True,
                lightweight_initialize=True,
            )

    def save(self, state: TrainState, position: Position) -> None:
        """Copy the state from the device, then write it in the background."""
        # np.array copies, so the next step may overwrite the device's buffers.
        training = jax.tree.map(np.array, jax.device_get(serialization.to_state_dict(state)))
        for name in _OPTIONAL_FIELDS:
            if training[name] is None:
                del training[name]
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(training)):
            raise create_divergence_error(len(position.rows) + (position.steps > 0))
        parts = {MODEL: {name: training.pop(name) for name in state.variables}, TRAINING: training}
        checksums = {name: _compute_part_checksum(part, position) for name, part in parts.items()}
        self._number += 1
        with convert_write_errors(self._directory, _WRITE_FAILURES):
            self._orbax.wait()
            self._orbax.save_checkpointables_async(
                self._number,
                parts,
                force=True,
                custom_metadata={**asdict(position), "checksums": checksums},
            )

    def close(self) -> None:
        """Wait until the last checkpoint is written."""
        with convert_write_errors(self._directory, _WRITE_FAILURES):
            self._orbax.close()


def read_checkpoint(workdir: Workdir, *parts: str) -> tuple[dict[str, Any], Position]:
    """The state's fields in those `parts` of the newest intact checkpoint, and its position."""
    failure = None
    for number in sorted(workdir.checkpoint_numbers, reverse=True):
        directory = workdir.checkpoints / str(number)
        try:
            checkpoint = _read_parts(directory, parts)
        except MemoryError:
            raise
        except Exception as error:  # Orbax and TensorStore raise many types, Exception among them
            failure = error
            continue
        if failure is not None:
            logger.warning(
                f"The newest checkpoint is corrupt, so the one before it is used: {directory}"
            )
        return checkpoint
    raise UserError(
        f"No checkpoint in {workdir.checkpoints} can be read. Restore a copy of that directory, or "
        "start again in another workdir."
    ) from failure


def restore_state(initial_state: TrainState, fields: dict[str, Any]) -> TrainState:
    """A state with the structure of `initial_state` and the values of `read_checkpoint`."""
    for name in _OPTIONAL_FIELDS:
        initial = serialization.to_state_dict(getattr(initial_state, name))
        expected, stored = (jax.tree.map(np.shape, tree) for tree in (initial, fields.get(name)))
        if stored != expected:
            raise UserError(
                f"The checkpoint has {name} with shape {stored}, but `create_state` now gives "
                f"{expected}. Restore the code that started this run, or choose another workdir."
            )
    return serialization.from_state_dict(initial_state, dict.fromkeys(_OPTIONAL_FIELDS) | fields)


def create_divergence_error(epoch: int) -> UserError:
    return UserError(
        f"Training diverged in epoch {epoch}: its numbers are no longer finite, and were not "
        "saved. Start again with a lower --config.optimizer.learning_rate."
    )


def _read_parts(directory: Path, parts: tuple[str, ...]) -> tuple[dict[str, Any], Position]:
    fields: dict[str, Any] = {}
    with _create_local_context():
        stored: Any = ocp.checkpointables_metadata(directory).custom_metadata
        position = Position(stored["rows"], stored["steps"], stored["seconds"])
        for name in parts:
            _validate_readable(directory / name)
            part = ocp.load_checkpointables(directory, {name: None})[name]
            if _compute_part_checksum(part, position) != stored["checksums"][name]:
                raise ValueError(f"The checksum of {directory / name} is wrong.")
            fields |= part
    return fields, position


def _validate_readable(part: Path) -> None:
    """Orbax reads all arrays at once. When one is truncated, the others fail noisily later."""
    files = {"driver": "file", "path": f"{part}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": files}).result()
    for key in store.list().result():
        store.read(key).result()


def _compute_part_checksum(part: dict[str, Any], position: Position) -> int:
    header = json.dumps(asdict(position), sort_keys=True).encode()
    arrays = (np.ascontiguousarray(leaf).data for leaf in jax.tree.leaves(part))
    return compute_checksum([header, *arrays])


def _create_local_context() -> ocp.Context:
    """Every process holds the whole state, so none need wait for another."""
    context, process_index = ocp.Context(), jax.process_index()
    context.multiprocessing.primary_host, context.multiprocessing.active_processes = (
        process_index,
        {process_index},
    )
    context.multiprocessing.barrier_sync_key_prefix = f"process{process_index}"
    return context
