"""ICC version 2 profiles written from the specification, and their colours computed in NumPy."""

import struct
from itertools import product

import numpy as np

_D50, _D65 = np.array([0.9642, 1, 0.8249]), np.array([0.95046, 1, 1.08906])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def linearize_srgb(values):
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def encode_srgb(linear):
    linear = np.clip(linear, 0, 1)
    return 255 * np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


# The chromaticities of the primaries, and the transfer function.
RGB_SPACES = {
    "sRGB": ([(0.64, 0.33), (0.3, 0.6), (0.15, 0.06)], linearize_srgb),
    "Display P3": ([(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)], linearize_srgb),
    "Adobe RGB": ([(0.64, 0.33), (0.21, 0.71), (0.15, 0.06)], lambda values: values**2.2),
}


def convert_to_srgb(pixels, space):
    matrix = np.linalg.inv(_compute_xyz_matrix("sRGB")) @ _compute_xyz_matrix(space)
    return encode_srgb(RGB_SPACES[space][1](pixels / 255) @ matrix.T)


def create_rgb_profile(space):
    curve, columns = _encode_curve(RGB_SPACES[space][1]), _compute_xyz_matrix(space).T
    tags = {f"{name}TRC": curve for name in "rgb"}
    tags |= {f"{name}XYZ": _encode_xyz(xyz) for name, xyz in zip("rgb", columns, strict=True)}
    return _encode_profile(b"mntrRGB XYZ ", tags)


def create_grey_profile(gamma):
    return _encode_profile(b"mntrGRAYXYZ ", {"kTRC": _encode_curve(lambda values: values**gamma)})


def create_cmyk_profile():
    """Neutral inks: L* falls from 100 by 40 with cyan, and by 60 with black."""
    table = [(255 - 102 * c - 153 * k, 128, 128) for c, _, _, k in product((0, 1), repeat=4)]
    header = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + _encode_numbers(np.eye(3).ravel())
    identity = bytes(range(256))
    lookup = header + 4 * identity + np.uint8(table).tobytes() + 3 * identity
    return _encode_profile(b"scnrCMYKLab ", {"A2B0": lookup})


def _compute_xyz_matrix(space):
    primaries = np.array([(x / y, 1, (1 - x - y) / y) for x, y in RGB_SPACES[space][0]]).T
    gains = np.diag((_BRADFORD @ _D50) / (_BRADFORD @ _D65))
    adaptation = np.linalg.inv(_BRADFORD) @ gains @ _BRADFORD
    return adaptation @ primaries @ np.diag(np.linalg.solve(primaries, _D65))


def _encode_numbers(values):
    return np.rint(np.asarray(values) * 65536).astype(">i4").tobytes()


def _encode_xyz(values):
    return b"XYZ " + bytes(4) + _encode_numbers(values)


def _encode_curve(function):
    table = np.rint(function(np.linspace(0, 1, 256)) * 65535).astype(">u2")
    return b"curv" + struct.pack(">II", 0, len(table)) + table.tobytes()


def _encode_profile(class_and_spaces, tags):
    tags = {"wtpt": _encode_xyz(_D50), **tags}
    directory, data, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        directory += struct.pack(">4sII", name.encode(), start + len(data), len(content))
        data += content
    header = struct.pack(
        ">I4xI12s12x4s28x", start + len(data), 0x2100000, class_and_spaces, b"acsp"
    )
    return (header + _encode_numbers(_D50)).ljust(128, b"\0") + directory + data
