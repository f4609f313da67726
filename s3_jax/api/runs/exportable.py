"""What every export format starts from: the classifier as a function, and its interface."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np

from s3_jax.config.record import Record
from s3_jax.data.decoding_settings import DecodingSettings
from s3_jax.errors import UserError

WRITER = "s3-jax"


class ExportableClassifier(NamedTuple):
    record: Record
    compute_probabilities: Callable[[jax.Array], jax.Array]  # uint8 [N, H, W, 3] -> [N, K]
    weights: dict[str, np.ndarray]

    @property
    def input_spec(self) -> jax.ShapeDtypeStruct:
        """The images, with the symbolic batch size N."""
        height, width, _ = self.record.data["image_shape"]
        return jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"N, {height}, {width}, 3"), np.uint8)


@contextmanager
def convert_tracing_errors(record: Record) -> Iterator[None]:
    try:
        yield
    except (TypeError, jax.errors.InconclusiveDimensionOperation) as error:
        raise UserError(
            f"The encoder {record.config.model.encoder!r} cannot be traced with a symbolic batch "
            f"size: {error}. Use x.shape[0] or -1 in place of len(x), and do not branch on it."
        ) from error


def describe_interface(record: Record) -> dict[str, Any]:
    """The input, its preprocessing and the output, in JSON's types."""
    height, width, _ = record.data["image_shape"]
    decoding = DecodingSettings.from_record_data(record.data)
    description = {
        "written_by": WRITER,
        "encoder": record.config.model.encoder,
        "input": f"uint8 RGB from 0 to 255, [N, {height}, {width}, 3], for any N from 1 up",
        "height": height,
        "width": width,
        "integer_range": decoding.integer_range,
        "float_range": decoding.float_range,
        "preprocessing": [
            "Rotate the image upright by its EXIF orientation.",
            *_describe_colour_conversion(decoding),
            "Convert it to 8-bit RGB, on white where it is transparent.",
            f"Scale it to cover {height} x {width} pixels, with antialiasing: bilinear, or bicubic "
            "if that more than doubles its size.",
            "Crop the centre. Do not standardize: the program does.",
        ],
        "output": "float32 probabilities, [N, K], in the order of class_names",
        "class_names": record.class_names,
    }
    return json.loads(json.dumps(description))


def _describe_colour_conversion(decoding: DecodingSettings) -> list[str]:
    if decoding.is_legacy:
        return ["Keep the high byte of 16-bit samples, and ignore any ICC profile."]
    ranges = {
        "integers of more than 8 bits": decoding.integer_range,
        "floats": decoding.float_range,
    }
    steps = [
        f"If its samples are {name}, map {bounds[0]:.9g} to 0 and {bounds[1]:.9g} to 255 linearly, "
        "then clip and round. NaN becomes 0."
        for name, bounds in ranges.items()
        if bounds
    ]
    return [*steps, "If it has an ICC profile, convert it to sRGB with the perceptual intent."]
