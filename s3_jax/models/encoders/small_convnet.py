"""Three convolutions: enough for tiny images, and quick to compile."""

import flax.linen as nn
import jax

from s3_jax.models.batch_norm import TrainMode
from s3_jax.models.encoders.registry import register_encoder, use_pytorch_default
from s3_jax.models.layers import average_pool, conv, norm_relu


@register_encoder(
    "small_convnet",
    get_initial_std=use_pytorch_default,
    supports_interleaving=True,
    width=32,
    epoch_count=40,
    get_image_size=lambda native_size, is_cpu: min(native_size, 64),
    get_sgd_rate=lambda batch_size, is_pretrained: 0.1,
    default_for=("tiny",),
)
class SmallConvNet(nn.Module):
    """[B, H, W, 3] -> [B, 4·width]."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array, train: TrainMode) -> jax.Array:
        for layer, stride in enumerate((1, 2, 2)):
            x = conv(self.width * 2**layer, 3, stride, x.dtype, f"conv{layer + 1}")(x)
            x = norm_relu(x, train, f"norm{layer + 1}")
        return average_pool(x)
