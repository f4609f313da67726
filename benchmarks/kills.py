"""Kill runs at random times, resume them, and compare them with an uninterrupted run.

python -m benchmarks.kills [--kills=50] [--seed=0] [--config=NAME] [--config.FIELD=VALUE ...]

The runs alternate between data.placement=stream and data.placement=device.
"""

import argparse
import itertools
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from orbax.checkpoint import v1 as ocp

from s3_jax.training.checkpoints import KEPT_CHECKPOINT_COUNT

_MAIN = Path(__file__).parent.parent / "main.py"
# At this checkpoint interval, a checkpoint write is nearly always in progress.
_FLAGS = ("--config=digits", "--config.epochs=8", "--config.checkpoint_seconds=0.2")


def read_run_outputs(workdir: Path) -> tuple[Any, ...]:
    """The latest checkpoint, the metrics without their timings, and labels.csv."""
    latest_checkpoint = max((workdir / "checkpoints").iterdir(), key=lambda path: int(path.name))
    rows = [{**row, "seconds": 0} for row in read_metrics(workdir)]
    return ocp.load_checkpointables(latest_checkpoint), rows, (workdir / "labels.csv").read_text()


def read_metrics(workdir: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def run_training(flags: list[str], workdir: Path, timeout: float | None = None) -> float | None:
    """The seconds from the first log line to the exit, or None if it was killed at `timeout`."""
    command = [sys.executable, str(_MAIN), *_FLAGS, *flags, f"--workdir={workdir}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        # No file is written before the first log line, so an earlier kill would test nothing.
        stderr = process.stderr.readline()
        start = time.monotonic()
        try:
            stderr += process.communicate(timeout=timeout)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    if process.returncode or "corrupt" in stderr:
        raise RuntimeError(stderr)
    return time.monotonic() - start


def check_killed_workdir(workdir: Path) -> None:
    rows = read_metrics(workdir) if any(workdir.glob("metrics.*")) else []
    epochs = [row["epoch"] for row in rows]
    np.testing.assert_equal(epochs, list(range(1, len(epochs) + 1)))
    # One extra checkpoint may be partly written or partly deleted.
    checkpoint_count = len(list(workdir.glob("checkpoints/*")))
    np.testing.assert_array_less(checkpoint_count, KEPT_CHECKPOINT_COUNT + 2)


def main(arguments: list[str]) -> str:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options, flags = parser.parse_known_args(arguments)
    generator = random.Random(options.seed)
    kill_count = 0
    with tempfile.TemporaryDirectory() as root:
        reference = Path(root, "uninterrupted")
        expected_seconds = run_training(flags, reference) or 0.0
        for run_count in itertools.count(1):
            workdir = Path(root, str(run_count))
            placement = "stream" if run_count % 2 else "device"
            run_flags = [*flags, f"--config.data.placement={placement}"]
            while True:
                should_kill = kill_count < options.kills
                timeout = generator.uniform(0, expected_seconds) if should_kill else None
                if seconds := run_training(run_flags, workdir, timeout):
                    break
                kill_count += 1
                check_killed_workdir(workdir)
            # The compilation cache makes later runs shorter.
            expected_seconds = (expected_seconds + seconds) / 2
            np.testing.assert_equal(read_run_outputs(workdir), read_run_outputs(reference))
            if kill_count == options.kills:
                break
    return f"{kill_count} kills in {run_count} runs, all bit-identical to the uninterrupted run."


if __name__ == "__main__":
    print(main(sys.argv[1:]))
