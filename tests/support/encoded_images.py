"""Image files as bytes."""

import io
import struct
import zlib

import numpy as np
from PIL import Image


def encode_image(image, image_format="PNG", **options):
    """`image` is an array or a Pillow image."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def create_png_with_declared_size(height, width):
    """Its header declares `height` x `width` pixels, but it contains only 2 x 2."""
    content = encode_image(np.zeros((2, 2), np.uint8))
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def encode_16_bit_colour(pixels, variant):
    """uint16 [H, W, 3 or 4] as "PNG", "PPM" or a variant of TIFF. Pillow cannot write these."""
    height, width, channel_count = pixels.shape
    if variant == "PPM":
        return f"P6 {width} {height} 65535\n".encode() + pixels.astype(">u2").tobytes()
    if variant == "PNG":
        rows = pixels.astype(">u2").view(np.uint8).reshape(height, -1)
        differences = np.diff(rows, axis=0, prepend=np.zeros_like(rows[:1]))
        chunks = [
            b"IHDR" + struct.pack(">IIBB3x", width, height, 16, 2 if channel_count == 3 else 6),
            b"IDAT" + zlib.compress(np.insert(differences, 0, 2, axis=1).tobytes()),  # filter "Up"
            b"IEND",
        ]
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )
    order, is_compressed = ">" if "big-endian" in variant else "<", "deflate" in variant
    data = pixels.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if is_compressed else data
    tags = {256: width, 257: height, 258: 16, 259: 8 if is_compressed else 1, 262: 2, 273: 200}
    tags |= {277: channel_count, 278: height, 279: len(data)}
    header = (b"MM" if order == ">" else b"II") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    header += b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, tags[tag]) for tag in tags)
    return header.ljust(200, b"\0") + data


def create_source(image, image_format="PNG", **options):
    content = encode_image(image, image_format, **options)
    return lambda: content
