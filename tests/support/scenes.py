"""Smooth random images, which have the spectra of photographs, and near-duplicates of them."""

import io

import numpy as np
from PIL import Image

from s3_jax.data.fingerprints import FINGERPRINT
from s3_jax.data.images import wrap_arrays

CLASS_NAMES = ("red", "green", "blue")


def create_scene(seed, class_index=0, size=64):
    """An image whose channel `class_index` is the brightest."""
    pixels = np.random.default_rng(seed).integers(160, size=(5, 5, 3), dtype=np.uint8)
    pixels[..., class_index] += 90
    return Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC)


def recompress(image):
    buffer = io.BytesIO()
    image.resize((image.width * 3 // 4, image.height * 3 // 4)).save(buffer, "JPEG", quality=70)
    return Image.open(buffer).convert("RGB").resize(image.size)


def create_clip(scene, frame_count):
    """The frames of a camera that pans over `scene`."""
    length = 0.85 * scene.width
    offsets = np.linspace(0, scene.width - length - 1e-3, frame_count)
    return [scene.resize(scene.size, box=(x, x, x + length, x + length)) for x in offsets]


def save_image(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def create_sharp_scene(seed, class_index=0, size=(64, 48)):
    """Rectangles over a scene: the edges of a photograph that is in focus."""
    random, image = np.random.default_rng(seed), create_scene(seed, class_index).resize(size)
    for _ in range(6):
        corner = random.uniform(0, 0.7, 2) * size
        box = np.concatenate([corner, corner + random.uniform(0.1, 0.3, 2) * size])
        colour = random.integers(160, size=3) + 90 * (np.arange(3) == class_index)
        image.paste(tuple(colour.tolist()), tuple(box.astype(int).tolist()))
    return image


def decode_fingerprints(images, size):
    """As a run at `size` pixels computes them."""
    lazy_images = wrap_arrays(map(np.asarray, images), (size, size))
    return lazy_images.decode_with_fingerprints(range(len(images)), FINGERPRINT)[1]
