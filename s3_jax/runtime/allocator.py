"""glibc malloc settings that let training steps on a CPU reuse their scratch memory.

XLA allocates the scratch buffer in each step. By default glibc serves a block of that size with a
new `mmap` every time, and the resulting page faults take about a quarter of the step.
"""

import ctypes
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_RETAINING_SETTINGS = {_MMAP_MAX: 0, _TRIM_THRESHOLD: -1}
# `mallopt` disables glibc's dynamic thresholds. These are the upper limits that they would reach.
_STEADY_STATE_SETTINGS = {_MMAP_MAX: 2**16, _MMAP_THRESHOLD: 2**25, _TRIM_THRESHOLD: 2**26}
_INITIAL_SETTINGS = {_MMAP_MAX: 2**16, _MMAP_THRESHOLD: 2**17, _TRIM_THRESHOLD: 2**17}
_TUNABLE_NAMES = {
    _MMAP_MAX: "mmap_max",
    _MMAP_THRESHOLD: "mmap_threshold",
    _TRIM_THRESHOLD: "trim_threshold",
}


@contextmanager
def retain_freed_memory(enabled: bool) -> Iterator[None]:
    """If `enabled`, glibc returns no freed memory to the operating system until the block exits."""
    if not enabled or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for parameter, value in _RETAINING_SETTINGS.items():
        libc.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in _get_host_settings().items():
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)


def _get_host_settings() -> dict[int, int]:
    """The `mallopt` values to restore. glibc has no getter, so they come from the environment."""
    tunables = dict(re.findall(r"glibc\.malloc\.(\w+)=(\w+)", os.environ.get("GLIBC_TUNABLES", "")))
    configured = {}
    for parameter, name in _TUNABLE_NAMES.items():
        text = tunables.get(name) or os.environ.get(f"MALLOC_{name.upper()}_", "")
        with suppress(ValueError):  # unset, or not a number
            configured[parameter] = min(int(text, 0), 2**31 - 1)  # mallopt takes an int
    return _INITIAL_SETTINGS | configured if configured else _STEADY_STATE_SETTINGS
