"""Thread pools for NumPy and Pillow code on the host."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from s3_jax.runtime.shared_context import shared_contextmanager


def count_usable_cores() -> int:
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    return core_count or 1


@contextmanager
def create_thread_pool() -> Iterator[ThreadPoolExecutor]:
    """One thread per core. BLAS is single-threaded meanwhile, to avoid oversubscription."""
    with _limit_blas_threads(), ThreadPoolExecutor(count_usable_cores()) as pool:
        yield pool


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


@shared_contextmanager
def _limit_blas_threads() -> Iterator[None]:
    with _get_threadpool_controller().limit(limits=1, user_api="blas"):
        yield
