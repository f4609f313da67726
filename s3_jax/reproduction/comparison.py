"""An experiment's results compared with the paper's, as a Markdown table or as a plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from s3_jax.reproduction.experiments import Panel, Setting

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Cell(NamedTuple):
    """The result of one method in one setting. `mean` and `std` are in percent."""

    accuracies: list[float]  # from 0 to 1, one per seed
    published_accuracy: float | None  # in percent
    metrics_by_seed: list[list[dict[str, Any]]]  # by seed, then by epoch

    @property
    def mean(self) -> float:
        return 100 * float(np.mean(self.accuracies)) if self.accuracies else np.nan

    @property
    def std(self) -> float:
        return 100 * float(np.std(self.accuracies, ddof=1)) if len(self.accuracies) > 1 else np.nan

    def __str__(self) -> str:
        text = f"{self.mean:.1f}" if self.accuracies else "not measured"
        if not np.isnan(self.std):
            text += f" ± {self.std:.1f}"
        if self.published_accuracy is not None:
            text += f" ({self.published_accuracy:.1f})"
        return text


class PanelResults(NamedTuple):
    panel: Panel
    settings: Mapping[Setting, Setting]  # from each one that was run to the paper's counterpart
    cells: list[list[Cell]]  # by method, then by setting


def format_markdown(results: PanelResults) -> str:
    panel, settings, cells = results
    rows = [[panel.title, *map(str, settings)]]
    for method, method_cells in zip(panel.methods, cells, strict=True):
        rows.append([method.name, *map(str, method_cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows]
    return "\n".join([*lines, "", _format_caption(results)])


def _format_caption(results: PanelResults) -> str:
    _, settings, cells = results
    seed_count = len(cells[0][0].metrics_by_seed)
    statistic = f"mean ± standard deviation of {seed_count} seeds" if seed_count > 1 else "one seed"
    caption = f"Test accuracy in percent: {statistic}."
    if all(cell.published_accuracy is None for row in cells for cell in row):
        return caption
    other_configs = {paper.config for run, paper in settings.items() if paper.config != run.config}
    qualifier = f" on {', '.join(sorted(other_configs))}" if other_configs else ""
    return f"{caption} In parentheses, the published accuracy{qualifier}."


def plot_results(panel_results: list[PanelResults], path: Path) -> Path:
    """Save a figure with one subplot per panel to `path`, and return `path`."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(4.5 * len(panel_results), 4), layout="constrained")
    subplots = figure.subplots(1, len(panel_results), squeeze=False)[0]
    for axes, (panel, settings, cells) in zip(subplots, panel_results, strict=True):
        for index, setting in enumerate(settings):
            column = [row[index] for row in cells]
            if panel.plot == "sweep":
                _plot_parameter_sweep(axes, panel, column, str(setting))
            else:
                _plot_learning_curve(axes, panel.plot, column[0], str(setting))
        axes.set_title(panel.title)
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=120)
    return path


def _plot_parameter_sweep(axes: "Axes", panel: Panel, cells: list[Cell], label: str) -> None:
    field = panel.methods[0].name.partition("=")[0]
    values = [method.overrides[field] for method in panel.methods]
    means = [cell.mean for cell in cells]
    stds = [cell.std for cell in cells]
    axes.errorbar(values, means, stds, marker="o", capsize=3, label=label)
    axes.set(xlabel=field, ylabel="test accuracy (%)")


def _plot_learning_curve(axes: "Axes", metric: str, cell: Cell, label: str) -> None:
    curves = [[metrics[metric] for metrics in history] for history in cell.metrics_by_seed]
    epochs = np.arange(len(curves[0])) + 1
    axes.plot(epochs, np.mean(curves, axis=0), label=label)
    axes.set(xlabel="epoch", ylabel=metric)
