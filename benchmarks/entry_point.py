"""The exit status of a benchmark's command, and the settings under which it measures."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from s3_jax.errors import UserError


def run_main(main: Callable[[list[str]], object], arguments: list[str]) -> None:
    # SIGTERM then unwinds the stack too, which stops any worker processes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(arguments)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


@contextmanager
def use_command_line_settings() -> Iterator[None]:
    """The compilation cache and the CPU dispatch of the `s3-jax` command."""
    # The GPU queue's scheduler imports this module, and must not import JAX.
    from s3_jax.runtime.devices import SYNCHRONOUS_DISPATCH, override_jax_config
    from s3_jax.storage.compilation_cache import use_compilation_cache

    with override_jax_config(SYNCHRONOUS_DISPATCH), use_compilation_cache():
        yield
