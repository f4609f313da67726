"""The small vision transformer of DINOv2 (Oquab et al. 2023), without registers."""

from functools import partial

from s3_jax.models.encoders.registry import register_encoder
from s3_jax.models.encoders.transformer_names import get_transformer_tensor_name
from s3_jax.models.encoders.transformer_options import get_transformer_options
from s3_jax.models.encoders.vision_transformer import TransformerConfig, VisionTransformer
from s3_jax.models.pretrained import Pretrained

_CONFIG = TransformerConfig(
    family="dinov2",
    feature_count=384,
    block_count=12,
    head_count=6,
    hidden_count=1536,
    patch_size=14,
    grid_size=37,  # the positions were learnt at 518 pixels
    has_layer_scale=True,
)


@register_encoder(
    "dinov2_small",
    pretrained=Pretrained(
        "facebook/dinov2-small",
        None,
        partial(get_transformer_tensor_name, _CONFIG),
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    ),
    get_image_size=lambda native_size, is_cpu: 112 if is_cpu else 224,
    default_for=("pretrained",),
    **get_transformer_options(_CONFIG),
)
def create_dinov2_small() -> VisionTransformer:
    """[B, H, W, 3] -> [B, 384]."""
    return VisionTransformer(_CONFIG)
