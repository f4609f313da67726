"""Jobs for the scheduler's tests. Each runs in a worker process."""

import os
import time
from pathlib import Path

import psutil


def prepare_success(settings, complete=True):
    def measure(_):
        counter = Path(settings.directory, "calls")
        with counter.open("a") as file:
            file.write("x")
        call_count = len(counter.read_text())
        return {
            "call_count": call_count,
            "complete": complete or call_count > 1,
            "flags": os.environ.get("QUEUE_TEST_FLAGS"),
        }

    return measure


def prepare_exception(_):
    raise RuntimeError("cannot compile")


def prepare_crash(_):
    return lambda _: os.abort()


def prepare_hang(settings):
    Path(settings.directory, "pid").write_text(str(os.getpid()))
    return lambda _: time.sleep(600)


def prepare_observer(settings, other_job):
    """Becomes ready only after `other_job` has, and measures the status of its process."""
    other = Path(settings.directory).with_name(other_job)
    while not (other / "ready").exists():
        time.sleep(0.01)

    def measure(_):
        process = psutil.Process(int((other / "pid").read_text()))
        for _ in range(100):  # signals are delivered asynchronously
            if process.status() != psutil.STATUS_STOPPED:
                time.sleep(0.01)
        return {"suspended": process.status() == psutil.STATUS_STOPPED}

    return measure


def prepare_observed(settings):
    Path(settings.directory, "pid").write_text(str(os.getpid()))
    return lambda _: {}
