"""Synthetic copies and defects of photographs, for benchmarks/quality.py.

Each function takes a `severity` from 0, which is mild but visible, to 1.
"""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

type Transform = Callable[[Image.Image, float, np.random.Generator], Image.Image]


def encode_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _interpolate(mild: float, severe: float, severity: float) -> float:
    return mild * (severe / mild) ** severity


def _scale(image: Image.Image, x_factor: float, y_factor: float) -> Image.Image:
    size = max(round(image.width * x_factor), 1), max(round(image.height * y_factor), 1)
    return image.resize(size, Image.Resampling.LANCZOS)


def _to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8))


def _expose(image: Image.Image, stops: float) -> Image.Image:
    return _to_image(np.asarray(image) * 2 ** (stops / 2.2))  # sRGB's gamma is about 2.2


def blur(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """Defocus, with a sigma of 0.6% to 3% of the short side, or motion over 4% to 15% of it."""
    length = min(image.size)
    if random.random() < 0.5:
        return image.filter(ImageFilter.GaussianBlur(length * _interpolate(0.006, 0.03, severity)))
    angle, pixels = random.uniform(0, np.pi), np.asarray(image, np.float32)
    offsets = np.linspace(-0.5, 0.5, 64) * length * _interpolate(0.04, 0.15, severity)
    radius = int(offsets[-1]) + 1
    edges = np.arange(-radius, radius + 2) - 0.5
    kernel = np.histogram2d(offsets * np.sin(angle), offsets * np.cos(angle), [edges, edges])[0]
    return _to_image(ndimage.convolve(pixels, kernel[..., None] / len(offsets)))


def darken(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """By 3 to 7 stops."""
    return _expose(image, -_interpolate(3, 7, severity))


def overexpose(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """By 1.5 to 4 stops."""
    return _expose(image, _interpolate(1.5, 4, severity))


def erase(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """Black, white or a random colour, with noise whose sigma is 4 to 0 levels."""
    colour = random.choice([np.zeros(3), np.full(3, 255), random.integers(256, size=3)])
    noise = random.normal(0, 4 * (1 - severity), (image.height, image.width, 1))
    return _to_image(colour[None, None] + noise)


def rescale(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """2 to 8 times as small, or 2 to 5 times as large."""
    factor = _interpolate(*((1 / 2, 1 / 8) if random.random() < 0.75 else (2, 5)), severity)
    return _scale(image, factor, factor)


def crop_strip(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """To an aspect ratio of 2.5 to 8, either way up."""
    ratio, (width, height) = _interpolate(2.5, 8, severity), image.size
    if random.random() < 0.5:
        return image.crop((0, (height - width / ratio) / 2, width, (height + width / ratio) / 2))
    return image.crop(((width - height / ratio) / 2, 0, (width + height / ratio) / 2, height))


def recompress(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """At a JPEG quality of 85 to 15."""
    return Image.open(io.BytesIO(encode_jpeg(image, round(_interpolate(85, 15, severity)))))


def resize(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """To between 90% and 20% of its width, or between 110% and 300%."""
    factor = _interpolate(*((0.9, 0.2) if random.random() < 0.75 else (1.1, 3)), severity)
    return _scale(image, factor, factor)


def stretch(image: Image.Image, severity: float, random: np.random.Generator) -> Image.Image:
    """To a square, as training pipelines do, of 100% to 30% of its short side."""
    length = min(image.size) * _interpolate(1, 0.3, severity)
    return _scale(image, length / image.width, length / image.height)


DEFECTS: dict[str, Transform] = {
    "blurred": blur,
    "dark": darken,
    "overexposed": overexpose,
    "blank": erase,
    "odd_size": rescale,
    "odd_shape": crop_strip,
}
COPIES: dict[str, Transform] = {
    "identical": lambda image, severity, random: image,
    "recompressed": recompress,
    "resized": resize,
    "stretched": stretch,
}
