"""AutoAugment's operations in Pillow, at a `level` from 0 to 9 and a `sign` of 1 or -1."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

_FILL_COLOUR = (128, 128, 128)


def apply_operation(image: Image.Image, name: str, level: int, sign: int) -> Image.Image:
    fraction = level / 9

    def apply_affine(
        matrix: tuple[float, ...], resample: Image.Resampling = Image.Resampling.NEAREST
    ) -> Image.Image:
        return image.transform(
            image.size, Image.Transform.AFFINE, matrix, resample, fillcolor=_FILL_COLOUR
        )

    shear, shift = sign * fraction * 0.3, sign * fraction * 150 / 331
    factor = 1 + sign * fraction * 0.9
    operations = {
        "IDENTITY": lambda: image,
        "SHEAR_X": lambda: apply_affine((1, shear, 0, 0, 1, 0), Image.Resampling.BICUBIC),
        "SHEAR_Y": lambda: apply_affine((1, 0, 0, shear, 1, 0), Image.Resampling.BICUBIC),
        "TRANSLATE_X": lambda: apply_affine((1, 0, shift * image.width, 0, 1, 0)),
        "TRANSLATE_Y": lambda: apply_affine((1, 0, 0, 0, 1, shift * image.height)),
        "ROTATE": lambda: image.rotate(sign * fraction * 30, fillcolor=_FILL_COLOUR),
        "COLOR": lambda: ImageEnhance.Color(image).enhance(factor),
        "CONTRAST": lambda: ImageEnhance.Contrast(image).enhance(factor),
        "BRIGHTNESS": lambda: ImageEnhance.Brightness(image).enhance(factor),
        "SHARPNESS": lambda: ImageEnhance.Sharpness(image).enhance(factor),
        "POSTERIZE": lambda: ImageOps.posterize(image, round(np.linspace(8, 4, 10)[level])),
        "SOLARIZE": lambda: ImageOps.solarize(image, math.ceil(np.linspace(256, 0, 10)[level])),
        "AUTOCONTRAST": lambda: ImageOps.autocontrast(image),
        "EQUALIZE": lambda: ImageOps.equalize(image),
        "INVERT": lambda: ImageOps.invert(image),
    }
    return operations[name]()
