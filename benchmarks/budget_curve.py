"""Test accuracy against FLOPs for the short recipe, under 50% symmetric noise, and its plot.

python -m benchmarks.budget_curve DIRECTORY [--config.FIELD=VALUE ...]

The same command resumes. It needs an accelerator.
"""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

import s3_jax
from benchmarks.entry_point import run_main
from s3_jax.cli.flags import extract_overrides

type Curve = Mapping[int, float]  # from TFLOP to the accuracy in percent

_BUDGETS = {"cifar10": (100, 400, 1500), "cifar100": (100, 400, 18_000)}
_PAPER_TFLOP = 160_000
_PAPER_ACCURACIES = {"cifar10": 96.3, "cifar100": 77.2}


def plot_curves(curves: Mapping[str, Curve], path: Path) -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    for index, (name, curve) in enumerate(curves.items(), 1):
        axes = figure.add_subplot(1, len(curves), index)
        axes.plot(list(curve), list(curve.values()), "o-", label="s3-jax")
        axes.plot(_PAPER_TFLOP, _PAPER_ACCURACIES[name], "*", markersize=11, label="The paper")
        axes.set(title=name, xscale="log", xlabel="TFLOP", ylabel="Test accuracy (%)")
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main(arguments: list[str]) -> None:
    arguments, overrides = extract_overrides(arguments)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args(arguments).directory

    def measure_accuracy(name: str, tflop: int) -> float:
        config = s3_jax.get_config(f"{name}:fast", {**overrides, "tflop": tflop})
        run = s3_jax.train(config, directory / f"{name}-{tflop}")
        return round(100 * run.metrics[-1]["test_accuracy"], 1)

    curves = {
        name: {tflop: measure_accuracy(name, tflop) for tflop in budgets}
        for name, budgets in _BUDGETS.items()
    }
    print(curves)
    plot_curves(curves, directory / "budget-curve.png")


if __name__ == "__main__":
    run_main(main, sys.argv[1:])
