"""`register_encoder`, and what the rest of the package knows about an encoder."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn

from s3_jax.config.registry import Registry
from s3_jax.errors import UserError
from s3_jax.models.pretrained import Preprocessing, Pretrained, VariablePath

# From a variable's path and the shape of its layer's kernel (empty if the layer has none) to the
# standard deviation of a normal initialization, or None for PyTorch's default initialization.
type InitialStd = Callable[[VariablePath, tuple[int, ...]], float | None]


def use_pytorch_default(path: VariablePath, kernel_shape: tuple[int, ...]) -> None:
    """The `InitialStd` of an encoder whose layers all have PyTorch's default initialization."""


def limit_image_size(native_size: int, is_cpu: bool) -> int:
    """224 pixels would cost a CPU three times as much as 128."""
    return min(native_size, 128 if is_cpu else 224)


def round_image_size(native_size: int, is_cpu: bool) -> int:
    """A multiple of 32 from 64 up, for an encoder that halves the image five times."""
    return limit_image_size(max(round(native_size / 32) * 32, 64), is_cpu)


def get_default_sgd_rate(batch_size: int, is_pretrained: bool) -> float:
    return 0.003 * batch_size / 64 if is_pretrained else 0.02


class Blocks(NamedTuple):
    """A transformer whose module has `embed_tokens`, `apply_block` and `compute_output`."""

    block_count: int
    probed: tuple[int, ...]  # the numbers, from 1, of the blocks that `model.head=probe` reads
    embedding_names: tuple[str, ...]  # of the parameters and modules before "block1"
    prefix_count: int = 1  # of the tokens before the patches: the class token and the registers
    has_class_token: bool = True

    def list_names(self, block_count: int) -> tuple[str, ...]:
        """Those of the first `block_count` blocks and, if there are any, of the embedding."""
        names = tuple(f"block{number}" for number in range(1, block_count + 1))
        return names and (*self.embedding_names, *names)


@dataclass(frozen=True)
class EncoderSpec:
    """A registered encoder. The fields from `width` on are the values that `auto` takes."""

    constructor: Callable[..., nn.Module]
    pretrained: Pretrained | None = None
    get_initial_std: InitialStd | None = None  # None: the module's own Flax initializers
    supports_interleaving: bool = False  # whether `train` may be an `Interleaving`
    blocks: Blocks | None = None  # `model.head=probe` needs them

    width: int = 64
    baseline_width: int | None = None  # replaces `width` if nothing is selected or relabelled
    epoch_count: int = 100  # without pretrained weights
    get_image_size: Callable[[int, bool], int] = limit_image_size
    get_sgd_rate: Callable[[int, bool], float] = get_default_sgd_rate
    fine_tuning_rate: float = 3e-4  # AdamW's, for pretrained weights at batch size 64
    default_for: tuple[str, ...] = ()  # of "tiny", "small", "large" (images) and "pretrained"

    @property
    def preprocessing(self) -> Preprocessing:
        return self.pretrained.preprocessing if self.pretrained else Preprocessing()

    def create_module(self, width: int) -> nn.Module:
        has_width = "width" in inspect.signature(self.constructor).parameters
        return self.constructor(width=width) if has_width else self.constructor()


ENCODERS = Registry[EncoderSpec]("encoder", "model.encoder")


def register_encoder[T: Callable[..., nn.Module]](name: str, **options: Any) -> Callable[[T], T]:
    """A decorator that makes a Flax module available as `model.encoder=name`.

    The module is called as `module(images, train=...)`, with standardized images [B, H, W, 3] and
    a boolean, and returns features [B, D]. If it has a field `width`, it gets `model.width`.

    Args:
        name: lower-case letters, digits and underscores.
        options: fields of `EncoderSpec`, such as `width=32` or `epoch_count=40`.
    """
    if callable(name):  # the decorator was used without a name: `add` words the error
        ENCODERS.add(name, EncoderSpec(name), name)

    def register(constructor: T) -> T:
        ENCODERS.add(name, EncoderSpec(constructor, **options), constructor)
        return constructor

    return register


def get_default_encoder(use_case: str) -> str:
    """The name of the first encoder that has `use_case` in its `default_for`."""
    return next(name for name in ENCODERS if use_case in ENCODERS[name].default_for)


def list_pretrained_encoders() -> list[str]:
    return sorted(name for name in ENCODERS if ENCODERS[name].pretrained)


def find_pretrained(encoder_name: str, width: int) -> Pretrained:
    """The source of the encoder's weights. It downloads nothing, so it can validate a config."""
    source = ENCODERS[encoder_name].pretrained
    if source is None:
        raise UserError(
            f"The encoder {encoder_name!r} has no pretrained weights. Train it from scratch, "
            f"or choose from: {', '.join(list_pretrained_encoders())}."
        )
    if source.width not in (None, width):
        raise UserError(
            f"The pretrained {encoder_name} has width {source.width}, not {width}. "
            f"Set model.width to {source.width}, or train from scratch."
        )
    return source
