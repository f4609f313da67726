"""Wall time beside CPU time, which other load on the machine affects less."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


def time_process(command: list[str]) -> float:
    """The seconds from the start of the process to its exit."""
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


@contextmanager
def measure_seconds() -> Iterator[list[float]]:
    """Yields a list that gets the block's wall seconds and CPU seconds when it exits."""
    seconds: list[float] = []
    start_cpu, start = _get_cpu_seconds(), time.perf_counter()
    yield seconds
    seconds += time.perf_counter() - start, _get_cpu_seconds() - start_cpu


def _get_cpu_seconds() -> float:
    """Of this process and all its descendants, running or finished."""
    process = psutil.Process()
    total = time.process_time() + sum(process.cpu_times()[2:4])
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total
