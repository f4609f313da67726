"""Matplotlib figures for notebooks: a grid of captioned images, and training curves."""

import io
import math
import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from s3_jax.data.decoding import read_thumbnail
from s3_jax.data.image_formats import UnreadableImageError
from s3_jax.errors import UserError

type ImageOrPath = np.ndarray | str | os.PathLike[str]

_IMAGE_COLUMN_COUNT = 8
_CURVE_COLUMN_COUNT = 3
_MAX_IMAGE_COUNT = 400
_THUMBNAIL_SIZE = 256
_CAPTION_LINE_LENGTH = 18
_METRIC_TITLES = {
    "test_accuracy": "Test accuracy",
    "loss": "Loss",
    "selected": "Samples selected",
    "relabelled": "Samples relabelled",
    "selection_f1": "F1 of the selection",
    "label_accuracy": "Working label accuracy",
}
_PERCENT_METRICS = ("test_accuracy", "label_accuracy")


class _NotebookFigure(Figure):
    """Notebooks display a plain `Figure` only after pyplot has been initialized."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def plot_pictures(pictures: Sequence[ImageOrPath], captions: Sequence[Any]) -> Figure:
    """Plot a grid of images, each under its caption.

    Args:
        pictures: up to 400 paths of image files or uint8 arrays [H, W, 3].
        captions: one for each image. It is shown as `str(caption)`.
    """
    image_count = len(pictures)
    if image_count != len(captions):
        raise UserError(
            "pictures and captions must have the same length; "
            f"got {image_count:,} and {len(captions):,}."
        )
    if image_count > _MAX_IMAGE_COUNT:
        raise UserError(
            f"pictures must contain at most {_MAX_IMAGE_COUNT} images; got {image_count:,}."
        )
    row_count = max(math.ceil(image_count / _IMAGE_COLUMN_COUNT), 1)
    figure = _NotebookFigure(
        figsize=(1.4 * _IMAGE_COLUMN_COUNT, 1.75 * row_count), layout="constrained"
    )
    for index, (image, caption) in enumerate(zip(pictures, captions, strict=True)):
        axes = figure.add_subplot(row_count, _IMAGE_COLUMN_COUNT, index + 1)
        axes.imshow(_load_pixels(image), cmap="gray", vmin=0, vmax=255)
        lines = (textwrap.fill(line, _CAPTION_LINE_LENGTH) for line in str(caption).splitlines())
        axes.set_title("\n".join(lines), fontsize=9, parse_math=False)
        axes.set_axis_off()
    return figure


def _load_pixels(image: ImageOrPath) -> np.ndarray:
    if not isinstance(image, str | os.PathLike):
        return image
    try:
        return read_thumbnail(os.fspath(image), _THUMBNAIL_SIZE)
    except UnreadableImageError as error:
        raise UserError(f"{image} cannot be read: {error}.") from error


def plot_curves(runs: Mapping[str, Sequence[Mapping[str, Any]]]) -> Figure:
    """Plot accuracy, loss, selection and relabelling by epoch.

    Args:
        runs: each run's `metrics`, by the name that the legend shows.
    """
    metric_names = [
        name
        for name in _METRIC_TITLES
        if any(_has_metric(metrics, name) for metrics in runs.values())
    ]
    row_count = max(math.ceil(len(metric_names) / _CURVE_COLUMN_COUNT), 1)
    figure = _NotebookFigure(figsize=(11.2, 2.8 * row_count), layout="constrained")
    lines = {}
    for index, name in enumerate(metric_names):
        axes = figure.add_subplot(
            row_count, _CURVE_COLUMN_COUNT, index + 1, title=_METRIC_TITLES[name], xlabel="epoch"
        )
        for run_index, (run_name, metrics) in enumerate(runs.items()):
            if _has_metric(metrics, name):
                epochs = [row["epoch"] for row in metrics if name in row]
                values = [row[name] for row in metrics if name in row]
                (lines[run_name],) = axes.plot(epochs, values, f"C{run_index}.-", markersize=3)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        if name in _PERCENT_METRICS:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
    if lines:
        legend = figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(lines))
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _has_metric(metrics: Sequence[Mapping[str, Any]], name: str) -> bool:
    return any(name in row for row in metrics)
