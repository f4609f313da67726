"""Print the results of `benchmarks.gpu` as Markdown tables for the docs.

python -m benchmarks.gpu_tables runs/gpu/results.jsonl
"""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.entry_point import run_main
from benchmarks.gpu_queue.catalogue import PAPER_ACCURACIES, get_paper_job_name, list_jobs
from benchmarks.gpu_queue.job import Result
from benchmarks.gpu_queue.results import Record, read_latest_records

type Row = Sequence[object]

_STAGES = ("sweep", "select", "plan", "steps", "test")
_KERNEL_COUNT = 10
_KERNEL_NAME_LENGTH = 70


def format_tables(records: dict[str, Record]) -> str:
    results = {name: record["result"] for name, record in records.items() if "result" in record}
    platforms = {f"{result['devices']} with {result['library']}" for result in results.values()}
    is_rehearsal = any(record["rehearsal"] for record in records.values())
    summary = f"Measured on {'; '.join(sorted(platforms))}." if results else "Nothing is measured."
    sections = [
        "A rehearsal at a small size: these figures mean nothing." if is_rehearsal else "",
        summary,
        _format_table(
            "An epoch of cifar100",
            ("Seconds", "Inference pass", "Selection", "Schedule", "Steps", "Test", "Epoch"),
            _list_epoch_rows(results),
        ),
        _format_table(
            "The step's kernels",
            ("Kernel", "Launches", "Milliseconds"),
            _list_kernel_rows(results.get("epoch-s3-jax", {}).get("profile")),
        ),
        _format_table(
            "Ways to dispatch the step",
            ("Job", "Seconds for an epoch's steps"),
            (
                (name, f"{result['stages']['steps']['seconds_an_epoch']:.3f}")
                for name, result in results.items()
                if name == "epoch-s3-jax" or name.startswith("step-")
            ),
        ),
        _format_table(
            "Training runs",
            (
                "Job",
                "Epochs",
                "Test accuracy",
                "The paper's",
                "Median epoch",
                "All epochs",
                "Wall time",
            ),
            _list_training_rows(records),
        ),
        _format_table(
            "Files",
            ("Job", "Training images", "Test accuracy", "F1 of the flags", "Wall time"),
            _list_file_rows(results),
        ),
        _describe_resumption(results.get("resume")),
        _describe_missing_jobs(records),
    ]
    return "\n\n".join(filter(None, sections))


def _format_table(title: str, header: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    if len(lines) == 1:
        return ""
    return "\n".join([f"## {title}\n", lines[0], "|---" * len(header) + "|", *lines[1:]])


def _list_epoch_rows(results: dict[str, Result]) -> Iterator[Row]:
    labels = {"s3-jax": "s3-jax", "usual": "PyTorch, usual", "tuned": "PyTorch, tuned"}
    for name, label in labels.items():
        if result := results.get(f"epoch-{name}"):
            seconds = {
                stage: timing["seconds_an_epoch"] for stage, timing in result["stages"].items()
            }
            cells = (f"{seconds[stage]:.3f}" if stage in seconds else "" for stage in _STAGES)
            yield label, *cells, f"{sum(seconds.values()):.2f}"


def _list_kernel_rows(profile: Result | None) -> Iterator[Row]:
    if profile is not None:
        label = f"All; the GPU is idle for {profile['idle_fraction']:.1%} of the step"
        yield label, f"{profile['launch_count']:g}", f"{profile['busy_milliseconds']:.2f}"
        for kernel in profile["kernels"][:_KERNEL_COUNT]:
            name = f"`{kernel['name'][:_KERNEL_NAME_LENGTH]}`"
            yield name, f"{kernel['launch_count']:g}", f"{kernel['milliseconds']:.2f}"


def _list_training_rows(records: dict[str, Record]) -> Iterator[Row]:
    paper = {get_paper_job_name(*key): f"{value}%" for key, value in PAPER_ACCURACIES.items()}
    for name, record in records.items():
        if "last_epoch" in (result := record.get("result", {})):
            last_epoch, resumed_after = result["last_epoch"], result["resumed_after_epoch"]
            resumption = f" after epoch {resumed_after}" if resumed_after else ""
            status_suffix = ", unfinished" if record["status"] == "partial" else ""
            yield (
                name,
                f"{last_epoch['epoch']}{status_suffix}",
                f"{last_epoch['test_accuracy']:.2%}",
                paper.get(name, ""),
                f"{result['median_epoch_seconds']:.2f} s",
                f"{result['training_seconds']:.0f} s",
                f"{result['wall_seconds']:.0f} s{resumption}",
            )


def _list_file_rows(results: dict[str, Result]) -> Iterator[Row]:
    for name, result in results.items():
        if name.startswith("files-"):
            scores = f"{result['test_accuracy']:.2%}", f"{result['flag_f1']:.3f}"
            yield name, f"{result['image_count']:,}", *scores, f"{result['wall_seconds']:.1f} s"


def _describe_resumption(result: Result | None) -> str:
    if result is None:
        return ""
    resumed, uninterrupted = (result[name]["last_epoch"] for name in ("resumed", "uninterrupted"))
    return (
        f"## Resuming\n\nA run that is resumed after its first epoch ends epoch {resumed['epoch']} "
        f"with a loss of {resumed['loss']:.4f}, and an uninterrupted one ends epoch "
        f"{uninterrupted['epoch']} with {uninterrupted['loss']:.4f}. Their weights are "
        f"{'identical' if result['identical_weights'] else 'not identical'}."
    )


def _describe_missing_jobs(records: dict[str, Record]) -> str:
    names = [
        f"{job.name} (failed)" if job.name in records else job.name
        for job in list_jobs()
        if "result" not in records.get(job.name, {})
    ]
    return f"Not measured: {', '.join(names)}." if names else ""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    print(format_tables(read_latest_records(parser.parse_args(arguments).results)))


if __name__ == "__main__":
    run_main(main, sys.argv[1:])
