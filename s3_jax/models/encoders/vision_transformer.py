"""The one vision transformer (Dosovitskiy et al. 2021), of which each family is a configuration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from s3_jax.errors import UserError
from s3_jax.models.attention import compute_attention
from s3_jax.models.batch_norm import TrainMode
from s3_jax.models.resizing import (
    compute_antialiased_bicubic_weights,
    compute_bicubic_weights,
    resize_grid,
)

INITIAL_STD = 0.02

# By transformers' names.
ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_new": nn.gelu,
    "gelu_pytorch_tanh": nn.gelu,
    "quick_gelu": lambda x: x * nn.sigmoid(1.702 * x),
    "relu": nn.relu,
    "silu": nn.silu,
}


@dataclass(frozen=True)
class TransformerConfig:
    """The field names are keys in encoders.json."""

    family: str  # which decides the tensors' names
    feature_count: int
    block_count: int
    head_count: int
    hidden_count: int  # of the MLP
    patch_size: int
    grid_size: int  # of the patches' learnt positions
    epsilon: float = 1e-6
    activation: str = "gelu"
    is_gated: bool = False  # SwiGLU, if the activation is silu
    has_qkv_bias: bool = True
    has_layer_scale: bool = False
    has_pre_norm: bool = False  # CLIP's, before the first block. It replaces the patches' bias.
    has_class_token: bool = True
    register_count: int = 0
    prefix_position_count: int = 1  # of the tokens before the patches, those that have a position
    antialiases_positions: bool = False
    pooling: str = "token"  # or "mean" or "attention"
    normalizes_after_pooling: bool = False

    def __post_init__(self) -> None:
        if self.feature_count % self.head_count:
            raise UserError(f"{self.head_count} heads must divide {self.feature_count} features.")

    @property
    def prefix_count(self) -> int:
        """The number of tokens before the patches."""
        return self.has_class_token + self.register_count


def resize_positions(
    config: TransformerConfig, positions: jax.Array, row_count: int, column_count: int
) -> jax.Array:
    """The patches' positions [1, row_count, column_count, D], from all learnt ones [1, T, D]."""
    shape = (1, config.grid_size, config.grid_size, config.feature_count)
    grid = positions[:, config.prefix_position_count :].reshape(shape)
    if config.antialiases_positions:
        return resize_grid(grid, row_count, column_count, compute_antialiased_bicubic_weights)
    return resize_grid(grid, row_count, column_count, compute_bicubic_weights)


