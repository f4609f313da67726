"""An epoch of cifar100 in s3-jax and in two PyTorch peers, stage by stage. It needs no network.

python -m benchmarks.epoch

Each runs in a process of its own, because JAX preallocates most of a GPU's memory.
"""

import argparse
import json
import subprocess
import sys
from typing import Any

from benchmarks.synthetic_data import create_random_cifar
from s3_jax.runtime.allocator import retain_freed_memory

IMPLEMENTATIONS = ("s3-jax", "usual", "tuned")
STAGES = ("sweep", "select", "plan", "steps", "test")
_STEP_SECONDS = {"cpu": 240, "accelerator": 10}  # a CPU needs that long for 16 steps


def time_implementation(name: str, flags: argparse.Namespace) -> dict[str, Any]:
    data = create_random_cifar(100, flags.images)
    if name == "s3-jax":
        from benchmarks.stages import time_stages
        from s3_jax import get_config
        from s3_jax.api.training import prepare_training
        from s3_jax.config.schema import validate_config

        overrides = {"batch_size": flags.batch_size, "model.width": flags.width}
        trainer = prepare_training(validate_config(get_config("cifar100", overrides)), data)[0]
        device = trainer.mesh.devices.flat[0].platform
        return {"device": device, **time_stages(trainer, *_get_time_budgets(flags, device))}
    from benchmarks.peers.epoch import DEVICE
    from benchmarks.peers.tuned import TunedPeer
    from benchmarks.peers.usual import UsualPeer

    peer_class = UsualPeer if name == "usual" else TunedPeer
    peer = peer_class(data, flags.batch_size, flags.width)
    with retain_freed_memory(name == "tuned" and DEVICE == "cpu"):
        return {"device": DEVICE, **peer.time_stages(*_get_time_budgets(flags, DEVICE))}


def _get_time_budgets(flags: argparse.Namespace, device: str) -> tuple[float, float]:
    """The seconds to spend on each short stage, and on the steps."""
    default_step_seconds = _STEP_SECONDS["cpu" if device == "cpu" else "accelerator"]
    return flags.stage_seconds, flags.step_seconds or default_step_seconds


def format_row(name: str, timings: dict[str, Any]) -> str:
    stages = [timings.get(stage, {}) for stage in STAGES]
    stage_seconds = [stage.get("seconds_an_epoch", 0) for stage in stages]
    suffix = " (scaled)" if any(stage.get("scaled") for stage in stages) else ""
    compile_seconds = sum(stage.get("compile_seconds", 0) for stage in stages)
    cells = [
        name,
        timings["device"],
        *(f"{seconds:.2f}" for seconds in stage_seconds),
        f"{sum(stage_seconds):.2f}{suffix}",
        f"{compile_seconds:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=IMPLEMENTATIONS, help="time one in this process, and print JSON"
    )
    parser.add_argument("--stage-seconds", type=float, default=6)
    parser.add_argument("--step-seconds", type=float, help=f"default: {_STEP_SECONDS}")
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--width", type=int, default=64)
    flags = parser.parse_args(arguments)
    if flags.only:
        print(json.dumps(time_implementation(flags.only, flags)))
        return
    print(f"| Seconds | Device | {' | '.join(STAGES)} | Epoch | First calls |")
    print("|---" * 9 + "|")
    for name in IMPLEMENTATIONS:
        command = [sys.executable, "-m", "benchmarks.epoch", *arguments, f"--only={name}"]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        print(format_row(name, json.loads(output.splitlines()[-1])), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
