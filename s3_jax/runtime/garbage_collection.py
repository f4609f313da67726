"""Garbage collector settings for the command's own process. Each saves about a second."""

import atexit
import gc

_ALLOCATIONS_PER_COLLECTION = 50_000  # imports alone allocate about 500,000 permanent objects


def raise_collection_threshold() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)


def skip_collection_at_exit() -> None:
    """Objects in reference cycles are then never finalized."""
    atexit.register(gc.freeze)
