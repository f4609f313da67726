"""The wall time of each user operation, as a command (with start-up) and as a Python call.

python -m benchmarks.commands DIRECTORY    # class directories, as from `benchmarks.streaming write`
python -m benchmarks.commands DIRECTORY --repeated-audits

The networks are small, so that the figures show the overhead. Each command runs before its
Python call, which therefore loads its programs from the compilation cache.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import s3_jax
from benchmarks.process_time import measure_seconds

TRAINING_OVERRIDES = {
    "model.encoder": "small_convnet",
    "model.width": 8,
    "data.image_size": 32,
    "epochs": 1,
}
ENCODER = "resnet18"
IMAGE_SIZE = 32
CORRECTION_COUNT = 20


def list_commands(
    directory: str, training_workdir: str, audit_workdir: str
) -> dict[str, list[str]]:
    fields = {**TRAINING_OVERRIDES, "data.path": directory}
    train = ["--config=custom", *(f"--config.{name}={value}" for name, value in fields.items())]
    audit = _list_audit_arguments(directory, audit_workdir)
    return {
        "train": [*train, f"--workdir={training_workdir}"],
        "train, finished already": [*train, f"--workdir={training_workdir}"],
        "evaluate": ["evaluate", training_workdir],
        "predict": ["predict", training_workdir, directory],
        "audit": audit,
        "audit, a second time": audit,
    }


def list_calls(
    directory: str, training_workdir: str, audit_workdir: str
) -> list[Callable[[], object]]:
    """The Python equivalents of `list_commands`, in the same order."""
    config = s3_jax.get_config("custom", TRAINING_OVERRIDES | {"data.path": directory})
    train = partial(s3_jax.train, config, training_workdir)
    audit_images = partial(s3_jax.audit_images, directory, audit_workdir, ENCODER, IMAGE_SIZE)
    return [
        train,
        train,
        lambda: s3_jax.load(training_workdir).evaluate(),
        lambda: s3_jax.load(training_workdir).predict_files(directory),
        audit_images,
        audit_images,
    ]


def time_operations(directory: str) -> Iterator[tuple[str, float, float]]:
    """Yields each operation's name, its seconds as a command, and its seconds as a call."""
    with tempfile.TemporaryDirectory() as root:
        workdirs = [str(Path(root, str(index))) for index in range(4)]
        commands = list_commands(directory, *workdirs[:2])
        calls = list_calls(directory, *workdirs[2:])
        for (name, arguments), call in zip(commands.items(), calls, strict=True):
            yield name, _time_call(partial(_run_command, arguments)), _time_call(call)


def time_repeated_audits(directory: str) -> Iterator[tuple[str, list[float]]]:
    """Yields the wall and CPU seconds of `s3-jax audit` commands that share one workdir."""
    with tempfile.TemporaryDirectory() as root:
        workdir, table = str(Path(root, "workdir")), Path(root, "corrected.csv")

        def time_audit(path: str | Path) -> list[float]:
            with measure_seconds() as seconds:
                _run_command(_list_audit_arguments(str(path), workdir))
            return seconds

        yield "first", time_audit(directory)
        for _ in range(3):
            yield "unchanged", time_audit(directory)
        _write_changed_table(workdir, table)
        yield f"{CORRECTION_COUNT} labels changed", time_audit(table)


def _write_changed_table(workdir: str, path: Path) -> None:
    """The audited table, in which evenly spaced rows have the label of a distant row."""
    _run_command(["correct", workdir, f"--out={path}", "--min-probability=1"])
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    labels = [row["label"] for row in rows]
    for step in range(CORRECTION_COUNT):
        index = step * len(rows) // CORRECTION_COUNT
        rows[index]["label"] = labels[index - len(rows) // 2]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def _list_audit_arguments(path: str, workdir: str) -> list[str]:
    return ["audit", path, f"--workdir={workdir}", f"--encoder={ENCODER}", f"--size={IMAGE_SIZE}"]


def _run_command(arguments: list[str]) -> None:
    command = [sys.executable, "-m", "main", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory")
    parser.add_argument("--repeated-audits", action="store_true")
    flags = parser.parse_args()
    if flags.repeated_audits:
        for name, (seconds, cpu_seconds) in time_repeated_audits(flags.directory):
            print(f"audit, {name}: {seconds:.1f} s, {cpu_seconds:.1f} CPU s", flush=True)
    else:
        for name, command_seconds, call_seconds in time_operations(flags.directory):
            print(f"{name}: command {command_seconds:.1f}, Python {call_seconds:.1f}", flush=True)
