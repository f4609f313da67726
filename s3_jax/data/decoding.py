"""Decoding of an image in any common format to upright 8-bit sRGB pixels of a given size."""

import math
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms
from PIL.JpegImagePlugin import JpegImageFile

from s3_jax.data.colour_profiles import find_srgb_transform
from s3_jax.data.decoding_settings import DEFAULT_DECODING, DecodingSettings
from s3_jax.data.high_depth import convert_to_8_bits
from s3_jax.data.image_formats import (
    ImageSource,
    UnreadableImageError,
    open_source,
)
from s3_jax.data.truncated_jpeg import allow_truncation

_TRANSPOSES_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)

THUMBNAIL_SIZE = 16
# What scaling and cropping lose: the upright (width, height), and the whole frame as a square.
ORIGINAL = np.dtype([("size", "<u4", 2), ("thumbnail", "u1", (THUMBNAIL_SIZE, THUMBNAIL_SIZE, 3))])


class _LoadedImage(NamedTuple):
    image: Image.Image  # opaque, and reduced if its decoder can do that
    extent: tuple[float, float]  # (width, height); a reduced JPEG's last pixels are partial
    scale: float  # from the stored size to the requested one
    transform: ImageCms.ImageCmsTransform | None  # to sRGB


def read_image(
    source: ImageSource, size: tuple[int, int], settings: DecodingSettings = DEFAULT_DECODING
) -> np.ndarray:
    """uint8 [height, width, 3], scaled to cover `size` and centre-cropped. Read-only."""
    with open_source(source, settings.is_legacy) as image:
        orientation = _get_orientation(image)
        height, width = size[::-1] if orientation in _AXIS_SWAPPING_ORIENTATIONS else size
        return _apply_orientation(_decode_to_size(image, width, height, settings), orientation)


def read_image_and_original(
    source: ImageSource, size: tuple[int, int], settings: DecodingSettings = DEFAULT_DECODING
) -> tuple[np.ndarray, tuple[tuple[int, int], np.ndarray]]:
    """The result of `read_image` and the fields of an ORIGINAL record, from one decoding."""
    with open_source(source, settings.is_legacy) as image:
        orientation, original_size = _get_orientation(image), _get_stored_size(image)[::-1]
        if orientation in _AXIS_SWAPPING_ORIENTATIONS:
            size, original_size = size[::-1], original_size[::-1]
        loaded = _load(image, size[1], size[0], settings)
        pixels = _apply_orientation(_resize_and_crop(loaded, size[1], size[0]), orientation)
        thumbnail = _apply_orientation(_stretch_to_thumbnail(loaded), orientation)
        return pixels, (original_size, thumbnail)


def read_thumbnail(
    source: ImageSource, size: int, settings: DecodingSettings = DEFAULT_DECODING
) -> np.ndarray:
    """uint8 [height, width, 3], uncropped, with height and width at most `size`."""
    with open_source(source, settings.is_legacy) as image:
        orientation, stored_size = _get_orientation(image), _get_stored_size(image)
        scale = min(size / max(stored_size), 1)
        height, width = (max(round(length * scale), 1) for length in stored_size)
        return _apply_orientation(_decode_to_size(image, width, height, settings), orientation)


def read_thumbnail_or_placeholder(
    source: ImageSource, size: int, settings: DecodingSettings = DEFAULT_DECODING
) -> np.ndarray:
    """One grey pixel if the file was removed or overwritten since it was last read."""
    try:
        return read_thumbnail(source, size, settings)
    except UnreadableImageError:
        return np.full((1, 1, 3), 128, np.uint8)


def read_image_size(source: ImageSource) -> tuple[int, int]:
    """(height, width) of the upright image, from its header."""
    with open_source(source) as image:
        size = _get_stored_size(image)
        return size[::-1] if _get_orientation(image) in _AXIS_SWAPPING_ORIENTATIONS else size


def _get_stored_size(image: Image.Image | np.ndarray) -> tuple[int, int]:
    return image.shape[:2] if isinstance(image, np.ndarray) else (image.height, image.width)


def _get_orientation(image: Image.Image | np.ndarray) -> int:
    """The EXIF orientation that is still to be applied."""
    if isinstance(image, np.ndarray) or image.format == "TIFF":  # TIFF's decoder applies it
        return 1
    try:
        # The base method, because PNG's decodes every pixel to look for tags after them.
        return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))
    except Exception:  # the pixels are usable even if the tags are corrupt
        return 1


def _apply_orientation(scaled: Image.Image, orientation: int) -> np.ndarray:
    """It follows scaling, which leaves fewer pixels to transpose."""
    if orientation in _TRANSPOSES_BY_ORIENTATION:
        scaled = scaled.transpose(_TRANSPOSES_BY_ORIENTATION[orientation])
    return np.asarray(scaled if scaled.mode == "RGB" else scaled.convert("RGB"))


def _decode_to_size(
    stored: Image.Image | np.ndarray, width: int, height: int, settings: DecodingSettings
) -> Image.Image:
    return _resize_and_crop(_load(stored, width, height, settings), width, height)


def _load(
    stored: Image.Image | np.ndarray, width: int, height: int, settings: DecodingSettings
) -> _LoadedImage:
    """At a size that covers `width` and `height`, if the stored size does."""
    image = convert_to_8_bits(stored, settings)
    transform = None
    if not settings.is_legacy and isinstance(stored, Image.Image):
        transform = find_srgb_transform(stored)
        if isinstance(stored, JpegImageFile):
            allow_truncation(stored)
    mode = "L" if image.mode == "L" else "RGB"
    scale = max(width / image.width, height / image.height)
    # JPEG can decode at a half, a quarter or an eighth of its size, and HEIC has thumbnails.
    draft = image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    image = _convert_to_opaque(image, mode if transform is None else transform.input_mode)
    return _LoadedImage(image, draft[1][2:] if draft else image.size, scale, transform)


def _resize_and_crop(loaded: _LoadedImage, width: int, height: int) -> Image.Image:
    image, (full_width, full_height), scale, transform = loaded
    if image.size != (width, height):
        left = max(0, full_width - full_height * width / height) / 2
        top = max(0, full_height - full_width * height / width) / 2
        box = (left, top, full_width - left, full_height - top)
        # At a large scale, bilinear interpolation has artifacts that an encoder reads as texture.
        resampling = Image.Resampling.BICUBIC if scale > 2 else Image.Resampling.BILINEAR
        image = image.resize((width, height), resampling, box, reducing_gap=3)
    # The transform follows scaling, which leaves fewer pixels to convert.
    return image if transform is None else transform.apply(image)


def _stretch_to_thumbnail(loaded: _LoadedImage) -> Image.Image:
    size, box = (THUMBNAIL_SIZE, THUMBNAIL_SIZE), (0, 0, *loaded.extent)
    image = loaded.image.resize(size, Image.Resampling.BILINEAR, box, reducing_gap=3)
    return image if loaded.transform is None else loaded.transform.apply(image)


def _convert_to_opaque(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == mode else image.convert(mode)
