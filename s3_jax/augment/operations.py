"""AutoAugment's operations, and their magnitudes at levels 0 to 9."""

from enum import IntEnum

import jax
import jax.numpy as jnp


class Op(IntEnum):
    IDENTITY = 0
    SHEAR_X = 1
    SHEAR_Y = 2
    TRANSLATE_X = 3
    TRANSLATE_Y = 4
    ROTATE = 5
    COLOR = 6
    CONTRAST = 7
    BRIGHTNESS = 8
    SHARPNESS = 9
    POSTERIZE = 10
    SOLARIZE = 11
    AUTOCONTRAST = 12
    EQUALIZE = 13
    INVERT = 14


WARPS = (Op.SHEAR_X, Op.SHEAR_Y, Op.TRANSLATE_X, Op.TRANSLATE_Y, Op.ROTATE)
ENHANCEMENTS = (Op.COLOR, Op.CONTRAST, Op.BRIGHTNESS, Op.SHARPNESS)
SIGNED_OPERATIONS = WARPS + ENHANCEMENTS  # their magnitude gets a random sign

# The magnitudes at levels 0 and 9.
_MAGNITUDE_RANGES = {
    **dict.fromkeys((Op.SHEAR_X, Op.SHEAR_Y), (0, 0.3)),
    **dict.fromkeys((Op.TRANSLATE_X, Op.TRANSLATE_Y), (0, 150 / 331)),  # fraction of the image size
    Op.ROTATE: (0, 30),  # degrees
    **dict.fromkeys(ENHANCEMENTS, (0, 0.9)),  # the blend factor minus 1
    Op.POSTERIZE: (8, 4),  # bits kept
    Op.SOLARIZE: (256, 0),  # the lowest value that is inverted
}


def get_magnitude(op: Op, level: int) -> float:
    first, last = _MAGNITUDE_RANGES.get(op, (0, 0))
    magnitude = first + (last - first) * level / 9
    return round(magnitude) if op == Op.POSTERIZE else magnitude


def select_by_operation(
    op: jax.Array, cases: dict[Op, jax.Array], default: jax.Array | float
) -> jax.Array:
    """`cases[op]` for each image, or `default` where `op` is not in `cases`."""
    result = jnp.asarray(default)
    for case, value in cases.items():
        result = jnp.where(op == case.value, value, result)
    return result
