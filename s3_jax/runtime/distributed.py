"""Multi-process training. Only the primary process, of index 0, writes files and logs."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from s3_jax.errors import UserError

_MESSAGE_BYTES = 4096
_SHUTDOWN_TIMEOUT_SECONDS = 30  # how long a failed process waits for the others
_VISIBILITY_TIMEOUT_SECONDS = 65  # NFS caches a directory's attributes for up to 60 by default
_POLL_SECONDS = 0.5


def initialize_distributed(
    coordinator: str | None, process_count: int | None, process_index: int | None
) -> None:
    """If `coordinator` is None, JAX detects the cluster from Slurm, Open MPI or the cloud."""
    options: dict[str, Any] = {}
    if coordinator is not None:
        # JAX's default is every interface, and the service is not authenticated.
        bind_address = os.environ.get("JAX_COORDINATOR_BIND_ADDRESS") or coordinator
        options = {
            "coordinator_bind_address": bind_address,
            "cluster_detection_method": "deactivate",
        }
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(
            coordinator,
            process_count,
            process_index,
            shutdown_timeout_seconds=_SHUTDOWN_TIMEOUT_SECONDS,
            **options,
        )
    except (ValueError, RuntimeError) as error:
        raise UserError(
            f"jax.distributed.initialize failed: {error} Outside Slurm and TPU slices, pass "
            "--coordinator, --processes and --process to each process."
        ) from error


def is_primary_process() -> bool:
    return jax.process_index() == 0


def all_reduce_max(value: int) -> int:
    """The maximum of `value` over all processes. It is a collective: all must call it."""
    return int(process_allgather(np.int32(value)).max())


def revalidate_directory(directory: Path) -> None:
    """Make an NFS client drop the failed lookups that it has cached on the way to `directory`.

    Opening a directory fetches its attributes from the server, whereas `stat` may use the cache.
    """
    for ancestor in (*reversed(directory.parents), directory):
        with suppress(OSError):
            os.scandir(ancestor).close()


def wait_until_visible(path: Path) -> bool:
    """Whether `path`, written by the primary process, becomes visible before the timeout."""
    timeout = 0 if is_primary_process() else _VISIBILITY_TIMEOUT_SECONDS
    deadline = time.monotonic() + timeout
    while True:
        revalidate_directory(path)
        if (exists := path.exists()) or time.monotonic() >= deadline:
            return exists
        time.sleep(_POLL_SECONDS)


def is_shared_directory(directory: Path | None) -> bool:
    """Whether a file created in `directory` is visible to all processes. All must call this."""
    token = all_reduce_max(secrets.randbits(31))
    probe = directory and directory / f".probe-{token}"
    if probe and is_primary_process():
        with suppress(OSError):
            probe.touch()
    all_reduce_max(0)  # a barrier
    is_missing = not (probe and probe.exists())
    is_shared = not all_reduce_max(is_missing)
    if probe and is_primary_process():
        with suppress(OSError):
            probe.unlink()
    return is_shared


@contextmanager
def synchronize_errors() -> Iterator[None]:
    """A barrier at the end of the block, where a UserError of any process is raised in all."""
    try:
        yield
    except UserError as error:
        _gather_error_messages(str(error))
        raise
    for process_index, message in enumerate(_gather_error_messages("")):
        if message:
            raise UserError(f"In process {process_index}: {message}")


@contextmanager
def mute_secondary_processes() -> Iterator[None]:
    if is_primary_process():
        yield
        return
    with open(os.devnull, "w") as null_stream, redirect_stderr(null_stream):
        yield


def _gather_error_messages(local_message: str) -> list[str]:
    if jax.process_count() == 1:
        return [local_message]
    padded = local_message.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
    gathered = process_allgather(np.frombuffer(padded, np.uint8))
    return [buffer.tobytes().decode(errors="ignore").strip() for buffer in gathered]
