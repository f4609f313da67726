"""HTTP transfer of one file, with retries and resumption by range requests."""

import time
from http import HTTPStatus
from pathlib import Path

import requests

from s3_jax.runtime.messages import ProgressBar, should_show_progress
from s3_jax.runtime.retries import call_with_retries, is_transient_status

SOCKET_TIMEOUT_SECONDS = 30.0
THROUGHPUT_WINDOW_SECONDS = 20.0
_CHUNK_BYTES = 2**14  # small, because throughput is checked only between chunks


class TransferError(Exception):
    """The server or the network failed. Local I/O errors remain OSError."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class SlowTransferError(TransferError):
    def __init__(self, bytes_per_second: float) -> None:
        super().__init__(f"throughput is only {bytes_per_second / 1000:,.0f} kB/s")
        self.bytes_per_second = bytes_per_second


def fetch_url(url: str, path: Path, min_bytes_per_second: float = 0) -> None:
    """Complete the file at `path`, which may hold a prefix of it. The caller verifies the content.

    Raises:
        SlowTransferError: the throughput over one window, including the time spent on retries,
            was below `min_bytes_per_second`. The received bytes stay in `path`.
        TransferError: a permanent failure, or too many consecutive attempts without progress.
    """
    path.touch()
    transfer = _Transfer(url, path, min_bytes_per_second)
    complete = False
    while not complete:
        complete = call_with_retries(
            transfer.advance, lambda error: isinstance(error, TransferError) and error.transient
        )


class _Transfer:
    def __init__(self, url: str, path: Path, min_bytes_per_second: float) -> None:
        self._url, self._path, self._min_bytes_per_second = url, path, min_bytes_per_second
        # Progress is measured against the maximum: a server that ignores Range restarts at 0.
        self._max_size = path.stat().st_size
        self._reset_throughput_window()

    def advance(self) -> bool:
        """One request. Returns whether the file is complete, and raises if it made no progress."""
        previous_max_size = self._max_size
        self._check_throughput()
        try:
            self._request_remainder()
        except requests.RequestException as error:
            if self._max_size > previous_max_size:
                return False
            raise TransferError(_describe_root_cause(error), transient=True) from error
        return True

    def _request_remainder(self) -> None:
        offset = self._path.stat().st_size
        headers = {"Accept-Encoding": "identity"}  # Range counts encoded bytes
        if offset:
            headers["Range"] = f"bytes={offset}-"
        with requests.get(
            self._url, headers=headers, stream=True, timeout=SOCKET_TIMEOUT_SECONDS
        ) as response:
            status = response.status_code
            if offset and status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return  # no bytes follow `offset`
            if not response.ok:
                raise TransferError(f"HTTP {status} {response.reason}", is_transient_status(status))
            self._write_body(response, offset if status == HTTPStatus.PARTIAL_CONTENT else 0)

    def _write_body(self, response: requests.Response, offset: int) -> None:
        length = response.headers.get("Content-Length", "")
        bar = ProgressBar(
            desc=self._path.name,
            total=offset + int(length) if length.isdecimal() else None,
            initial=offset,
            unit="B",
            unit_scale=True,
            leave=False,
            disable=not should_show_progress(),
        )
        with bar, self._path.open("ab" if offset else "wb") as file:
            for chunk in response.iter_content(_CHUNK_BYTES):
                self._check_throughput()  # before the write, so a complete file is never abandoned
                bar.update(file.write(chunk))
                self._max_size = max(self._max_size, file.tell())

    def _reset_throughput_window(self) -> None:
        self._window_start_time, self._window_start_size = time.monotonic(), self._max_size

    def _check_throughput(self) -> None:
        seconds = time.monotonic() - self._window_start_time
        if seconds > THROUGHPUT_WINDOW_SECONDS:
            bytes_per_second = (self._max_size - self._window_start_size) / seconds
            if bytes_per_second < self._min_bytes_per_second:
                raise SlowTransferError(bytes_per_second)
            self._reset_throughput_window()


def _describe_root_cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return getattr(error, "strerror", None) or str(error)
