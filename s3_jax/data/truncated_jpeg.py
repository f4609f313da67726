"""Reading a JPEG that lacks its last bytes, without Pillow's process-wide setting for that."""

import io
import re

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from s3_jax.data.image_formats import UnreadableImageError

_MAX_MISSING_FRACTION = 0.1
_BLOCK_PIXEL_COUNT = 18 * 18  # a 16 x 16 coding unit, and the border that upsampling mixes with it
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN = re.compile(rb"\xff\xda\x00[\x08\x0a\x0c\x0e]")
_MAX_SCAN_HEADER_BYTES = 16  # opening a file reads to the end of the first one
_COEFFICIENT_COUNT = 64
# Arbitrary scan data. It has each restart marker, since a decoder may be waiting for one.
_FILLER = b"".join(bytes([*range(0, 255, 3), 0xFF, 0xD0 + index]) for index in range(8))


def allow_truncation(image: JpegImageFile) -> None:
    """Make `image` load if few of its pixels are missing, and raise otherwise."""
    file, has_ended = image.fp, False
    assert file is not None

    def read_data(byte_count: int) -> bytes:
        nonlocal has_ended
        if (data := file.read(byte_count)) or has_ended:
            return data
        has_ended = True
        file.seek(0)
        _validate_nearly_complete(file.read())
        return _END_OF_IMAGE

    image.load_read = read_data  # type: ignore[method-assign, assignment]


def _validate_nearly_complete(content: bytes) -> None:
    file = io.BytesIO(content)
    image = JpegImageFile(file)
    if not image.info.get("progressive"):
        _validate_missing_pixels(content)
    # The last scan only adds detail to pixels that are already there.
    elif not _has_every_scan(content[file.tell() - _MAX_SCAN_HEADER_BYTES :], image.layers):
        raise UnreadableImageError("truncated before its last scan")


def _validate_missing_pixels(content: bytes) -> None:
    pixels = _decode_completed(content)
    # The decoder leaves missing blocks grey, but so may the image be. The first pixel that depends
    # on appended data is where the missing ones start.
    is_changed = (pixels != _decode_completed(content + _FILLER)).any(axis=2)
    is_after_end = np.logical_or.accumulate(is_changed.any(axis=1))[:, None]
    is_blank = (pixels == pixels[-1, -1]).all(axis=2) & np.isin(pixels[-1, -1], (127, 128)).all()
    is_missing = is_changed | (is_after_end & is_blank)
    block_fraction = min(_BLOCK_PIXEL_COUNT / is_missing.size, 0.5)
    if (fraction := is_missing.mean()) > max(_MAX_MISSING_FRACTION, block_fraction):
        raise UnreadableImageError(f"truncated: {fraction:.0%} of its pixels are missing")


def _has_every_scan(content: bytes, component_count: int) -> bool:
    """Whether a scan has started for the last bit of each coefficient of each component."""
    coefficients = set()
    for match in _START_OF_SCAN.finditer(content):
        length = match[0][-1] - 2
        header = content[match.end() : match.end() + length]
        if len(header) == length and header[-1] & 0xF == 0:
            indices = range(header[-3], header[-2] + 1)
            coefficients |= {(name, index) for name in header[1:-3:2] for index in indices}
    return len(coefficients) == component_count * _COEFFICIENT_COUNT


def _decode_completed(content: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(content + _END_OF_IMAGE), formats=["JPEG"]) as image:
        return np.atleast_3d(np.asarray(image))
