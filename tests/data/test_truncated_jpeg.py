import io

import numpy as np
import pytest
from PIL import Image, ImageFile

from s3_jax.data.decoding import read_image
from s3_jax.data.image_formats import UnreadableImageError
from tests.support.encoded_images import encode_image

SIZE = (192, 128)
PIXELS = np.random.default_rng(0).integers(256, size=(*SIZE, 3), dtype=np.uint8)
OPTIONS = [
    {},
    {"optimize": True},
    {"subsampling": 0, "quality": 95},
    {"restart_marker_blocks": 2},
    {"progressive": True},
]


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_only_a_nearly_complete_jpeg_is_read(mode, options):
    content = encode_image(
        Image.frombytes(mode, SIZE[::-1], 2 * PIXELS.tobytes()), "JPEG", **options
    )
    complete = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    for missing_count in (1, 2, 3, 9, 30):
        pixels = read_image(lambda count=missing_count: content[:-count], SIZE)
        np.testing.assert_array_equal(pixels[:-17], complete[:-17])
    for length in np.random.default_rng(0).integers(1000, len(content) * 0.6, 10):
        with pytest.raises(UnreadableImageError, match="truncated|Truncated"):
            read_image(lambda length=length: content[:length], SIZE)


def test_a_jpeg_that_ends_at_a_restart_marker_is_unreadable():
    content = encode_image(PIXELS, "JPEG", restart_marker_rows=1)
    for index in range(8):
        offset = content.index(bytes([0xFF, 0xD0 + index]))
        for length in range(offset, offset + 3):
            with pytest.raises(UnreadableImageError, match="pixels are missing"):
                read_image(lambda length=length: content[:length], SIZE)


def test_grey_pixels_are_not_taken_for_missing_ones():
    pixels = np.concatenate([PIXELS[:64], np.full_like(PIXELS[64:], 128)])
    content = encode_image(pixels, "JPEG")
    np.testing.assert_allclose(read_image(lambda: content[:-4], SIZE)[80:-17], 128, atol=2)


def test_a_small_jpeg_may_lack_its_last_block_but_not_two():
    content = encode_image(PIXELS[:32, :32], "JPEG", quality=95)
    complete = np.asarray(Image.open(io.BytesIO(content)))
    np.testing.assert_array_equal(read_image(lambda: content[:-30], (32, 32))[:15], complete[:15])
    with pytest.raises(UnreadableImageError, match="pixels are missing"):
        read_image(lambda: content[:-600], (32, 32))


@pytest.mark.parametrize("host_setting", [False, True])
def test_the_hosts_truncation_setting_is_neither_used_nor_changed(monkeypatch, host_setting):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", host_setting)
    content = encode_image(PIXELS, "JPEG")
    assert read_image(lambda: content[:-30], (8, 8)).shape == (8, 8, 3)
    with pytest.raises(UnreadableImageError, match="pixels are missing"):
        read_image(lambda: content[: len(content) // 2], (8, 8))
    assert ImageFile.LOAD_TRUNCATED_IMAGES is host_setting
