import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s3_jax import UserError
from s3_jax.data.decoding import read_image
from s3_jax.data.decoding_settings import DecodingSettings
from s3_jax.data.intensity_range import choose_decoding_settings
from tests.support.encoded_images import create_source, encode_16_bit_colour, encode_image

SIZE = (24, 24)
RAMP = np.linspace(0, 1, 24 * 24).reshape(SIZE)


def create_sources(images):
    return [create_source(image, "TIFF") for image in images]


def decode_together(images):
    sources = create_sources(images)
    settings = choose_decoding_settings(sources)
    return [read_image(source, SIZE, settings)[..., 0] for source in sources]


@pytest.mark.parametrize(
    ("white", "dtype"),
    [(2**bits - 1, np.uint16) for bits in (8, 10, 12, 14, 16)]
    + [(4095, np.int32), (1, np.float32), (255, np.float32), (4095, np.float32)],
)
def test_dim_and_bright_images_share_the_range_of_the_sensor(white, dtype):
    gains = (0.9, 0.8, 0.2, 0.01)
    images = [(RAMP * gain * white).astype(dtype) for gain in gains]
    for pixels, image in zip(decode_together(images), images, strict=True):
        np.testing.assert_allclose(pixels, image / white * 255, atol=0.51)


@given(st.floats(-1e4, 1e4), st.floats(1e-4, 1e6))
def test_any_float_data_keeps_its_order_and_contrast(offset, scale):
    (pixels,) = decode_together([((RAMP + offset) * scale).astype(np.float32)])
    assert (np.diff(pixels.ravel().astype(int)) >= 0).all()
    assert np.ptp(pixels) >= 30
    assert np.isin(pixels, (0, 255)).mean() < 0.15


def test_hot_pixels_and_one_saturated_image_do_not_widen_the_range():
    images = [(RAMP * 4000).astype(np.uint16) for _ in range(30)]
    for image in images:
        image[3, 3] = image[10, 17] = 65535
    images.append(np.full(SIZE, 65535, np.uint16))
    assert choose_decoding_settings(create_sources(images)).integer_range == (0, 4095)


def test_a_small_bright_object_is_not_clipped():
    image = np.full((100, 100), 50, np.uint16)
    image[40:43, 40:43] = 3000
    assert choose_decoding_settings(create_sources([image])).integer_range == (0, 4095)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("invalid", "expected"), [(np.nan, 0), (np.inf, 255), (-np.inf, 0), (-9999, 0), (-3.4e38, 0)]
)
def test_invalid_values_do_not_affect_the_others(invalid, expected):
    image = RAMP.astype(np.float32)
    image[:6] = invalid
    pixels, blank = decode_together([image, np.full_like(image, invalid)])
    np.testing.assert_allclose(pixels[6:], RAMP[6:] * 255, atol=0.51)
    assert {*pixels[:6].ravel(), *blank.ravel()} == {expected}


def test_negative_values_share_one_black_point():
    scan = (RAMP * 4000 - 1000).astype(np.int32)
    whole, positive = decode_together([scan, np.maximum(scan, 0)])
    np.testing.assert_array_equal(whole[scan >= 0], positive[scan >= 0])
    assert (int(whole.min()), int(whole.max())) == pytest.approx((0, 255), abs=8)


def test_8_bit_12_bit_and_float_files_of_one_scene_decode_alike():
    images = [np.uint8(RAMP * 255), np.uint16(RAMP * 4095), np.float32(RAMP)]
    decoded = decode_together(images)
    np.testing.assert_array_equal(decoded[0], images[0])
    np.testing.assert_allclose(decoded, [RAMP * 255] * 3, atol=1)


@pytest.mark.parametrize("value", [0, 700, -3])
def test_a_constant_data_set_has_a_range_of_positive_width(value):
    black, white = choose_decoding_settings([lambda: np.full(SIZE, value)]).integer_range
    assert black <= value <= white
    assert black < white


@pytest.mark.parametrize(
    "variant", ["PNG", "PPM", "TIFF", "big-endian TIFF", "deflate TIFF", "big-endian deflate TIFF"]
)
def test_12_bit_colour_keeps_its_low_bytes(tmp_path, variant):
    values = np.random.default_rng(0).integers(4096, size=(*SIZE, 3), dtype=np.uint16)
    file = tmp_path / "image"
    file.write_bytes(encode_16_bit_colour(values, variant))
    for source in (str(file), file.read_bytes):
        pixels = read_image(source, SIZE, choose_decoding_settings([source]))
        np.testing.assert_allclose(pixels, values / 4095 * 255, atol=0.51)


def test_alpha_is_not_a_part_of_the_range():
    values = np.uint16(np.dstack([RAMP * 1023] * 3 + [(RAMP > 0.2) * 65535]))
    sources = [lambda: encode_16_bit_colour(values, "PNG")]
    pixels = read_image(sources[0], SIZE, choose_decoding_settings(sources))
    np.testing.assert_allclose(pixels[..., 1], np.where(RAMP > 0.2, RAMP, 1) * 255, atol=1)


def test_8_bit_files_are_not_opened_as_images_and_one_16_bit_file_is_found(tmp_path, monkeypatch):
    for name in ("PNG", "JPEG"):
        (tmp_path / name).write_bytes(encode_image(np.uint8(RAMP * 100), name))
    (tmp_path / "deep").write_bytes(encode_image(np.uint16(RAMP * 1000)))
    paths = [str(tmp_path / name) for name in ("PNG", "JPEG", "missing")] * 300
    assert choose_decoding_settings([*paths, str(tmp_path / "deep")]).integer_range == (0, 1023)
    monkeypatch.setattr("s3_jax.data.intensity_range.open_source", None)
    assert choose_decoding_settings(paths) == DecodingSettings()


def test_settings_round_trip_through_json_and_a_later_version_is_refused():
    settings = DecodingSettings(integer_range=(0.0, 4095.0))
    data = json.loads(json.dumps(settings.to_record_data()))
    assert (data, DecodingSettings.from_record_data(data)) == (settings.to_record_data(), settings)
    with pytest.raises(UserError, match="Upgrade s3-jax"):
        DecodingSettings.from_record_data({"decoding": {"version": 3}})
