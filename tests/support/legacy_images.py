"""The data of tests/workdirs/format1_decoding. Never change it: that run has its pixel hashes."""

import numpy as np

from tests.support.encoded_images import encode_16_bit_colour, encode_image
from tests.support.icc_profiles import create_grey_profile, create_rgb_profile


def write_legacy_images(root):
    """Each kind of file that version 0.1.0 decodes differently, or does not read."""
    random = np.random.RandomState(0)
    for label, offset in (("dark", 0), ("light", 100)):
        (root / label).mkdir(parents=True)
        for index in range(3):
            rgb = (random.randint(150, size=(11, 8, 8, 3)) + offset).astype(np.uint8)
            grey = rgb[..., 0]
            contents = {
                "12-bit.tif": encode_image(grey[0] * np.uint16(16), "TIFF"),
                "12-bit-colour.png": encode_16_bit_colour(rgb[1] * np.uint16(16), "PNG"),
                "float.tif": encode_image(grey[2] * np.float32(index + 1) - 20, "TIFF"),
                "p3.png": encode_image(rgb[3], icc_profile=create_rgb_profile("Display P3")),
                "linear.png": encode_image(grey[4], icc_profile=create_grey_profile(1.0)),
                "truncated.jpg": encode_image(rgb[5], "JPEG")[:-6],
                "avif.jpg": encode_image(rgb[6], "AVIF"),
                "netpbm.ppm": encode_image(rgb[7], "PPM"),
                "stereo.mpo": encode_image(rgb[8], "MPO"),
                "no-suffix": encode_image(rgb[9]),
                "transparent.png": encode_image(grey[10] * np.uint16(257), transparency=30840),
            }
            for name, content in contents.items():
                (root / label / f"{index}-{name}").write_bytes(content)
