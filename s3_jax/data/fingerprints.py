"""What is kept of a decoded image, to find its duplicates and its quality issues."""

import hashlib
import math
from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.fft import dctn, rfft2

from s3_jax.data.decoding import ORIGINAL, THUMBNAIL_SIZE
from s3_jax.data.quality_measures import QUALITY_MEASURES, measure_quality

_FREQUENCY_COUNT = THUMBNAIL_SIZE // 2 + 1
_BATCH_BYTES = 2**20
# Tapers the border, whose discontinuity would otherwise dominate the spectrum.
_WINDOW = np.sqrt(np.hanning(THUMBNAIL_SIZE + 2)[1:-1], dtype=np.float32)
# Orthonormal: grey, red against green, and blue against yellow.
_OPPONENT_AXES = np.array([[1, 1, 1], [1, -1, 0], [-1, -1, 2]] / np.sqrt([[3], [2], [6]]), "f4")
# The DCT coefficients that resizing and JPEG preserve, without the mean grey level.
_PLANES, _ROWS, _COLUMNS = np.array(
    [(plane, *pair) for plane, count in enumerate((8, 3, 3)) for pair in np.ndindex(count, count)]
)[1:].T
# An image's amplitudes fall as 1 / frequency, so these equalize them.
_SIGNATURE_WEIGHTS = np.maximum(np.hypot(_ROWS, _COLUMNS), 0.5).astype(np.float32)

MIRROR_SIGNS = np.where(_COLUMNS % 2, -1, 1).astype(np.int8)  # a mirror's effect on a signature
FINGERPRINT = np.dtype(
    [
        ("hash", "<u8"),  # equal for identical pixels
        ("spectrum", "u1", 3 * _FREQUENCY_COUNT**2),  # similar for near-duplicates
        ("signature", "i1", len(_PLANES)),  # similar for recompressed, resized or stretched copies
        ("size", "<u4", 2),  # the original (width, height)
        ("quality", QUALITY_MEASURES),
    ]
)
HASH_ONLY = np.dtype([("hash", "<u8")])
NO_FINGERPRINT = np.dtype([])


def compute_fingerprints(
    images: np.ndarray, dtype: np.dtype = FINGERPRINT, originals: np.ndarray | None = None
) -> np.ndarray:
    """[N] records of `dtype`, FINGERPRINT or HASH_ONLY, for uint8 `images` [N, H, W, 3].

    `originals` [N] are the ORIGINAL records of images that decoding has scaled and cropped.
    """
    fingerprints = np.empty(len(images), dtype)
    fingerprints["hash"] = compute_pixel_hashes(images)
    if dtype != FINGERPRINT:
        return fingerprints
    batch_size = 1 + _BATCH_BYTES // math.prod(images.shape[1:])
    for start in range(0, len(images), batch_size):
        batch = slice(start, start + batch_size)
        thumbnails, records = _create_thumbnails(images[batch]), fingerprints[batch]
        if originals is None:
            batch_originals = np.empty(len(thumbnails), ORIGINAL)
            batch_originals["size"] = images.shape[2], images.shape[1]
            batch_originals["thumbnail"] = thumbnails.transpose(0, 2, 3, 1)
        else:
            batch_originals = originals[batch]
        records["spectrum"] = _compute_spectra(thumbnails)
        records["signature"] = _compute_signatures(batch_originals["thumbnail"])
        records["size"] = batch_originals["size"]
        records["quality"] = measure_quality(images[batch], batch_originals)
    return fingerprints


def compute_pixel_hashes(images: Iterable[np.ndarray]) -> np.ndarray:
    """uint64 [N]: the first 8 bytes of each image's SHA-256."""
    digests = (hashlib.sha256(image.tobytes()).digest()[:8] for image in images)
    return np.frombuffer(b"".join(digests), "<u8")


def _create_thumbnails(images: np.ndarray) -> np.ndarray:
    """float32 [N, 3, THUMBNAIL_SIZE, THUMBNAIL_SIZE]."""
    count, height, width, _ = images.shape
    rows = _compute_resize_weights(height) @ images.reshape(count, height, -1).astype(np.float32)
    planes = rows.reshape(count, THUMBNAIL_SIZE, width, 3).transpose(0, 3, 1, 2)
    thumbnails = np.ascontiguousarray(planes) @ _compute_resize_weights(width).T
    return np.rint(thumbnails)  # or rounding errors would be the spectrum of a blank image


def _compute_signatures(thumbnails: np.ndarray) -> np.ndarray:
    """The weighted DCT of uint8 `thumbnails` [N, H, W, 3], scaled to -127..127, or 0 if blank."""
    coefficients = dctn(thumbnails @ _OPPONENT_AXES.T, axes=(1, 2), norm="ortho")
    signatures = coefficients[:, _ROWS, _COLUMNS, _PLANES] * _SIGNATURE_WEIGHTS[None]
    return np.rint(127 * signatures / np.maximum(np.abs(signatures).max(axis=1, keepdims=True), 1))


def _compute_spectra(thumbnails: np.ndarray) -> np.ndarray:
    """The square root of the Fourier magnitude of each thumbnail, scaled to 0..255.

    It barely changes under a shift, a mirror, recompression, resizing or a change of exposure.
    """
    thumbnails = thumbnails - thumbnails.mean(axis=(2, 3), keepdims=True)
    magnitudes = np.sqrt(np.abs(rfft2(thumbnails * np.outer(_WINDOW, _WINDOW))))
    # A mirror swaps the positive and the negative vertical frequencies.
    frequencies = np.arange(_FREQUENCY_COUNT)
    symmetric = magnitudes[:, :, frequencies] + magnitudes[:, :, -frequencies]
    spectra = symmetric.reshape(len(thumbnails), -1)
    return np.rint(255 * spectra / np.maximum(spectra.max(axis=1, keepdims=True), 1e-6))


@cache
def _compute_resize_weights(length: int) -> np.ndarray:
    """[THUMBNAIL_SIZE, length]: antialiased bilinear resizing along one axis."""
    scale = length / THUMBNAIL_SIZE
    centres = (np.arange(THUMBNAIL_SIZE)[:, None] + 0.5) * scale - 0.5
    weights = np.maximum(1 - np.abs(np.arange(length)[None] - centres) / max(scale, 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
