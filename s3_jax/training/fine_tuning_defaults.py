"""The values of the auto fields for a pretrained transformer, from an audit or as a baseline."""

from collections.abc import Collection, Mapping
from typing import Any

from s3_jax.fields import AUTO
from s3_jax.models.encoders.registry import EncoderSpec

# These are chosen so that a run on a CPU stays within three times an audit's time.
_CPU_TRAINED_BLOCK_COUNT = 3
_CPU_PATCH_FRACTION = 0.25
_MIN_EPOCH_COUNT, _MAX_EPOCH_COUNT = 4, 8
_TARGET_DRAW_COUNT = 20_000
_TOP_BLOCKS_RATE = 2e-4  # AdamW's at batch size 64
_MIN_RATE_FACTOR = 0.25
_HIGH_ERROR_RATE = 0.3
_HIGH_ERROR_RATE_FACTOR = 1 / 3


def choose_fields(
    values: Mapping[str, Any], encoder: EncoderSpec, is_cpu: bool, changed_fields: Collection[str]
) -> dict[str, Any]:
    """`values` are the config's by dotted name, of which some are still auto."""
    frozen_count = values["model.frozen_blocks"]
    if frozen_count == AUTO:
        block_count = encoder.blocks.block_count if encoder.blocks else 0
        frozen_count = max(block_count - _CPU_TRAINED_BLOCK_COUNT, 0) if is_cpu else 0
    fields = {
        "model.frozen_blocks": frozen_count,
        "data.image_size": encoder.preprocessing.image_size,
        "data.margin": 0,  # so that the images are those of an audit
        "augment.policy": "none",
        "augment.views": 1,
        "mixup.alpha": 0.0,
        "consistency.weight": float("consistency.distance" in changed_fields),
        "optimizer.schedule": "warmup",
    }
    if frozen_count:  # cached activations allow no augmentation of the pixels
        fields |= {"augment.pad": 0, "augment.flip": False}
        fields["augment.patch_fraction"] = _CPU_PATCH_FRACTION
    return fields


def choose_epoch_count(sample_count: int) -> int:
    return min(max(round(_TARGET_DRAW_COUNT / sample_count), _MIN_EPOCH_COUNT), _MAX_EPOCH_COUNT)


def choose_base_rate(encoder: EncoderSpec, frozen_block_count: int) -> float:
    """AdamW's learning rate at batch size 64. A change in a low block is amplified by all above."""
    assert encoder.blocks is not None
    trained_count = max(encoder.blocks.block_count - frozen_block_count, _CPU_TRAINED_BLOCK_COUNT)
    return _TOP_BLOCKS_RATE * (_CPU_TRAINED_BLOCK_COUNT / trained_count) ** 2


def choose_rate_factor(variance_fraction: float, error_rate: float) -> float:
    """The more that the middle layers add, the less the top blocks suit the data as they are.

    At a high `error_rate` the targets repeat the frozen model's errors, which must not be fitted.
    """
    factor = max(2 * variance_fraction, _MIN_RATE_FACTOR)
    return factor * _HIGH_ERROR_RATE_FACTOR if error_rate > _HIGH_ERROR_RATE else factor
