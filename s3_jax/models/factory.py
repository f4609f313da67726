"""The network that a workdir's record describes, and a pretrained encoder without heads."""

from functools import partial
from typing import Any

from jax.sharding import Mesh
from jax.typing import DTypeLike

from s3_jax.config import Config
from s3_jax.config.record import Record
from s3_jax.models.block_network import BlockNetwork
from s3_jax.models.encoders.registry import ENCODERS
from s3_jax.models.network import FeatureExtractor, Network
from s3_jax.models.pretrained import PIXEL_MEAN, PIXEL_STD
from s3_jax.models.probe_network import ProbeNetwork
from s3_jax.runtime.devices import resolve_dtype


def build_feature_extractor(encoder_name: str, dtype: DTypeLike) -> FeatureExtractor:
    """The encoder with its pretrained width and pixel statistics.

    `extractor.apply(variables, images)` maps uint8 [B, H, W, 3] to float32 [B, D], and ignores
    variables outside `params/encoder` and `batch_stats/encoder`.
    """
    spec = ENCODERS[encoder_name]
    width = spec.pretrained and spec.pretrained.width or spec.width
    mean, std, _ = spec.preprocessing
    return FeatureExtractor(encoder_name, width, mean, std, dtype)


def uses_blocks(config: Config) -> bool:
    """Whether `config` needs an encoder that has `Blocks`."""
    model = config.model
    return model.head == "probe" or model.frozen_blocks > 0 or config.augment.patch_fraction < 1


def build_network_without_data(config: Config, class_count: int, mesh: Mesh) -> Network:
    """A network with the right shapes, and ImageNet's pixel statistics in place of the data's."""
    statistics = {"pixel_mean": PIXEL_MEAN, "pixel_std": PIXEL_STD}
    return build_network(Record(config, list(range(class_count)), statistics), mesh)


def get_pixel_statistics(record: Record) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and the standard deviation that the run standardizes pixels from 0 to 255 with."""
    if record.config.model.pretrained:
        return ENCODERS[record.config.model.encoder].preprocessing[:2]
    if record.config.data.standardize:
        return tuple(record.data["pixel_mean"]), tuple(record.data["pixel_std"])
    return (0.0, 0.0, 0.0), (255.0, 255.0, 255.0)


def build_network(record: Record, mesh: Mesh) -> Network:
    model = record.config.model
    ENCODERS[model.encoder]  # raises now if it is not registered, and not at the first prediction
    mean, std = get_pixel_statistics(record)
    constructor: Any = Network
    if uses_blocks(record.config):
        constructor = partial(
            ProbeNetwork if model.head == "probe" else BlockNetwork,
            frozen_block_count=model.frozen_blocks,
            patch_fraction=record.config.augment.patch_fraction,
        )
    return constructor(
        encoder_name=model.encoder,
        width=model.width,
        class_count=len(record.class_names),
        head_hidden=model.head_hidden,
        head_output=model.head_output,
        pixel_mean=mean,
        pixel_std=std,
        dtype=resolve_dtype(record.config.precision, mesh.devices.flat[0]),
    )
