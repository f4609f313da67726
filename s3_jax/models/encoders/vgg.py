"""VGG-19 with BatchNorm, as the paper trains it on ANIMAL-10N.

The convolutions have no biases: ahead of BatchNorm they would start at zero and get no gradient.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from s3_jax.models.batch_norm import TrainMode
from s3_jax.models.encoders.registry import register_encoder, round_image_size
from s3_jax.models.encoders.resnet import get_he_normal_std
from s3_jax.models.layers import conv, norm_relu
from s3_jax.models.pretrained import VariablePath
from s3_jax.models.resizing import compute_adaptive_average_weights, resize_grid

STAGES = (
    (2, 1),
    (2, 2),
    (4, 4),
    (4, 8),
    (4, 8),
)  # convolutions, and their channels as multiples of `width`
POOLED_SIZE = 7
DROPOUT = 0.2
DENSE_STD = 0.005


def _get_initial_std(path: VariablePath, kernel_shape: tuple[int, ...]) -> float | None:
    if len(kernel_shape) == 2 and path[1] in ("encoder", "classifier"):
        return DENSE_STD
    return get_he_normal_std(path, kernel_shape)


@register_encoder(
    "vgg19",
    get_initial_std=_get_initial_std,
    supports_interleaving=True,
    get_image_size=round_image_size,
)
class VGG19(nn.Module):
    """[B, H, W, 3] -> [B, 64·width]. The paper's width is 64. Training needs a "dropout" key."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        for stage, (depth, multiplier) in enumerate(STAGES, start=1):
            for layer in range(1, depth + 1):
                x = conv(self.width * multiplier, 3, 1, x.dtype, f"stage{stage}_conv{layer}")(x)
                x = norm_relu(x, train, f"stage{stage}_norm{layer}")
            # An image size under 32 pixels is down to 1 before the last stage.
            window = (min(2, x.shape[1]), min(2, x.shape[2]))
            x = nn.max_pool(x, window, window)
        x = resize_grid(x, POOLED_SIZE, POOLED_SIZE, compute_adaptive_average_weights)
        x = x.reshape(x.shape[0], -1)
        for name in ("dense1", "dense2"):
            x = nn.relu(nn.Dense(64 * self.width, dtype=x.dtype, name=name)(x))
            x = nn.Dropout(DROPOUT, deterministic=not train)(x)
        return x.astype(jnp.float32)