class LayerScale(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        return x * scale[None, None].astype(x.dtype)


class TransformerBlock(nn.Module):
    """[B, T, D] -> [B, query_count, D]: the outputs for the first `query_count` tokens."""

    config: TransformerConfig
    query_count: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        config = self.config

        def apply_layer_scale(y: jax.Array, name: str) -> jax.Array:
            return LayerScale(name=name)(y) if config.has_layer_scale else y

        x, y = x[:, : self.query_count], _apply_norm(config, x, "norm1")
        x += apply_layer_scale(_apply_attention(config, y[:, : self.query_count], y), "scale1")
        return x + apply_layer_scale(_apply_mlp(config, _apply_norm(config, x, "norm2")), "scale2")


class AttentionPool(nn.Module):
    """[B, T, D] -> [B, D]: one learnt query attends to all tokens, as in SigLIP."""

    config: TransformerConfig

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        config, shape = self.config, (1, self.config.feature_count)
        probe = self.param("probe", nn.initializers.normal(INITIAL_STD), (1, *shape))
        queries = jnp.broadcast_to(probe.astype(tokens.dtype), (tokens.shape[0], *shape))
        x = _apply_attention(config, queries, tokens)
        return (x + _apply_mlp(config, _apply_norm(config, x, "norm")))[:, 0]


class VisionTransformer(nn.Module):
    """[B, H, W, 3] -> [B, D]. Pixels beyond the last whole patch are cut."""

    config: TransformerConfig

    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        x = self.embed_tokens(x)
        for number in range(1, self.config.block_count + 1):
            x = self.apply_block(x, number, train)
        return self.compute_output(x)

    @nn.compact
    def apply_block(self, x: jax.Array, number: int, train: TrainMode) -> jax.Array:
        config = self.config
        # Stored activations would take 22 GB of an accelerator at the default batch size.
        recompute = train and x.dtype != jnp.float32
        block_class: Any = nn.remat(TransformerBlock) if recompute else TransformerBlock
        # Only the class token is read from the last block, unless that is also a probed one.
        skips_patches = config.pooling == "token" and number == config.block_count > 1
        return block_class(config, 1 if skips_patches else x.shape[1], name=f"block{number}")(x)

    @nn.compact
    def compute_output(self, x: jax.Array) -> jax.Array:
        config = self.config
        if config.pooling == "token":
            return _apply_norm(config, x[:, 0].astype(jnp.float32), "norm")
        if config.pooling == "attention":
            pooled = AttentionPool(config, name="pool")(_apply_norm(config, x, "norm"))
            return pooled.astype(jnp.float32)
        patches = x[:, config.prefix_count :].astype(jnp.float32)
        if config.normalizes_after_pooling:
            return _apply_norm(config, patches.mean(axis=1), "norm")
        return _apply_norm(config, patches, "norm").mean(axis=1)

    @nn.compact
    def embed_tokens(self, x: jax.Array) -> jax.Array:
        """Any class token, any registers and one token for each patch, with their positions."""
        config, (batch_size, height, width, _) = self.config, x.shape
        size, feature_count = config.patch_size, config.feature_count
        if min(height, width) < size:
            raise UserError(
                f"The encoder needs images of at least {size} x {size} pixels; got "
                f"{height} x {width}. Enlarge them, or choose another encoder."
            )

        def create_tokens(name: str, count: int) -> jax.Array:
            return self.param(name, nn.initializers.normal(INITIAL_STD), (1, count, feature_count))

        counts = {"class_token": int(config.has_class_token), "registers": config.register_count}
        prefixes = [create_tokens(name, count) for name, count in counts.items() if count]
        positions = create_tokens("positions", config.prefix_position_count + config.grid_size**2)
        embed = nn.Conv(
            feature_count,
            (size, size),
            size,
            "VALID",
            use_bias=not config.has_pre_norm,
            dtype=x.dtype,
            name="patches",
        )
        patches = embed(x) + resize_positions(config, positions, height // size, width // size)
        parts = [patches.reshape(batch_size, -1, feature_count)]
        if prefixes:
            padding = ((0, 0), (0, config.prefix_count - config.prefix_position_count), (0, 0))
            prefix_positions = jnp.pad(positions[:, : config.prefix_position_count], padding)
            prefix = jnp.concatenate(prefixes, axis=1) + prefix_positions
            parts.insert(0, jnp.broadcast_to(prefix, (batch_size, *prefix.shape[1:])))
        tokens = jnp.concatenate(parts, 1, dtype=x.dtype)
        return _apply_norm(config, tokens, "pre_norm") if config.has_pre_norm else tokens


def _apply_norm(config: TransformerConfig, x: jax.Array, name: str) -> jax.Array:
    return nn.LayerNorm(epsilon=config.epsilon, dtype=x.dtype, name=name)(x)


def _apply_dense(x: jax.Array, feature_count: int, name: str, use_bias: bool = True) -> jax.Array:
    return nn.Dense(feature_count, use_bias, dtype=x.dtype, name=name)(x)


def _apply_attention(config: TransformerConfig, queries: jax.Array, tokens: jax.Array) -> jax.Array:
    def project_to_heads(x: jax.Array, name: str) -> jax.Array:
        projected = _apply_dense(x, config.feature_count, name, config.has_qkv_bias)
        return projected.reshape(*x.shape[:2], config.head_count, -1)

    attended = compute_attention(
        project_to_heads(queries, "query"),
        project_to_heads(tokens, "key"),
        project_to_heads(tokens, "value"),
    )
    return _apply_dense(attended.reshape(queries.shape), config.feature_count, "attended")


def _apply_mlp(config: TransformerConfig, x: jax.Array) -> jax.Array:
    activate, y = ACTIVATIONS[config.activation], _apply_dense(x, config.hidden_count, "hidden")
    if config.is_gated:
        y *= activate(_apply_dense(x, config.hidden_count, "gate"))
    else:
        y = activate(y)
    return _apply_dense(y, config.feature_count, "output")
