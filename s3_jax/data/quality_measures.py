"""Measures of a decoded image's exposure, contrast and sharpness. Lower numbers are worse."""

import numpy as np
from PIL import Image

QUALITY_MEASURES = np.dtype(
    [
        ("contrast", "<f4"),  # the range of the smoothed image, in levels
        ("highlight", "<f4"),  # the 99th percentile of the brightest channel
        ("unclipped_fraction", "<f4"),  # of the pixels
        ("sharpness", "<f4"),
        ("has_white_background", "?"),  # if so, its clipped pixels are not overexposed
    ]
)

_MAX_MEASURED_SIZE = 128
_CLIPPED_LEVEL = 250
_WHITE_LUMA = 245
_MIN_CLIPPED_LUMA = 200  # a darker pixel with a clipped channel is a saturated colour
_MAX_OBJECT_LUMA = 170
_MAX_OBJECT_CLIPPED_FRACTION = 0.02
_BLOCK_SIZE = 4  # averaging over blocks removes sensor noise from the contrast
_COARSE_STEP = 4
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_EPSILON = 0.05  # in levels: a direction with no variation counts as sharp


def measure_quality(images: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """[N] QUALITY_MEASURES of uint8 `images` [N, H, W, 3], whose `originals` [N] are ORIGINAL."""
    image_size = min(images.shape[1:3])
    # An image that decoding has enlarged is measured at its own resolution, or it would be blurred.
    sizes = np.minimum(originals["size"].min(axis=1), min(image_size, _MAX_MEASURED_SIZE))
    measures = np.empty(len(images), QUALITY_MEASURES)
    for size in np.unique(sizes).tolist():
        is_selected = sizes == size
        measures[is_selected] = _measure_batch(_scale(images[is_selected], size / image_size))
    # The thumbnail includes the margins that `images` lack, and colours of equal luma.
    planes = np.ascontiguousarray(originals["thumbnail"].transpose(0, 3, 1, 2))
    ranges = np.ptp(planes, axis=(2, 3)).max(axis=1)
    measures["contrast"] = np.maximum(measures["contrast"], ranges)
    return measures


def _scale(images: np.ndarray, factor: float) -> np.ndarray:
    if factor == 1:
        return images
    size = round(images.shape[2] * factor), round(images.shape[1] * factor)
    return np.array([Image.fromarray(image).resize(size) for image in images])


def _measure_batch(images: np.ndarray) -> np.ndarray:
    red, green, blue = np.ascontiguousarray(images.transpose(3, 0, 1, 2))
    luma = np.float32(0.299) * red + np.float32(0.587) * green + np.float32(0.114) * blue
    brightest = np.maximum(np.maximum(red, green), blue)
    levels = np.sort(brightest.reshape(len(images), -1), axis=1, kind="stable")  # a radix sort
    is_clipped = (brightest >= _CLIPPED_LEVEL) & (luma >= _MIN_CLIPPED_LUMA)
    blocks = _average_blocks(luma)
    measures = np.empty(len(images), QUALITY_MEASURES)
    measures["contrast"] = np.ptp(blocks, axis=(1, 2))
    measures["highlight"] = levels[:, levels.shape[1] * 99 // 100]
    measures["unclipped_fraction"] = 1 - is_clipped.mean(axis=(1, 2), dtype=np.float32)
    measures["sharpness"] = _measure_sharpness(luma)
    # Overexposure clips one channel before the others, whereas a backdrop is white in all three.
    is_foreground = luma < _WHITE_LUMA
    clipped_counts = (is_clipped & is_foreground).sum(axis=(1, 2))
    is_exposed = clipped_counts < _MAX_OBJECT_CLIPPED_FRACTION * is_foreground.sum(axis=(1, 2))
    measures["has_white_background"] = is_exposed & (blocks.min(axis=(1, 2)) < _MAX_OBJECT_LUMA)
    return measures


def _average_blocks(luma: np.ndarray) -> np.ndarray:
    size = min(_BLOCK_SIZE, *luma.shape[1:])
    height, width = (length // size * size for length in luma.shape[1:])
    rows = np.add.reduce([luma[:, offset:height:size] for offset in range(size)])
    return np.add.reduce([rows[:, :, offset:width:size] for offset in range(size)]) / size**2


def _measure_sharpness(luma: np.ndarray) -> np.ndarray:
    """[N] the ratio of fine to coarse curvature, in the direction where it is lowest.

    The ratio is independent of the contrast. Motion blurs only one direction.
    """
    if min(luma.shape[1:]) <= 2 * _COARSE_STEP:
        return np.ones(len(luma))
    ratios = [
        _measure_curvature(luma, 1, direction) / _measure_curvature(luma, _COARSE_STEP, direction)
        for direction in _DIRECTIONS
    ]
    return np.min(ratios, axis=0)


def _measure_curvature(luma: np.ndarray, step: int, direction: tuple[int, int]) -> np.ndarray:
    """[N] the 4-norm of the second differences, in which the edges outweigh a plain background."""
    _, height, width = luma.shape

    def shift(sign: int) -> np.ndarray:
        top, left = (step + sign * step * component for component in direction)
        return luma[:, top : top + height - 2 * step, left : left + width - 2 * step]

    squares = np.square(shift(-1) + shift(1) - 2 * shift(0)).reshape(len(luma), -1)
    return (np.vecdot(squares, squares) / squares.shape[1]) ** 0.25 + _EPSILON
