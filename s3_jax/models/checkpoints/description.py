"""All that builds a checkpoint's encoder without its files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from s3_jax.errors import UserError
from s3_jax.fields import Field
from s3_jax.models.encoders.registry import EncoderSpec
from s3_jax.models.encoders.resnet import ResNet, ResNetConfig, get_resnet_options
from s3_jax.models.encoders.transformer_names import get_transformer_tensor_name
from s3_jax.models.encoders.transformer_options import get_transformer_options
from s3_jax.models.encoders.vision_transformer import TransformerConfig, VisionTransformer
from s3_jax.models.pretrained import Preprocessing, Pretrained


@dataclass(frozen=True)
class Description:
    architecture: TransformerConfig | ResNetConfig
    preprocessing: Preprocessing

    def to_json(self) -> dict[str, Any]:
        kind = "resnet" if isinstance(self.architecture, ResNetConfig) else "transformer"
        return {kind: asdict(self.architecture), "preprocessing": self.preprocessing._asdict()}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Description":
        def convert_lists(key: str) -> dict[str, Any]:
            items = values[key].items()
            return {name: tuple(each) if isinstance(each, list) else each for name, each in items}

        preprocessing = Preprocessing(**convert_lists("preprocessing"))
        if "resnet" in values:
            return cls(ResNetConfig(**convert_lists("resnet")), preprocessing)
        return cls(TransformerConfig(**values["transformer"]), preprocessing)

    def create_spec(self, source: str, revision: str) -> EncoderSpec:
        config, preprocessing = self.architecture, self.preprocessing
        if isinstance(config, ResNetConfig):
            options = get_resnet_options(config.family, source, revision, None, preprocessing)
            return EncoderSpec(partial(ResNet, config), **options)
        get_tensor_name = partial(get_transformer_tensor_name, config)
        return EncoderSpec(
            partial(VisionTransformer, config),
            Pretrained(source, None, get_tensor_name, dict, revision, preprocessing),
            get_image_size=lambda native_size, is_cpu: preprocessing.image_size,
            **get_transformer_options(config),
        )


class UnsupportedArchitectureError(Exception):
    """Its argument names the architecture, or the option of one, that has no module here."""


def parse_count(name: str, value: Any, maximum: int = 2**16, minimum: int = 1) -> int:
    return Field(int, 0, minimum, maximum).validate(name, value)


def parse_square_size(name: str, value: Any) -> int:
    """From a number of pixels, or from [height, width]."""
    if isinstance(value, list):
        if len(value) != 2 or value[0] != value[1]:
            raise UnsupportedArchitectureError(f"{name}={value}")
        value = value[0]
    return parse_count(name, value, 1024)


def create_preprocessing(mean: Any, std: Any, scale: float, image_size: Any) -> Preprocessing:
    """For a model whose input is (`scale` · pixels - `mean`) / `std`, by channel or for all."""

    def convert_to_pixels(name: str, values: Any, minimum: float) -> tuple[float, ...]:
        values = values if isinstance(values, list | tuple) else [values] * 3
        if len(values) != 3:
            raise UserError(f"{name} must have 3 values; got {values!r}.")
        field = Field(float, 0.0, minimum, 1000)
        return tuple(round(field.validate(name, value) / scale, 9) for value in values)

    return Preprocessing(
        convert_to_pixels("mean", mean, -1000),
        convert_to_pixels("std", std, 1e-6),
        parse_count("the image size", image_size, 1024),
    )
