"""The image formats that are read, and opening a file by its content."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, cast

import numpy as np
from PIL import Image

from s3_jax.runtime.shared_context import shared_contextmanager

# A file's path, or a function that returns a record's encoded bytes or its pixels.
type ImageSource = str | Callable[[], bytes | np.ndarray]

MAX_PIXELS = 500_000_000  # phones reach 200 million, and pixel-shift cameras 400 million

LEGACY_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".gif", ".bmp"),
    *(".tif", ".tiff", ".heic", ".heif", ".hif"),
)
# Suffixes that only images have. A file with any other suffix may be an image too.
IMAGE_SUFFIXES = (
    *LEGACY_SUFFIXES,
    *(".mpo", ".apng", ".avif", ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
    *(".psd", ".qoi", ".tga", ".pcx", ".dds"),
)
LEGACY_FORMAT_REASON = "this run was started by s3-jax 0.1.0, which does not read it"
UNKNOWN_FORMAT_REASON = "not a JPEG, PNG or other supported image"

_LEGACY_DECODERS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")
# An allowlist: EPS runs Ghostscript, WMF plays drawing commands, and the host may register others.
_DECODERS = (
    *_LEGACY_DECODERS,
    *("AVIF", "PPM", "JPEG2000", "PSD", "QOI", "DDS", "PCX", "DCX", "SGI", "SUN", "FITS", "DIB"),
    *("ICO", "CUR", "ICNS", "BLP", "FLI", "FTEX", "GBR", "MCIDAS", "MSP", "PIXAR", "XBM", "XPM"),
    *("XVTHUMB", "TGA", "PCD", "IMT", "SPIDER"),  # the last four have no signature
)

_IGNORED_WARNINGS = (
    ("ignore", None, Image.DecompressionBombWarning, None, 0),
    ("ignore", None, UserWarning, re.compile(r"PIL\.\w+Plugin"), 0),  # malformed metadata
)


class UnreadableImageError(Exception):
    """One image cannot be used. The message is the reason, without the image's id."""


@contextmanager
def open_source(source: ImageSource, is_legacy: bool = False) -> Iterator[Image.Image | np.ndarray]:
    """Pixels are decoded lazily, so the caller's errors become UnreadableImageError too."""
    try:
        content = source() if callable(source) else source
        if isinstance(content, np.ndarray):
            yield content[..., 0] if content.shape[2:] == (1,) else content
        else:
            # Given a path, Pillow 13.0 memory-maps a rotated grayscale TIFF with the wrong shape.
            with io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb") as file:
                if not file.read(1):
                    raise UnreadableImageError("empty file")
                with _configure_pillow(), _open_image(file) as image:
                    if is_legacy and image.format not in (*_LEGACY_DECODERS, "MPO", "HEIF"):
                        raise UnreadableImageError(LEGACY_FORMAT_REASON)
                    yield image
    except (ImportError, UnreadableImageError):  # the first is an installation problem
        raise
    except MemoryError as error:  # a corrupt header can request any amount
        raise UnreadableImageError("not enough memory to decode it") from error
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"more than {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise UnreadableImageError(UNKNOWN_FORMAT_REASON) from error
    except Exception as error:  # on a corrupt file a decoder can raise nearly any type
        reason = getattr(error, "strerror", None) or f"cannot be decoded: {error}"
        raise UnreadableImageError(" ".join(reason.split())) from error


@shared_contextmanager
def _configure_pillow() -> Iterator[None]:
    """Pillow has these settings only for the whole process. `catch_warnings` is not thread-safe."""
    previous_limit = Image.MAX_IMAGE_PIXELS
    filters = cast(list[object], warnings.filters)
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # it warns above this, and raises above twice it
    filters[:0] = _IGNORED_WARNINGS
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = previous_limit
        for entry in _IGNORED_WARNINGS:
            with suppress(ValueError):  # another thread has reset the filters
                filters.remove(entry)


def _open_image(file: BinaryIO) -> Image.Image:
    """HEIF's plugin is not registered, which would change `Image.open` for the host too."""
    with suppress(Image.UnidentifiedImageError):
        return Image.open(file, formats=_DECODERS)
    import pillow_heif  # not needed for the other formats

    file.seek(0)
    if not pillow_heif.is_supported(file):
        raise Image.UnidentifiedImageError
    image = pillow_heif.HeifImageFile(file)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image
