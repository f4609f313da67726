"""The PreAct ResNet-18 behind the paper's CIFAR tables.

It is not the textbook one: the stem has its own BatchNorm and ReLU, identity shortcuts too leave
after the block's first BatchNorm and ReLU, and only pooling follows the last block.
"""

import flax.linen as nn
import jax

from s3_jax.models.batch_norm import TrainMode
from s3_jax.models.encoders.registry import register_encoder, use_pytorch_default
from s3_jax.models.layers import average_pool, conv, norm_relu


class PreActBlock(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        shortcut = x = norm_relu(x, train, "norm1")
        if self.stride != 1:
            shortcut = conv(self.features, 1, self.stride, x.dtype, "shortcut")(x)
        x = norm_relu(conv(self.features, 3, self.stride, x.dtype, "conv1")(x), train, "norm2")
        return conv(self.features, 3, 1, x.dtype, "conv2")(x) + shortcut


@register_encoder(
    "preact_resnet18",
    get_initial_std=use_pytorch_default,
    supports_interleaving=True,
    get_image_size=lambda native_size, is_cpu: min(native_size, 64),
    default_for=("small",),
)
class PreActResNet18(nn.Module):
    """[B, H, W, 3] -> [B, 8·width]. The paper's width is 64."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        x = norm_relu(conv(self.width, 3, 1, x.dtype, "stem")(x), train, "stem_norm")
        for stage in range(4):
            for block in range(2):
                stride = 2 if stage > 0 and block == 0 else 1
                name = f"stage{stage + 1}_block{block + 1}"
                x = PreActBlock(self.width * 2**stage, stride, name=name)(x, train)
        return average_pool(x)
