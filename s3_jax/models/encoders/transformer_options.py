"""The fields of `EncoderSpec` that all vision transformers share."""

from typing import Any

from s3_jax.models.encoders.registry import Blocks
from s3_jax.models.encoders.vision_transformer import INITIAL_STD, TransformerConfig
from s3_jax.models.pretrained import VariablePath

_PROBED_DEPTHS = (5 / 12, 7 / 12, 9 / 12)
_TOKEN_NAMES = ("class_token", "registers", "positions", "probe")
_EMBEDDING_NAMES = ("class_token", "registers", "positions", "patches", "pre_norm")


def get_transformer_options(config: TransformerConfig) -> dict[str, Any]:
    return {
        "get_initial_std": _get_initial_std,
        "supports_interleaving": True,
        "blocks": _create_blocks(config),
        "get_sgd_rate": lambda batch_size, is_pretrained: 1e-4 * batch_size / 64,
        "fine_tuning_rate": 1e-5,
    }


def _create_blocks(config: TransformerConfig) -> Blocks:
    count = config.block_count
    # The last block may compute the class token alone.
    numbers = {max(min(round(depth * count), count - 1), 1) for depth in _PROBED_DEPTHS}
    return Blocks(
        count, tuple(sorted(numbers)), _EMBEDDING_NAMES, config.prefix_count, config.has_class_token
    )


def _get_initial_std(path: VariablePath, kernel_shape: tuple[int, ...]) -> float | None:
    is_normal = kernel_shape or path[-1] in _TOKEN_NAMES
    return INITIAL_STD if is_normal and path[1] == "encoder" else None
