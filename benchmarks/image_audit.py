"""`s3-jax audit` beside transformers with cleanlab, each from its command to its exit.

python -m benchmarks.image_audit DATA TRUTH.csv [--sizes 224 154]

DATA and TRUTH.csv are as for `benchmarks.fine_tuning`.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.fine_tuning import read_true_labels, run_command, score_peer, score_run
from benchmarks.process_time import time_process

_PEER_MODULE = "benchmarks.peers.image_audit"


def compare_audits(data: Path, truth: Path, sizes: list[int]) -> Iterator[dict[str, Any]]:
    true_labels = read_true_labels(truth)
    with tempfile.TemporaryDirectory() as root:
        result_path = Path(root, "peer.json")
        seconds = time_process([sys.executable, "-m", _PEER_MODULE, str(data), str(result_path)])
        scores = score_peer(json.loads(result_path.read_text()), true_labels)
        yield {"method": "transformers and cleanlab", "seconds": round(seconds, 1), **scores}
        for size in sizes:
            workdir = Path(root, str(size))
            seconds = run_command("audit", data, workdir, [f"--size={size}"])
            scores = score_run(workdir, true_labels)
            yield {"method": f"s3-jax --size={size}", "seconds": round(seconds, 1), **scores}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[224])
    flags = parser.parse_args()
    for row in compare_audits(flags.data, flags.truth, flags.sizes):
        print(json.dumps(row), flush=True)
