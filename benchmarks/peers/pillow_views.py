"""The weak and strong views, for one image at a time."""

import random

import numpy as np
from PIL import Image

from benchmarks.peers import pillow_ops
from s3_jax.augment.policies import CIFAR10


def create_weak_view(pixels: np.ndarray) -> Image.Image:
    height, width, _ = pixels.shape
    left, top = random.randint(-4, 4), random.randint(-4, 4)
    crop = Image.fromarray(pixels).crop((left, top, left + width, top + height))  # pads with zeros
    return crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else crop


def create_strong_view(pixels: np.ndarray) -> Image.Image:
    view = create_weak_view(pixels)
    for op, probability, level in random.choice(CIFAR10):
        if random.random() < probability:
            view = pillow_ops.apply_operation(view, op.name, level, random.choice((-1, 1)))
    return view
