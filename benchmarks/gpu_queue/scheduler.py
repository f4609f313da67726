"""Runs jobs one at a time, each in a process of its own, while the next ones compile."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks.gpu_queue.job import Job, Settings
from benchmarks.gpu_queue.results import Record, append_record, read_latest_records
from benchmarks.gpu_queue.worker import READY_FILE, RESULT_FILE
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.storage.files import convert_write_errors

RESULTS_FILE = "results.jsonl"
_POLL_SECONDS = 0.05
_ERROR_LINE_COUNT = 8
_CHECKOUT = Path(__file__).parents[2]


def run_queue(jobs: Sequence[Job], settings: Settings, seconds: float, worker_count: int) -> None:
    """Run those of `jobs` that the results do not hold as complete, for at most `seconds`."""
    deadline = time.time() + seconds
    results_path = Path(settings.directory, RESULTS_FILE)
    records = _open_results(results_path, jobs, settings.rehearsal)
    pending = deque(job for job in jobs if records.get(job.name, {}).get("status") != "complete")
    logger.info(f"Results: {results_path}. Jobs complete already: {len(jobs) - len(pending)}.")
    workers = deque[_Worker]()
    failed_names = []
    with ExitStack() as stack:
        while (pending or workers) and time.time() < deadline:
            while pending and len(workers) < worker_count:
                workers.append(stack.enter_context(closing(_Worker(pending.popleft(), settings))))
            record = workers[0].run(deadline, others=list(workers)[1:])
            if record is None:
                break
            append_record(results_path, record)
            logger.info(": ".join([record["job"], record["status"], *record.get("error", [])[-1:]]))
            if record["status"] == "partial":
                break  # it stopped for the deadline
            if record["status"] == "failed":
                failed_names.append(record["job"])
            workers.popleft().close()
    if pending or workers:
        logger.info(
            f"Jobs left: {len(pending) + len(workers)}. The same command continues with them."
        )
    if failed_names:
        raise UserError(f"Failed: {', '.join(failed_names)}. Each job's directory has its log.txt.")


def _open_results(path: Path, jobs: Sequence[Job], rehearsal: bool) -> dict[str, Record]:
    if not path.exists() and any(path.with_name(job.name).exists() for job in jobs):
        # Their finished training runs would be recorded as if they were new.
        raise UserError(f"{path.parent} has jobs but no {path.name}. Choose another --workdir.")
    with convert_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    records = read_latest_records(path)
    if any(record.get("rehearsal") != rehearsal for record in records.values()):
        raise UserError(f"{path} would mix a rehearsal with a full run. Choose another --workdir.")
    return records


class _Worker:
    def __init__(self, job: Job, settings: Settings) -> None:
        self._job = job
        self._rehearsal = settings.rehearsal
        directory = Path(settings.directory, job.name).absolute()
        directory.mkdir(parents=True, exist_ok=True)
        self._ready_path = directory / READY_FILE
        self._result_path = directory / RESULT_FILE
        self._log_path = directory / "log.txt"
        self._ready_path.unlink(missing_ok=True)
        self._result_path.unlink(missing_ok=True)
        # JAX would otherwise reserve most of the GPU's memory in each process.
        environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        for name, value in job.environment.items():
            environment[name] = f"{environment.get(name, '')} {value}".strip()
        with self._log_path.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.gpu_queue.worker"],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=_CHECKOUT,
                env=environment,
                process_group=0,
            )
        self._send_message(
            asdict(job) | {"settings": asdict(replace(settings, directory=str(directory)))}
        )

    def run(self, deadline: float, others: Iterable["_Worker"]) -> Record | None:
        """The job's record, or None if `deadline` came first."""
        logger.info(f"{self._job.name}: running")
        if self._wait_until(self._ready_path.exists, deadline):
            with _suspend_workers(others if self._job.exclusive else []):
                self._send_message(deadline)
                self._wait_until(self._result_path.exists, deadline)

        record: Record = {"job": self._job.name, "rehearsal": self._rehearsal}
        if self._result_path.exists():
            result = json.loads(self._result_path.read_text())
            status = "complete" if result.pop("complete", True) else "partial"
            return record | {"status": status, "result": result}
        if (exit_status := self._process.poll()) is not None:
            lines = self._log_path.read_text(errors="replace").splitlines()[-_ERROR_LINE_COUNT:]
            return record | {"status": "failed", "error": [f"exit status {exit_status}", *lines]}
        if time.time() < deadline:
            error = f"timeout after {self._job.timeout_seconds} s"
            return record | {"status": "failed", "error": [error]}
        return None

    def send_signal(self, signal_number: int) -> None:
        """Signal the whole process group, which includes compilers and data loaders."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal_number)

    def close(self) -> None:
        if self._process.stdin and not self._process.stdin.closed:
            self.send_signal(signal.SIGKILL)  # a training run resumes from its last checkpoint
            self._process.stdin.close()
            self._process.wait()

    def _send_message(self, message: object) -> None:
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # `run` reports that the process has ended
            self._process.stdin.write(f"{json.dumps(message)}\n".encode())

    def _wait_until(self, condition: Callable[[], bool], deadline: float) -> bool:
        if self._job.timeout_seconds is not None:
            deadline = min(deadline, time.time() + self._job.timeout_seconds)
        while not condition() and self._process.poll() is None and time.time() < deadline:
            time.sleep(_POLL_SECONDS)
        return condition()


@contextmanager
def _suspend_workers(workers: Iterable[_Worker]) -> Iterator[None]:
    """Compilers time their candidate kernels on the GPU, which would disturb a measurement."""
    with ExitStack() as stack:
        for worker in workers:
            worker.send_signal(signal.SIGSTOP)
            stack.callback(worker.send_signal, signal.SIGCONT)
        yield
