"""A transformer whose lower blocks can be frozen, and whose training steps can drop patches.

Its input is images, or their activations [B, S·P + T, D] after the frozen blocks: the S summaries
of each of the P probed blocks that are frozen, and then the T tokens.
"""

from typing import Any

import jax
import jax.numpy as jnp

from s3_jax.models.batch_norm import TrainMode
from s3_jax.models.encoders.registry import ENCODERS, Blocks
from s3_jax.models.network import Network, standardize_images


class BlockNetwork(Network):
    frozen_block_count: int
    patch_fraction: float  # of an image's patches, drawn at random, that a training step keeps

    @property
    def blocks(self) -> Blocks:
        blocks = ENCODERS[self.encoder_name].blocks
        assert blocks is not None
        return blocks

    @property
    def frozen_names(self) -> tuple[str, ...]:
        return self.blocks.list_names(self.frozen_block_count)

    def encode(self, inputs: jax.Array, train: TrainMode) -> jax.Array:
        return self.extract_layers(inputs, bool(train))[0]

    def compute_activations(self, images: jax.Array) -> jax.Array:
        encoder: Any = self.encoder
        tokens = encoder.embed_tokens(standardize_images(self, images))
        tokens, summaries = self._apply_blocks(tokens, 0, self.frozen_block_count, train=False)
        return jnp.concatenate([*summaries, tokens], axis=1, dtype=tokens.dtype)

    def extract_layers(self, inputs: jax.Array, train: bool = False) -> tuple[jax.Array, jax.Array]:
        """The encoder's output [B, D], and the summaries of all probed blocks, flattened."""
        activations = self.compute_activations(inputs) if inputs.ndim == 4 else inputs
        blocks = self.blocks
        frozen_probed_count = sum(number <= self.frozen_block_count for number in blocks.probed)
        summary_count = (1 + blocks.has_class_token) * frozen_probed_count
        frozen_summaries, tokens = jnp.split(activations, [summary_count], axis=1)
        if train and self.patch_fraction < 1:
            key = self.make_rng("dropout")
            tokens = _drop_patches(key, tokens, blocks.prefix_count, self.patch_fraction)
        tokens, summaries = self._apply_blocks(
            tokens.astype(self.dtype), self.frozen_block_count, blocks.block_count, train
        )
        joined = jnp.concatenate([frozen_summaries, *summaries], axis=1, dtype=jnp.float32)
        encoder: Any = self.encoder
        return encoder.compute_output(tokens), jax.lax.collapse(joined, 1, 3)

    def _apply_blocks(
        self, tokens: jax.Array, start: int, stop: int, train: bool
    ) -> tuple[jax.Array, list[jax.Array]]:
        """The tokens after `stop` blocks, from those after `start`, and the summaries between."""
        encoder: Any = self.encoder
        summaries = []
        for number in range(start + 1, stop + 1):
            tokens = encoder.apply_block(tokens, number, train)
            if number in self.blocks.probed:
                summaries.append(_summarize_tokens(tokens, self.blocks))
        return tokens, summaries


def _summarize_tokens(tokens: jax.Array, blocks: Blocks) -> jax.Array:
    """[B, T, D] -> [B, S, D]: any class token and the mean patch token, after normalization."""
    normalized = jax.nn.standardize(tokens.astype(jnp.float32), epsilon=1e-6)
    class_tokens = [normalized[:, 0]] if blocks.has_class_token else []
    return jnp.stack([*class_tokens, normalized[:, blocks.prefix_count :].mean(axis=1)], axis=1)


def _drop_patches(
    key: jax.Array, tokens: jax.Array, prefix_count: int, kept_fraction: float
) -> jax.Array:
    """The first `prefix_count` of `tokens` [B, T, D], and a random `kept_fraction` of the rest."""
    batch_size, token_count, _ = tokens.shape
    kept_count = prefix_count + max(round(kept_fraction * (token_count - prefix_count)), 1)
    # The sort is stable, so the class token stays ahead of the registers.
    priorities = jax.random.uniform(key, (batch_size, token_count)).at[:, :prefix_count].set(-1)
    return jnp.take_along_axis(tokens, priorities.argsort(axis=1)[:, :kept_count, None], axis=1)
