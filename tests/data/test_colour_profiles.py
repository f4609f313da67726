import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from s3_jax.data.colour_profiles import find_srgb_transform
from s3_jax.data.decoding import read_image, read_thumbnail
from tests.support.encoded_images import create_source
from tests.support.icc_profiles import (
    convert_to_srgb,
    create_cmyk_profile,
    create_grey_profile,
    create_rgb_profile,
    encode_srgb,
)

pillow_heif.register_heif_opener()  # to write the test files

PIXELS = np.random.default_rng(0).integers(90, 180, (16, 16, 3), np.uint8)
P3_PROFILE = create_rgb_profile("Display P3")


@pytest.mark.parametrize("space", ["Display P3", "Adobe RGB"])
@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_rgb_profiles_match_the_colorimetric_conversion(space, image_format):
    image = Image.new("RGB", (32, 32), (190, 110, 70))
    stored = read_image(create_source(image, image_format), (8, 8))
    source = create_source(image, image_format, icc_profile=create_rgb_profile(space))
    expected = convert_to_srgb(stored, space)
    assert np.abs(expected - stored).max() > 10
    np.testing.assert_allclose(read_image(source, (8, 8)), expected, atol=2)
    np.testing.assert_allclose(read_thumbnail(source, 8), expected, atol=2)


def test_a_palette_is_converted_and_transparency_stays_white():
    image = Image.fromarray(PIXELS).quantize(32)
    expected = convert_to_srgb(np.asarray(image.convert("RGB")), "Display P3")
    expected[np.asarray(image) == 3] = 255
    source = create_source(image, icc_profile=P3_PROFILE, transparency=3)
    np.testing.assert_allclose(read_image(source, (16, 16)), expected, atol=2)


@pytest.mark.parametrize("variant", ["L", "LA", "I;16"])
@pytest.mark.parametrize("gamma", [1.0, 1.8])
def test_a_grey_profile_is_applied(variant, gamma):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    stored = {"L": grey, "LA": np.dstack([grey, grey | 255]), "I;16": grey * np.uint16(257)}
    source = create_source(stored[variant], icc_profile=create_grey_profile(gamma))
    expected = np.dstack([encode_srgb((grey / 255) ** gamma)] * 3)
    np.testing.assert_allclose(read_image(source, (16, 16)), expected, atol=1)


@pytest.mark.parametrize("image_format", ["JPEG", "TIFF"])
@pytest.mark.parametrize(("inks", "lightness"), [((255, 0, 0, 0), 60), ((0, 90, 0, 255), 40)])
def test_a_cmyk_profile_is_applied(image_format, inks, lightness):
    image = Image.new("CMYK", (32, 32), inks)
    source = create_source(image, image_format, icc_profile=create_cmyk_profile())
    expected = encode_srgb(((lightness + 16) / 116) ** 3)
    np.testing.assert_allclose(read_image(source, (8, 8)), expected, atol=2)


def test_srgb_profiles_need_no_transform():
    built_in = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    image = Image.fromarray(PIXELS)
    for profile in (built_in, create_rgb_profile("sRGB"), P3_PROFILE):
        image.info["icc_profile"] = profile
        assert (find_srgb_transform(image) is None) == (profile != P3_PROFILE)


@pytest.mark.parametrize(
    "profile",
    [
        b"nonsense",
        P3_PROFILE[:300],
        P3_PROFILE[:-12] + bytes(12),
        create_grey_profile(1.0),
        create_cmyk_profile(),
    ],
    ids=["nonsense", "truncated", "no blue primary", "grey", "cmyk"],
)
def test_an_unusable_profile_is_ignored(profile):
    source = create_source(PIXELS, icc_profile=profile)
    np.testing.assert_array_equal(read_image(source, (16, 16)), PIXELS)


def test_no_corruption_of_a_profile_loses_the_image():
    random = np.random.default_rng(0)
    for _ in range(100):
        profile = np.frombuffer(P3_PROFILE, np.uint8).copy()
        profile[random.integers(260, size=3)] = random.integers(256, size=3)
        source = create_source(PIXELS, icc_profile=profile.tobytes())
        assert read_image(source, (16, 16)).mean() > 30
