"""Timers for asynchronously dispatched device computations."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from statistics import median
from typing import Any

from s3_jax.runtime.messages import logger

# Called after each dispatch with its number of units (images or steps) and its pending output.
type OnDispatch = Callable[[int, Any], None]


class _MeasurementComplete(Exception):
    pass


class _DispatchTimer:
    """Times dispatches for up to about `seconds`, after `warm_up_count` that include compiling."""

    def __init__(self, seconds: float, warm_up_count: int) -> None:
        self.compile_seconds = 0.0
        self.elapsed_seconds = 0.0
        self.unit_count = 0
        self._dispatch_count = -warm_up_count
        self._next_synchronization = 1
        self._seconds = seconds
        self._start_time = time.perf_counter()

    def record_dispatch(self, unit_count: int, output: Any) -> None:
        self._dispatch_count += 1
        if self._dispatch_count <= 0:
            self.compile_seconds += time.perf_counter() - self._start_time
            output.block_until_ready()
            self._start_time = time.perf_counter()
            return
        self.unit_count += unit_count
        # Each synchronization idles the device, so the interval between them doubles.
        if self._dispatch_count == self._next_synchronization:
            self._next_synchronization *= 2
            output.block_until_ready()
            self.elapsed_seconds = time.perf_counter() - self._start_time
            if self.elapsed_seconds >= self._seconds / 2:
                raise _MeasurementComplete


def time_stage(
    name: str,
    units_per_epoch: int,
    run_stage: Callable[[OnDispatch], object],
    seconds: float,
    warm_up_count: int = 1,
) -> dict[str, Any]:
    """Compile time and seconds per epoch. "scaled" is true if the latter is extrapolated."""
    timer = _DispatchTimer(seconds, warm_up_count)
    with suppress(_MeasurementComplete):
        while True:
            run_stage(timer.record_dispatch)
    stage = {
        "compile_seconds": round(timer.compile_seconds, 2),
        "seconds_an_epoch": round(timer.elapsed_seconds / timer.unit_count * units_per_epoch, 4),
        "scaled": timer.unit_count < units_per_epoch,
    }
    logger.info(f"{name}: {stage}, from {timer.unit_count:,} of {units_per_epoch:,}")
    return stage


def time_interleaved(
    calls: Mapping[str, Callable[[], object]], round_count: int
) -> dict[str, float]:
    """The median seconds of each call. Round-robin order spreads background load over all."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(round_count):
        for name, call in calls.items():
            time.sleep(0.2)  # the previous call's threads spin-wait after it returns
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: median(times) for name, times in seconds.items()}
