"""The process-wide settings that hold during a public call, and are restored after it."""

from collections.abc import Iterator
from contextlib import contextmanager

from s3_jax.errors import convert_memory_errors
from s3_jax.runtime.root_logger import preserve_root_logger
from s3_jax.storage.compilation_cache import use_compilation_cache


@contextmanager
def call_scope(memory_advice: str, collective: bool = False) -> Iterator[None]:
    """A context manager or decorator for each public call that uses JAX.

    Args:
        memory_advice: the UserError's advice if an allocation fails.
        collective: whether every process of `jax.distributed` makes the call.
    """
    with (
        convert_memory_errors(memory_advice),
        preserve_root_logger(),
        use_compilation_cache(collective),
    ):
        yield
