"""Input images for comparing augmentations with Pillow's."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images


def create_varied_images(height, width):
    """uint8 [5, height, width, 3]: two photographs, noise, a low-contrast and a constant image."""
    photos = [
        np.asarray(Image.fromarray(photo).resize((width, height)))
        for photo in load_sample_images().images
    ]
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    return np.stack([*photos, noise, photos[0] // 4 + 30, np.full_like(noise, 77)])
