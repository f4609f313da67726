"""Defers SIGINT and SIGTERM until a checkpoint has been saved."""

import signal
import threading
from types import FrameType
from typing import Any, Self

import jax

from s3_jax.runtime.distributed import all_reduce_max

_ALL_REDUCE_INTERVAL = 16  # each all-reduce blocks on the devices


class Interrupted(Exception):
    """A signal was received: the training loop should save a checkpoint and stop."""


class DeferredSignals:
    """Records the first signal and re-raises it on exit. A second signal is not deferred."""

    def __init__(self) -> None:
        self._received_signal: int | None = None
        self._check_count = 0
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(signal_number) not in (signal.SIG_IGN, None):
                    self._previous_handlers[signal_number] = signal.signal(
                        signal_number, self._record_signal
                    )
        return self

    def raise_if_interrupted(self) -> None:
        """Raise `Interrupted` if any process has received a signal.

        All processes must stop at the same step, so they all-reduce it at a fixed interval.
        """
        self._check_count += 1
        if jax.process_count() > 1:
            if self._check_count % _ALL_REDUCE_INTERVAL:
                return
            global_signal = all_reduce_max(self._received_signal or 0)
            if not global_signal:
                return
            self._received_signal = global_signal
        if self._received_signal is not None:
            raise Interrupted

    def __exit__(self, exception_type: type | None, *exception_info: object) -> None:
        self._restore_handlers()
        if self._received_signal is not None and exception_type in (None, Interrupted):
            signal.raise_signal(self._received_signal)
            # The host's handler returned without exiting, but the run is still unfinished.
            if exception_type is Interrupted:
                raise KeyboardInterrupt from None

    def _record_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self._received_signal = signal_number
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        for signal_number, handler in self._previous_handlers.items():
            signal.signal(signal_number, handler)
