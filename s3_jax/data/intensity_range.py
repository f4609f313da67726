"""The choice of a data set's intensity range, from a sample of its training images."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from s3_jax.data.decoding_settings import DecodingSettings, IntensityRange
from s3_jax.data.high_depth import HighDepthPixels, read_high_depth
from s3_jax.data.image_formats import ImageSource, UnreadableImageError, open_source
from s3_jax.runtime.prefetch import map_prefetched, split_into_tasks

_MAX_PROBED_FILE_COUNT = 10_000  # of an 8-bit file only the first bytes are read
_MAX_PROBED_RECORD_COUNT = 500  # a record that is not a file is read whole
_MAX_MEASURED_COUNT = 200
_PNG_DEPTH_OFFSET = 24

_OUTLIER_PIXEL_FRACTION = 0.005
_OUTLIER_IMAGE_FRACTION, _OUTLIER_IMAGE_FACTOR = 0.05, 8
_NODATA_VALUES, _MIN_NODATA_MAGNITUDE = (-9999, -32768), 1e30  # the conventions of GIS rasters
_OVERSHOOT = 1 / 16  # of a range, by which noise and resampling may exceed it
_MIN_OFFSET_FRACTION = 0.75  # values that all exceed this fraction of the largest have an offset


class _Extremes(NamedTuple):
    low: float
    high: float
    is_integer: bool


def choose_decoding_settings(sources: Sequence[ImageSource]) -> DecodingSettings:
    """The settings of a new run whose training images are `sources`."""
    order = np.random.RandomState(0).permutation(len(sources))[:_MAX_PROBED_FILE_COUNT]
    sample = [
        sources[index]
        for rank, index in enumerate(order.tolist())
        if rank < _MAX_PROBED_RECORD_COUNT or isinstance(sources[index], str)
    ]
    with closing(map_prefetched(_measure_sources, split_into_tasks(sample))) as batches:
        measured = list(islice(chain.from_iterable(batches), _MAX_MEASURED_COUNT))
    # Integers and floats rarely share a unit: beside 0 to 4095, a file of 0 to 1 would be black.
    return DecodingSettings(
        integer_range=_choose_range([item for item in measured if item.is_integer]),
        float_range=_choose_range([item for item in measured if not item.is_integer]),
    )


def _measure_sources(sources: Sequence[ImageSource]) -> list[_Extremes]:
    measured = []
    for source in sources:
        with suppress(OSError, ValueError, UnreadableImageError):  # decoding reports it
            if isinstance(source, str) and _is_8_bit_jpeg_or_png(source):
                continue
            with open_source(source) as image:
                if (pixels := read_high_depth(image)) and (extremes := _measure_pixels(pixels)):
                    measured.append(extremes)
    return measured


def _is_8_bit_jpeg_or_png(path: str) -> bool:
    """Several times quicker than opening the image."""
    with open(path, "rb", buffering=0) as file:
        header = file.read(_PNG_DEPTH_OFFSET + 1)
    is_png = header.startswith(b"\x89PNG")
    return header.startswith(b"\xff\xd8\xff") or (is_png and header[-1] <= 8)


def _measure_pixels(pixels: HighDepthPixels) -> _Extremes | None:
    """The extremes without hot and dead pixels. None if the image has no valid value."""
    values = pixels.values.astype(np.float32)
    is_valid = (np.abs(values) < _MIN_NODATA_MAGNITUDE) & ~np.isin(values, _NODATA_VALUES)
    if pixels.alpha is not None:
        is_valid[pixels.alpha == 0] = False
    if not is_valid.any():
        return None
    values[~is_valid] = np.nan
    return _Extremes(-_find_peak(-values), _find_peak(values), pixels.is_integer)


def _find_peak(values: np.ndarray) -> float:
    """The largest value that many pixels reach, or a whole 2 x 2 block, as in a small object."""
    row_minima = np.minimum(values[1:], values[:-1])
    block_minima = np.minimum(row_minima[:, 1:], row_minima[:, :-1])
    quantile = np.nanquantile(values, 1 - _OUTLIER_PIXEL_FRACTION, method="lower")
    return float(np.fmax.reduce(block_minima, axis=None, initial=quantile))


def _choose_range(measured: list[_Extremes]) -> IntensityRange | None:
    if not measured:
        return None
    lows, highs = np.array([(item.low, item.high) for item in measured]).T
    magnitudes = np.maximum(-lows, highs)
    typical = np.quantile(magnitudes, 1 - _OUTLIER_IMAGE_FRACTION, method="lower")
    is_inlier = magnitudes <= _OUTLIER_IMAGE_FACTOR * (typical or np.inf)
    low, high = float(lows[is_inlier].min()), float(highs[is_inlier].max())
    return _round_range(low, high, measured[0].is_integer)


def _round_range(low: float, high: float, is_integer: bool) -> IntensityRange:
    """Round bounds rarely move when images are added, so an audit's cache stays valid."""
    if low == high:
        low, high = (min(low, 0), max(high, 0)) if high else (0, 255 if is_integer else 1)
    if -_OVERSHOOT * high <= low <= _MIN_OFFSET_FRACTION * high:
        white = 2.0 ** math.ceil(math.log2(high / (1 + _OVERSHOOT)))
        if white > 128 or (is_integer and high > 1):  # a bit depth
            return 0.0, max(white, 256.0) - 1
        return 0.0, 1.0 if white == 0.5 else white
    step = 2.0 ** math.floor(math.log2(high - low)) / 8
    return math.floor(low / step) * step, math.ceil(high / step) * step
