import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from s3_jax.data.decoding import read_image, read_image_and_original, read_image_size
from s3_jax.data.image_formats import MAX_PIXELS, UnreadableImageError
from tests.support.encoded_images import create_png_with_declared_size, create_source, encode_image

pillow_heif.register_heif_opener()  # to write the test files

FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "HEIF", "AVIF", "PPM", "JPEG2000", "TGA"]
sizes = st.tuples(st.integers(1, 70), st.integers(1, 70))


def create_random_pixels(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def create_gradient(height, width):
    """Smooth enough to survive lossy formats, and changed by every flip and rotation."""
    vertical, horizontal = np.mgrid[0 : 255 : height * 1j, 0 : 255 : width * 1j]
    return np.stack([vertical, horizontal, np.full_like(vertical, 90)], axis=-1).astype(np.uint8)


def compute_mean_absolute_error(first, second):
    assert first.shape == np.shape(second)
    return np.abs(first.astype(float) - second).mean()


@pytest.mark.parametrize("image_format", FORMATS)
def test_the_format_is_detected_from_the_content(tmp_path, image_format):
    file = tmp_path / "misnamed.jpg"
    file.write_bytes(encode_image(create_gradient(64, 96), image_format))
    for source in (str(file), file.read_bytes):
        assert read_image_size(source) == (64, 96)
        np.testing.assert_array_equal(read_image(source, (64, 96)), Image.open(file).convert("RGB"))
        assert (
            compute_mean_absolute_error(
                read_image(source, (16, 24)), create_gradient(64, 96)[2::4, 2::4]
            )
            < 4
        )


@pytest.mark.parametrize("image_format", ["QOI", "DDS", "PCX", "SGI", "DIB", "ICO"])
def test_rare_lossless_formats_round_trip(image_format):
    pixels = create_random_pixels(16, 16, 3)
    np.testing.assert_array_equal(read_image(create_source(pixels, image_format), (16, 16)), pixels)


def test_heic_with_the_generic_brand_that_avif_shares_is_read():
    content = encode_image(create_gradient(64, 96), "HEIF")
    pixels = read_image(lambda: content[:8] + b"mif1" + content[12:], (64, 96))
    assert compute_mean_absolute_error(pixels, create_gradient(64, 96)) < 4


@given(sizes, sizes)
def test_scaling_matches_pillows_centred_fit(stored, requested_size):
    pixels = create_gradient(*stored)
    fitted = ImageOps.fit(Image.fromarray(pixels), requested_size[::-1], Image.Resampling.BILINEAR)
    actual = read_image(lambda: pixels, requested_size)
    assert actual.dtype == np.uint8
    assert compute_mean_absolute_error(actual, fitted) < 1.5
    np.testing.assert_array_equal(read_image(create_source(pixels), requested_size), actual)


@given(st.integers(100, 400), st.integers(100, 400), st.tuples(*[st.integers(16, 70)] * 2))
def test_reduced_jpeg_decoding_gives_the_same_crop(height, width, requested_size):
    source = create_source(create_gradient(height, width), "JPEG", quality=95)
    full_size = Image.open(io.BytesIO(source()))
    fitted = ImageOps.fit(full_size, requested_size[::-1], Image.Resampling.BILINEAR)
    assert compute_mean_absolute_error(read_image(source, requested_size), fitted) < 2


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_downscaling_is_antialiased(image_format):
    checkerboard = (np.indices((301, 403)).sum(0) % 2 * 255).astype(np.uint8)
    assert (
        compute_mean_absolute_error(
            read_image(create_source(checkerboard, image_format), (20, 20)),
            np.full((20, 20, 3), 127.5),
        )
        < 2
    )


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_every_exif_orientation_is_applied(tmp_path, image_format, mode):
    upright = np.asarray(Image.fromarray(create_gradient(32, 64)).convert(mode))
    expected = np.asarray(Image.fromarray(upright).convert("RGB"))
    transposed = upright.swapaxes(0, 1)
    stored = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    stored += [transposed, transposed[::-1], transposed[::-1, ::-1], transposed[:, ::-1]]
    for orientation, pixels in enumerate(stored, 1):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        file = tmp_path / str(orientation)
        file.write_bytes(encode_image(pixels, image_format, exif=exif.tobytes()))
        assert read_image_size(str(file)) == (32, 64)
        assert compute_mean_absolute_error(read_image(str(file), (32, 64)), expected) < 4
        assert compute_mean_absolute_error(read_image(str(file), (32, 16)), expected[:, 24:40]) < 4
        pixels, (original_size, thumbnail) = read_image_and_original(str(file), (32, 16))
        np.testing.assert_array_equal(pixels, read_image(str(file), (32, 16)))
        assert original_size == (64, 32)
        assert (
            compute_mean_absolute_error(thumbnail, Image.fromarray(expected).resize((16, 16))) < 4
        )


@pytest.mark.parametrize(
    ("mode", "image_format"),
    [("L", "PNG"), ("P", "PNG"), ("1", "BMP"), ("CMYK", "JPEG"), ("CMYK", "TIFF")],
)
def test_other_modes_become_rgb_before_they_are_scaled(mode, image_format):
    image = Image.fromarray(create_gradient(32, 32)).convert(mode)
    expected = image.convert("RGB").resize((16, 16), Image.Resampling.BILINEAR)
    assert (
        compute_mean_absolute_error(
            read_image(create_source(image, image_format), (16, 16)), expected
        )
        < 2
    )


@pytest.mark.parametrize(
    "create_high_depth_source",
    [
        lambda grey: create_source(grey.astype("<u2") * 257),
        lambda grey: create_source((grey.astype("<u2") * 256 + 7).astype(">u2"), "TIFF"),
        lambda grey: create_source(grey.astype(np.int32) * 257, "TIFF"),
        lambda grey: create_source(grey.astype(np.float32) / 255, "TIFF"),
        lambda grey: lambda: grey[..., None],
        lambda grey: lambda: np.dstack([grey.astype(np.uint16) * 257] * 3),
        lambda grey: lambda: grey.astype(np.int64),
    ],
)
def test_high_bit_depths_are_scaled_and_not_clipped(create_high_depth_source):
    grey = create_random_pixels(6, 7) // 2
    np.testing.assert_array_equal(
        read_image(create_high_depth_source(grey), (6, 7)), np.dstack([grey] * 3)
    )


@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_composited_on_white(channels):
    pixels = create_random_pixels(9, 8, channels)
    alpha = pixels[..., -1:] / 255
    expected = np.broadcast_to(pixels[..., :-1] * alpha + 255 * (1 - alpha), (9, 8, 3))
    for source in (create_source(pixels), lambda: pixels):
        np.testing.assert_allclose(read_image(source, (9, 8)), expected, atol=1)


@pytest.mark.parametrize(("image_format", "white"), [("GIF", 255), ("PNG", 255), ("PNG", 65535)])
def test_a_transparent_colour_is_white(image_format, white):
    pixels = np.array([[0, white // 5]], np.min_scalar_type(white))
    source = create_source(pixels, image_format, transparency=0)
    assert read_image(source, (1, 2)).tolist() == [[[255] * 3, [51] * 3]]


def test_an_animation_gives_its_first_frame():
    red, blue = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    source = create_source(red, "GIF", save_all=True, append_images=[blue])
    assert read_image(source, (1, 1)).tolist() == [[[255, 0, 0]]]


@pytest.mark.parametrize("read", [read_image_size, lambda source: read_image(source, (8, 8))])
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"<html>Not found</html>", "not a JPEG"),
        (encode_image(create_random_pixels(4, 4, 3), "EPS"), "not a JPEG"),
        (
            create_png_with_declared_size(MAX_PIXELS // 20_000 + 1, 20_000),
            "more than 500,000,000 pixels",
        ),
    ],
    ids=["missing", "empty", "html", "postscript", "huge"],
)
def test_an_unreadable_file_raises_with_the_reason(tmp_path, read, content, reason):
    file = tmp_path / "image.jpg"
    if content is not None:
        file.write_bytes(content)
    for source in (str(file), file.read_bytes):
        with pytest.raises(UnreadableImageError, match=reason):
            read(source)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("image_format", FORMATS)
def test_a_truncated_file_is_unreadable(image_format):
    content = encode_image(create_random_pixels(64, 64, 3), image_format)
    for length in (10, 100, len(content) // 2):
        with pytest.raises(UnreadableImageError):
            read_image(lambda length=length: content[:length], (8, 8))


def test_large_images_and_corrupt_tags_cause_no_warnings(tmp_path):
    (tmp_path / "large").write_bytes(create_png_with_declared_size(17_448, 23_264))
    for name, tags in (("truncated", b"II*\0\x08\0\0\0\x09\0\x12\x01"), ("invalid", b"nonsense")):
        (tmp_path / name).write_bytes(
            encode_image(create_gradient(8, 9), "JPEG", exif=b"Exif\0\0" + tags)
        )
    # Another process, because pytest captures warnings.
    program = (
        "import sys; from s3_jax.data.decoding import read_image_size;"
        "print(*map(read_image_size, sys.argv[1:]))"
    )
    files = [tmp_path / name for name in ("large", "truncated", "invalid")]
    result = subprocess.run([sys.executable, "-c", program, *files], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("(17448, 23264) (8, 9) (8, 9)\n", "")


def test_concurrent_decoding_equals_sequential_decoding():
    sources = [
        create_source(create_random_pixels(40, 50, 3), image_format) for image_format in FORMATS
    ] * 4
    with ThreadPoolExecutor(8) as pool:
        concurrent_results = list(pool.map(lambda source: read_image(source, (16, 16)), sources))
    np.testing.assert_array_equal(
        concurrent_results, [read_image(source, (16, 16)) for source in sources]
    )
