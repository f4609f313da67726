"""The `s3_jax` logger and progress bars. Both write to stderr, which leaves stdout to results."""

import logging
import sys
import threading

from tqdm import tqdm

from s3_jax.errors import escape_control_characters


class ProgressBar(tqdm):
    """A subclass, so that the host's bars keep their own lock."""

    # tqdm's own lock is a semaphore, which Python reports as leaked after SIGTERM.
    _lock = threading.RLock()


class _StderrHandler(logging.Handler):
    """Writes above any progress bar, to the stream that is `sys.stderr` at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        ProgressBar.write(escape_control_characters(self.format(record)), file=sys.stderr)


def _create_logger() -> logging.Logger:
    """A level or a handler that the host has already set on it takes precedence."""
    package_logger = logging.getLogger("s3_jax")
    if package_logger.level == logging.NOTSET:
        package_logger.setLevel(logging.INFO)
    if not package_logger.handlers:
        package_logger.addHandler(_StderrHandler())
        package_logger.propagate = False  # a root handler would print each message again
    return package_logger


logger = _create_logger()


def should_show_progress() -> bool:
    """True at level INFO in a terminal or a notebook. A log file would store every redraw."""
    is_interactive = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    return is_interactive and logger.isEnabledFor(logging.INFO)


def create_progress_bar(image_count: int, description: str) -> tqdm:
    """A progress bar over `image_count` images, displayed after a delay of one second."""
    return ProgressBar(
        total=image_count,
        desc=description,
        unit=" images",
        file=sys.stderr,
        disable=not should_show_progress(),
        leave=False,
        delay=1,
    )
