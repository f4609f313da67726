"""Images of more than 8 bits per sample: their stored values, and those scaled to 8 bits."""

import re
import sys
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile

from s3_jax.data.decoding_settings import DecodingSettings

_WHITE_LEVELS = (1, 255, 1023, 4095, 65535)  # not 14 bits, which a dim 16-bit image would match
_LEGACY_WHITE_LEVELS = (1, 255, 65535)
_COLOUR_RAW_MODE = re.compile(r"(RGB[AX]?;16)([BLN])")
_OPPOSITE_BYTE_ORDERS = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class HighDepthPixels(NamedTuple):
    values: np.ndarray  # [H, W] or [H, W, 3], in the file's type
    alpha: np.ndarray | None  # [H, W]

    @property
    def is_integer(self) -> bool:
        return self.values.dtype.kind in "iu"


def read_high_depth(image: Image.Image | np.ndarray) -> HighDepthPixels | None:
    """None for an 8-bit image, which is then not decoded."""
    if isinstance(image, np.ndarray):
        return None if image.dtype == np.uint8 else _split_alpha(image)
    if _is_high_depth_grey(image):
        values = np.asarray(image)
    elif isinstance(image, ImageFile.ImageFile) and (raw_mode := _find_colour_raw_mode(image)):
        values = _read_16_bit_colour(image, raw_mode)
    else:
        return None
    if "transparency" in image.info:
        is_opaque = np.atleast_3d(values != image.info["transparency"]).any(axis=2)
        return HighDepthPixels(values, is_opaque)
    return _split_alpha(values)


def convert_to_8_bits(image: Image.Image | np.ndarray, settings: DecodingSettings) -> Image.Image:
    """An 8-bit Pillow image is returned as it is, and is not decoded."""
    if settings.is_legacy:
        image = _scale_legacy(image)
    elif pixels := read_high_depth(image):
        intensity_range = settings.integer_range if pixels.is_integer else settings.float_range
        if intensity_range:
            image = _scale_by_range(pixels.values, *intensity_range)
        else:
            image = _scale_by_maximum(pixels.values, _WHITE_LEVELS)
        if pixels.alpha is not None:
            image = np.dstack([image, _scale_by_maximum(pixels.alpha, _WHITE_LEVELS)])
    return Image.fromarray(image) if isinstance(image, np.ndarray) else image


def _is_high_depth_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _split_alpha(values: np.ndarray) -> HighDepthPixels:
    if values.shape[2:] == (2,):
        return HighDepthPixels(values[..., 0], values[..., 1])
    if values.shape[2:] == (4,):
        return HighDepthPixels(values[..., :3], values[..., 3])
    return HighDepthPixels(values, None)


def _find_colour_raw_mode(image: ImageFile.ImageFile) -> re.Match[str] | None:
    """The raw mode of a file with interleaved 16-bit colour samples."""
    if image.format not in ("PNG", "TIFF", "PPM") or not image.tile:
        return None
    if getattr(image, "tag_v2", {}).get(ExifTags.Base.PlanarConfiguration, 1) != 1:
        return None
    tile = image.tile[0]
    if (tile.codec_name, tile.args) == ("ppm", ("RGB", 65535)):
        return _COLOUR_RAW_MODE.fullmatch("RGB;16B")
    name = tile.args[0] if isinstance(tile.args, tuple) else tile.args
    return _COLOUR_RAW_MODE.fullmatch(str(name))


def _read_16_bit_colour(image: ImageFile.ImageFile, raw_mode: re.Match[str]) -> np.ndarray:
    """Pillow keeps only the high byte of colour. In the opposite byte order that is the low one."""
    file = image.fp
    assert file is not None

    def decode_bytes(byte_order: str) -> np.ndarray:
        copy, name = Image.open(file, formats=[str(image.format)]), raw_mode[1] + byte_order
        copy.tile = [
            tile._replace(args=(name, *tile.args[1:]) if isinstance(tile.args, tuple) else name)
            if tile.codec_name != "ppm"
            else tile._replace(codec_name="raw", args=name)
            for tile in copy.tile
        ]
        return np.asarray(copy, np.uint16)

    return decode_bytes(raw_mode[2]) << 8 | decode_bytes(_OPPOSITE_BYTE_ORDERS[raw_mode[2]])


def _scale_by_range(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """NaN becomes black."""
    clipped = np.fmin(np.fmax(values.astype(np.float32), black), white)
    return np.rint((clipped - black) / (white - black) * 255).astype(np.uint8)


def _scale_by_maximum(values: np.ndarray, white_levels: tuple[int, ...]) -> np.ndarray:
    """White is the smallest of `white_levels` that does not clip this one image."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    values -= values.min(initial=0)
    maximum = values.max()
    white_level = next(level for level in (*white_levels, maximum) if maximum <= level)
    return np.rint(values * (255 / white_level)).astype(np.uint8)


def _scale_legacy(image: Image.Image | np.ndarray) -> Image.Image | np.ndarray:
    if isinstance(image, np.ndarray):
        values = image
    elif _is_high_depth_grey(image):
        values = np.asarray(image)
        if "transparency" in image.info:
            values = np.where(values == image.info["transparency"], 65535, values)
    else:
        return image
    if values.dtype.kind == "u" and values.itemsize == 2:
        return (values >> 8).astype(np.uint8)
    return values if values.dtype == np.uint8 else _scale_by_maximum(values, _LEGACY_WHITE_LEVELS)
