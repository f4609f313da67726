"""The device's throughput, measured from its pending outputs without stalling it."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import jax

# The host dispatches ahead of the device. With a longer queue, Ctrl-C would be slow to act.
_MAX_QUEUED_SECONDS = 2.0
_MIN_QUEUE_LENGTH = 2


class ThroughputMeter:
    """Every count is in one unit of cost, such as FLOPs."""

    def __init__(self, completed_count: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.completed_count = self._dispatched_count = self._unmeasured_count = completed_count
        self.rate: float | None = None  # units per second
        self.measured_seconds = 0.0  # the time over which `rate` was measured
        self._queue: deque[tuple[float, Any]] = deque()  # jax.Array's stub lacks is_ready
        self._stages: set[str] = set()
        self._clock, self._last_poll_time = clock, clock()

    def record_dispatch(self, stage: str, cost: float, output: jax.Array) -> None:
        """Record a dispatched program, whose `output` is ready once the device has run it."""
        self._dispatched_count += cost
        self._queue.append((self._dispatched_count, output))
        if stage not in self._stages:
            # The program was compiled first. Neither that time counts, nor the work done in it.
            self._stages.add(stage)
            self._unmeasured_count += self._pop_completed()
            self._last_poll_time = self._clock()
        if self._is_queue_too_long() and not self._queue[0][1].is_ready():
            self._queue[0][1].block_until_ready()
        self.poll_outputs()

    def poll_outputs(self) -> None:
        """Update `completed_count` and `rate` with the programs that have run by now."""
        new_count = self._pop_completed()
        now = self._clock()
        self.measured_seconds += now - self._last_poll_time
        self._last_poll_time = now
        if new_count and self.measured_seconds > 0:
            self.rate = (self.completed_count - self._unmeasured_count) / self.measured_seconds

    def _pop_completed(self) -> float:
        previous_count = self.completed_count
        while self._queue and self._queue[0][1].is_ready():
            self.completed_count = self._queue.popleft()[0]
        return self.completed_count - previous_count

    def _is_queue_too_long(self) -> bool:
        if len(self._queue) <= _MIN_QUEUE_LENGTH:
            return False
        pending_count = self._dispatched_count - self.completed_count
        return self.rate is None or pending_count > _MAX_QUEUED_SECONDS * self.rate
