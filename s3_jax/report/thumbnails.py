"""Encodes thumbnails as base64 WebP, with a length bound that is known before encoding."""

import base64
import io

import numpy as np
from PIL import Image

from s3_jax.runtime.threads import create_thread_pool

_MAX_LOSSLESS_SIZE = 16
_UPSCALING_THRESHOLD = 64  # the page enlarges a smaller image, and its compression artifacts


def get_max_encoded_length(size: int) -> int:
    """One base64 character, or 6 bits, per pixel. Only random noise comes close to it."""
    return size * size


def encode_thumbnails(images: list[np.ndarray], size: int) -> list[str]:
    with create_thread_pool() as pool:
        return list(pool.map(lambda pixels: encode_thumbnail(pixels, size), images))


def encode_thumbnail(pixels: np.ndarray, size: int) -> str:
    """Encode uint8 `pixels` [H, W, 3], halved until they fit `get_max_encoded_length(size)`."""
    image = Image.fromarray(pixels)
    while True:
        file = io.BytesIO()
        image.save(
            file,
            "WEBP",
            lossless=max(image.size) <= _MAX_LOSSLESS_SIZE,
            quality=90 if max(image.size) < _UPSCALING_THRESHOLD else 72,
            method=0,
        )
        encoding = base64.b64encode(file.getvalue()).decode()
        if len(encoding) <= get_max_encoded_length(size):
            return encoding
        image = image.reduce(2)
