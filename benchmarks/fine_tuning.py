"""`custom` against the audit's classifier, cleanlab's CleanLearning and plain fine-tuning.

python -m benchmarks.fine_tuning DATA TRUTH.csv --workdir=DIRECTORY [--only audit custom]

DATA has the class directories of train/ and test/. TRUTH.csv has the `path` and the true `label` of
each image. The commands of s3-jax run in new processes, so their times include start-up.
"""

import argparse
import csv
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import s3_jax
from benchmarks.entry_point import run_main
from benchmarks.process_time import time_process

METHODS = ("audit", "custom", "cross_entropy", "cleanlab")
_CONFIGS = {"custom": "custom", "cross_entropy": "custom:cross_entropy"}


def run_command(method: str, data: Path, workdir: Path, flags: list[str]) -> float:
    """Returns the seconds from the start of the process to its exit."""
    arguments = ["audit", str(data)]
    if method in _CONFIGS:
        arguments = [f"--config={_CONFIGS[method]}", f"--config.data.path={data}"]
    command = [
        str(Path(sys.executable).with_name("s3-jax")),
        *arguments,
        *flags,
        f"--workdir={workdir}",
    ]
    return time_process(command)


def compute_f1(flagged_ids: set[str], wrong_ids: set[str]) -> float | None:
    if not wrong_ids:
        return None
    return round(2 * len(flagged_ids & wrong_ids) / (len(flagged_ids) + len(wrong_ids)), 3)


def score_run(workdir: Path, true_labels: dict[str, str]) -> dict[str, Any]:
    run = s3_jax.load(workdir)
    rows = [row for row in run.labels if row["split"] == "train"]
    wrong_ids = {row["id"] for row in rows if row["given_label"] != true_labels[row["id"]]}
    flagged_ids = {row["id"] for row in rows if row["verdict"] != "ok"}
    scores = {"f1": compute_f1(flagged_ids, wrong_ids), "flagged": len(flagged_ids)}
    if not run.metrics:
        return {"accuracy": run.evaluate()["test_accuracy"], **scores}
    if not (workdir / "comparison.json").exists():
        return {"accuracy": run.metrics[-1]["test_accuracy"], **scores}
    comparison = json.loads((workdir / "comparison.json").read_text())
    accuracies, delivered = comparison["accuracies"]["test"], comparison["delivered"]
    return {"accuracy": accuracies[delivered], **scores, **accuracies, "delivered": delivered}


def score_peer(result: dict[str, Any], true_labels: dict[str, str]) -> dict[str, Any]:
    """`result` is that of `peers.image_audit`. An id is SPLIT/GIVEN_LABEL/FILE."""
    flagged_ids = set(result["flagged_ids"])
    wrong_ids = {
        sample_id
        for sample_id, label in true_labels.items()
        if sample_id.startswith("train/") and sample_id.split("/")[1] != label
    }
    f1 = compute_f1(flagged_ids, wrong_ids)
    return {"accuracy": result["accuracy"], "f1": f1, "flagged": len(flagged_ids)}


def score_cleanlab(data: Path, audit_workdir: Path, true_labels: dict[str, str]) -> dict[str, Any]:
    """On the audit's embeddings."""
    from benchmarks.peers.image_audit import audit_features

    run = s3_jax.load(audit_workdir)
    ids, labels, splits = (
        np.array([row[name] for row in run.labels]) for name in ("id", "given_label", "split")
    )
    features = run.features([data / sample_id for sample_id in ids])
    return score_peer(audit_features(features, ids, labels, splits == "train"), true_labels)


def read_true_labels(path: Path) -> dict[str, str]:
    with path.open(newline="") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


def main(arguments: list[str]) -> list[dict[str, Any]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument(
        "--flags", nargs="+", default=[], help="of training, without the leading --"
    )
    options = parser.parse_args(arguments)
    flags = [f"--{flag}" for flag in options.flags]
    true_labels = read_true_labels(options.truth)

    results = []
    for method in options.only:
        if method == "cleanlab":
            scores = score_cleanlab(options.data, options.workdir / "audit", true_labels)
        else:
            method_flags = flags if method in _CONFIGS else []
            seconds = run_command(method, options.data, options.workdir / method, method_flags)
            scores = {**score_run(options.workdir / method, true_labels), "seconds": round(seconds)}
        results.append({"data": str(options.data), "method": method, **scores})
        print(json.dumps(results[-1]), flush=True)
    return results


if __name__ == "__main__":
    run_main(main, sys.argv[1:])
