"""Measure s3-jax on the available device.

python -m benchmarks.gpu --minutes=9 --data=DATA

runs a queue of jobs in priority order, and appends each result to a JSON Lines file. The same
command skips the jobs that are complete there, and resumes a run that the deadline stopped.

python -m benchmarks.gpu
python -m benchmarks.gpu --train-seconds=300 --config=cifar10 --config.data.path=DATA

time one config, and print JSON. --config.FIELD=VALUE sets any field. Without data.path, random
pixels replace CIFAR's.
"""

import argparse
import json
import sys
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.entry_point import run_main
from benchmarks.gpu_queue.catalogue import list_jobs
from benchmarks.gpu_queue.job import Settings
from benchmarks.gpu_queue.scheduler import run_queue
from s3_jax.cli.flags import extract_overrides
from s3_jax.errors import UserError
from s3_jax.runtime.threads import count_usable_cores

_CORES_PER_WORKER = 3
_MAX_WORKER_COUNT = 6  # each holds a few gigabytes of the device's memory


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    queue = parser.add_argument_group("the queue")
    queue.add_argument("--minutes", type=float, help="the deadline")
    queue.add_argument("--data", type=Path, help="holds both CIFARs, unpacked; default: download")
    queue.add_argument("--workdir", type=Path, help="default: runs/gpu, or runs/gpu-rehearsal")
    queue.add_argument("--only", nargs="+", metavar="PATTERN", help="jobs, such as 'epoch-*'")
    queue.add_argument("--workers", type=int, help="jobs that are prepared at the same time")
    queue.add_argument("--rehearse", action="store_true", help="every job, small enough for a CPU")
    single = parser.add_argument_group("one config")
    single.add_argument("--config", help="default: cifar100")
    single.add_argument("--stage-seconds", type=float, default=6, help="spent timing each stage")
    single.add_argument("--train-seconds", type=float, help="train this long, and report accuracy")
    arguments, overrides = extract_overrides(arguments)
    flags = parser.parse_args(arguments)

    if flags.minutes is not None:
        if overrides or flags.config or flags.train_seconds:
            raise UserError("--minutes runs fixed jobs, and takes no --config or --train-seconds.")
        _run_queue(flags)
    elif flags.data or flags.workdir or flags.only or flags.rehearse:
        raise UserError("The queue needs --minutes.")
    else:
        from benchmarks.config_timing import time_config  # the scheduler must not import JAX

        name = flags.config or "cifar100"
        report = time_config(name, overrides, flags.stage_seconds, flags.train_seconds)
        print(json.dumps(report, indent=2))


def _run_queue(flags: argparse.Namespace) -> None:
    if not flags.minutes > 0 or (flags.workers is not None and flags.workers < 1):
        raise UserError("--minutes and --workers must be positive.")
    if flags.data and not flags.data.is_dir():
        raise UserError(f"--data={flags.data} is not a directory.")
    jobs = list_jobs()
    patterns = flags.only or ["*"]
    for pattern in patterns:
        if not any(fnmatch(job.name, pattern) for job in jobs):
            job_names = ", ".join(job.name for job in jobs)
            raise UserError(f"--only={pattern} matches none of {job_names}.")
    jobs = [job for job in jobs if any(fnmatch(job.name, pattern) for pattern in patterns)]

    workdir = flags.workdir or Path("runs", "gpu-rehearsal" if flags.rehearse else "gpu")
    settings = Settings(str(workdir), flags.data and str(flags.data.absolute()), flags.rehearse)
    worker_count = min(1 + count_usable_cores() // _CORES_PER_WORKER, _MAX_WORKER_COUNT)
    run_queue(jobs, settings, 60 * flags.minutes, flags.workers or worker_count)


if __name__ == "__main__":
    run_main(main, sys.argv[1:])
