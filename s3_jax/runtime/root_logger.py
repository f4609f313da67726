"""Keeps absl, through which Orbax and Grain log, from configuring the host's root logger."""

import logging
from collections.abc import Iterator

from s3_jax.runtime.shared_context import shared_contextmanager


@shared_contextmanager
def preserve_root_logger() -> Iterator[None]:
    """absl calls `basicConfig` if there is no root handler. `lastResort` acts as if none were."""
    handler = logging.lastResort or logging.NullHandler()
    if logging.root.handlers:
        yield
        return
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
