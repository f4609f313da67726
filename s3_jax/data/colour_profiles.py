"""Conversion to sRGB from an embedded ICC profile."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_PROBE_LEVELS = (0, 8, 32, 64, 128, 192, 255)
_ROUNDING_ERROR = 2  # the many profiles that are called sRGB differ by this much
_MIN_WHITE_LEVEL = 200


def find_srgb_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """None if `image` has no profile, one equivalent to sRGB, or one that cannot be used."""
    profile = image.info.get("icc_profile")
    if not profile or not isinstance(profile, bytes):
        return None
    if image.mode == "CMYK":
        return _build_transform(profile, "CMYK")
    is_grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
    return _build_transform(profile, "L" if is_grey else "RGB")


@lru_cache(maxsize=64)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    # The optimized transform from grey interpolates between few levels, which distorts dark ones.
    flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:  # corrupt, or for another colour space
        return None
    colours = np.array(list(product(_PROBE_LEVELS, repeat=Image.getmodebands(mode))), np.uint8)
    probe = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    converted = np.asarray(transform.apply(probe), int)[0]
    is_srgb = np.abs(converted - np.asarray(probe.convert("RGB"))[0]).max() <= _ROUNDING_ERROR
    has_white = converted.min(axis=1).max() >= _MIN_WHITE_LEVEL  # a damaged table can still parse
    return transform if has_white and not is_srgb else None
