"""`s3_jax.audit` compared with cleanlab with 5-fold logistic regression.

python -m benchmarks.audit EMBEDDINGS.npz ...        # arrays "features" and "labels"
python -m benchmarks.audit --rows=200000 --classes=1000 --only=s3-jax

Each tool runs in a new process, so its call includes any compilation. Both flag labels and
then classify 1,000 samples. Without files, the features are overlapping Gaussian clusters.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.memory import get_peak_host_bytes

type Tool = Callable[[np.ndarray, np.ndarray], object]


def load_s3_jax() -> Tool:
    from s3_jax import audit

    return lambda features, labels: audit(features, labels).predict(features[:1000])


def load_cleanlab() -> Tool:
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import normalize

    def run_tool(features: np.ndarray, labels: np.ndarray) -> object:
        normalized = normalize(features)
        model = LogisticRegression(max_iter=300)
        probabilities = cross_val_predict(model, normalized, labels, cv=5, method="predict_proba")
        is_clean = ~find_label_issues(labels, probabilities, n_jobs=1)
        return model.fit(normalized[is_clean], labels[is_clean]).predict(normalized[:1000])

    return run_tool


def load_single_threaded_cleanlab() -> Tool:
    """The thread pools of its libraries can contend for the cores."""
    from threadpoolctl import threadpool_limits

    run_tool = load_cleanlab()
    threadpool_limits(1)
    return run_tool


TOOLS = {
    "s3-jax": load_s3_jax,
    "cleanlab": load_cleanlab,
    "cleanlab, one thread": load_single_threaded_cleanlab,
}


def create_clusters(
    sample_count: int, class_count: int, feature_count: int = 384
) -> dict[str, np.ndarray]:
    """30% of the labels are resampled, and the variances decay as an embedding's do."""
    random = np.random.default_rng(0)
    true_labels = random.integers(class_count, size=sample_count)
    features = random.standard_normal((sample_count, feature_count), np.float32)
    features += 0.2 * random.standard_normal((class_count, feature_count), np.float32)[true_labels]
    features *= np.arange(1, feature_count + 1, dtype=np.float32) ** -0.5
    random_labels = random.integers(class_count, size=sample_count)
    labels = np.where(random.random(sample_count) < 0.3, random_labels, true_labels)
    return {"features": features, "labels": labels}


def measure_tool(tool: str, file: Path) -> dict[str, float]:
    with np.load(file) as stored:
        features = stored["features"].astype(np.float32)
        labels = stored["labels"].astype(int)
    import_start = time.perf_counter()
    run_tool = TOOLS[tool]()
    call_start = time.perf_counter()
    run_tool(features, labels)
    return {
        "import s": round(call_start - import_start, 2),
        "call s": round(time.perf_counter() - call_start, 2),
        "peak GB": round(get_peak_host_bytes() / 1e9, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--only", choices=TOOLS)
    parser.add_argument("--here", action="store_true", help="run the one tool in this process")
    flags = parser.parse_args()
    if flags.here:
        print(json.dumps(measure_tool(flags.only, flags.files[0])))
        return
    with tempfile.TemporaryDirectory() as directory:
        synthetic_file = Path(directory, f"{flags.rows}x{flags.classes}.npz")
        if not flags.files:
            np.savez(
                synthetic_file, allow_pickle=False, **create_clusters(flags.rows, flags.classes)
            )
        for file in flags.files or [synthetic_file]:
            for tool in [flags.only] if flags.only else TOOLS:
                print(f"{file.stem:20}{tool:24}", end="", flush=True)
                command = ["-m", "benchmarks.audit", str(file), f"--only={tool}", "--here"]
                subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()
