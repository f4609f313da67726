"""Values for the fields that are set to "auto", chosen to suit the data and the device."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from jax.sharding import Mesh

from s3_jax.config import Config
from s3_jax.config.schema import flatten_config, get_field, validate_config
from s3_jax.data.dataset import Dataset
from s3_jax.data.decoding import read_image_size
from s3_jax.data.image_formats import UnreadableImageError
from s3_jax.data.images import Images, LazyImages
from s3_jax.errors import UserError
from s3_jax.fields import AUTO
from s3_jax.models.encoders.registry import ENCODERS, EncoderSpec, get_default_encoder
from s3_jax.models.factory import build_network_without_data
from s3_jax.runtime.devices import is_cpu
from s3_jax.runtime.messages import logger
from s3_jax.training import recipe
from s3_jax.training.fine_tuning_defaults import choose_base_rate, choose_epoch_count, choose_fields
from s3_jax.training.flops import count_epoch_flops, format_flops
from s3_jax.training.neighbour_count import suggest_k
from s3_jax.training.objectives.base import create_objective
from s3_jax.training.part_fields import list_unused_fields
from s3_jax.training.selectors.base import get_selector_name
from s3_jax.training.selectors.neighbours import NeighbourVote
from s3_jax.training.selectors.posterior import LabelPosterior, supports_posterior

_TINY_IMAGE_SIZE = 24  # smaller images are not photographs, and ImageNet weights do not transfer
_SMALL_IMAGE_SIZE = 64  # up to this size the paper pads and crops, and uses CIFAR's policy
_MIN_TRANSFORMER_SIZE = 28  # two patches a side
_LARGE_SAMPLE_COUNT = 20_000  # enough to train from scratch, and too many to memorize quickly
_MEASURED_IMAGE_COUNT = 200
_MAX_BUDGET_EPOCHS = 1000
_FINE_TUNING_FIELDS = (
    *("model.frozen_blocks", "augment.patch_fraction", "augment.views", "consistency.weight"),
)
_RECIPE_PAD = 3


def list_auto_fields(config: Config) -> list[str]:
    values = flatten_config(config)
    return [name for name in values if values[name] == AUTO and get_field(name).follows_data]


def resolve_auto_fields(
    config: Config, dataset: Dataset, mesh: Mesh, changed_fields: Collection[str] = ()
) -> Config:
    """`config` with a value for each auto field. Each choice depends on those before it.

    `select.method` becomes `neighbours` if only that selector uses one of `changed_fields`.
    """
    auto_names = list_auto_fields(config)
    if not auto_names:
        return config
    resolver = _Resolver(config, dataset, mesh)
    resolver.resolve_model()
    resolver.resolve_fine_tuning(changed_fields)
    resolver.resolve_views()
    resolver.resolve_method(changed_fields)
    resolver.resolve_schedule()
    # An unused field gets its default, so that the stored config can start another run.
    resolved = resolver.get_config()
    unused_names = set(auto_names).intersection(list_unused_fields(resolved))
    return validate_config(resolved, {name: get_field(name).default for name in unused_names})


class _Resolver:
    def __init__(self, config: Config, dataset: Dataset, mesh: Mesh) -> None:
        self._values, self._dataset, self._mesh = flatten_config(config), dataset, mesh
        self._sample_count = len(dataset.train.labels)
        self._epoch_size = min(self._sample_count, config.data.epoch_size or self._sample_count)
        self._native_size = _get_median_image_size(dataset.train.images)
        self._is_fine_tuning = False  # with the defaults for a pretrained transformer
        self._has_budget = config.tflop is not None
        self._tflop = config.tflop or 0
        self._is_large = self._sample_count >= _LARGE_SAMPLE_COUNT
        # The recipe's networks scale any image down, unless the config fixes its size.
        size = config.data.image_size or self._native_size
        has_many_small_images = self._is_large and (size == AUTO or size <= _SMALL_IMAGE_SIZE)
        self._recipe_encoder = (
            recipe.choose_encoder(self._tflop, has_many_small_images) if self._has_budget else None
        )

    def get_config(self) -> Config:
        """The values so far, with the default for each field that is still auto."""
        return validate_config({name: v for name, v in self._values.items() if v != AUTO})

    def resolve_model(self) -> None:
        is_tiny = self._native_size < _TINY_IMAGE_SIZE
        is_small = self._native_size <= _SMALL_IMAGE_SIZE
        if self._values["model.encoder"] == AUTO:
            is_like_cifar = is_small and self._is_large and not is_cpu(self._mesh)
            is_pretrained = self._resolve("model.pretrained", not (is_tiny or is_like_cifar))
            image_kind = "tiny" if is_tiny else "small" if is_small else "large"
            use_case = "pretrained" if is_pretrained else image_kind
            image_size = self._values["data.image_size"]
            if is_pretrained and isinstance(image_size, int) and image_size < _MIN_TRANSFORMER_SIZE:
                use_case = "large"
            if not is_pretrained and self._recipe_encoder:
                self._resolve("model.encoder", self._recipe_encoder)
            self._resolve("model.encoder", get_default_encoder(use_case))
        encoder = self._get_encoder()
        self._resolve("model.pretrained", encoder.pretrained is not None)
        if self._uses_recipe() and not (self._is_large or is_tiny):
            logger.warning(
                f"On {self._sample_count:,} images, training from scratch usually finds far fewer "
                "wrong labels, and is less accurate, than s3-jax audit or plain --config=custom."
            )
        if self._has_budget and self._values["model.encoder"] == "residual_convnet":
            self._resolve("model.width", recipe.choose_width(self._tflop))
        is_baseline = get_selector_name(self.get_config()) == "all"
        self._resolve("model.width", is_baseline and encoder.baseline_width or encoder.width)

    def resolve_fine_tuning(self, changed_fields: Collection[str]) -> None:
        """Baselines and other objectives keep a linear head, or they would start from the audit."""
        config, encoder = self.get_config(), self._get_encoder()
        is_s3 = config.objective == "s3" and config.select.threshold > 0
        is_supported = config.model.pretrained and encoder.blocks is not None
        head = self._resolve("model.head", "probe" if is_s3 and is_supported else "linear")
        self._is_fine_tuning = is_supported and (head == "probe" or config.select.threshold == 0)
        if self._is_fine_tuning:
            values = choose_fields(self._values, encoder, is_cpu(self._mesh), changed_fields)
            for name, value in values.items():
                self._resolve(name, value)
        for name in _FINE_TUNING_FIELDS:
            self._resolve(name, get_field(name).default)

    def resolve_views(self) -> None:
        native_size = self._native_size
        encoder_size = self._get_encoder().get_image_size(native_size, is_cpu(self._mesh))
        image_size = self._resolve("data.image_size", encoder_size) or native_size
        is_small = image_size <= _SMALL_IMAGE_SIZE
        margin = self._resolve("data.margin", 0 if is_small else image_size // 14)
        pad = _RECIPE_PAD if self._uses_recipe() else image_size // 8
        self._resolve("augment.pad", 0 if margin else pad)
        self._resolve("augment.flip", native_size >= 32)  # smaller ones are mostly characters
        policy = "cifar10" if is_small else "imagenet"
        self._resolve("augment.policy", "none" if native_size < _TINY_IMAGE_SIZE else policy)
        regularization = recipe.choose_regularization(self._tflop)
        if not self._uses_recipe():
            regularization = {name: get_field(name).default for name in regularization}
        if self._values["model.pretrained"]:
            regularization["mixup.alpha"] = 1.0  # as the paper has it on Clothing1M
        for name, value in regularization.items():
            self._resolve(name, value)

    def resolve_method(self, changed_fields: Collection[str]) -> None:
        self._resolve("select.k", suggest_k(self._dataset.train.labels))

        # The teacher saves most inference passes and the search, but memorizes a small set.
        config = self.get_config()
        objective = create_objective(config, len(self._dataset.class_names))
        vote_fields = set(NeighbourVote.fields).difference(LabelPosterior.fields)
        prefers_teacher = (
            self._uses_recipe()
            and self._is_large
            and supports_posterior(config, objective)
            and vote_fields.isdisjoint(changed_fields)
        )
        prefers_probe = (
            config.model.head == "probe"
            and supports_posterior(config, objective)
            and set(NeighbourVote.fields).intersection(changed_fields) <= {"sampler.balanced"}
        )
        if prefers_probe:
            self._resolve("select.method", "probe")
        if prefers_teacher:
            self._resolve("select.method", "teacher")
        self._resolve("select.method", "neighbours")

    def resolve_schedule(self) -> None:
        is_pretrained = self._values["model.pretrained"]
        selector_name = get_selector_name(self.get_config())
        power_of_two = 2 ** math.floor(math.log2(self._sample_count / 40))
        max_batch_size = (
            recipe.choose_max_batch_size(self._tflop)
            if self._has_budget and not is_pretrained
            else 128
        )
        batch_size = self._resolve("batch_size", min(max(power_of_two, 16), max_batch_size))
        from_scratch = "muon" if self._has_budget else "sgd"
        optimizer = self._resolve("optimizer.kind", "adamw" if is_pretrained else from_scratch)
        decay = "linear" if self._has_budget else "cosine"
        is_short_teacher = selector_name == "teacher" and self._tflop < recipe.LONG_RUN_TFLOP
        decays_twice = selector_name == "posterior" or is_short_teacher
        self._resolve("optimizer.schedule", "twice" if decays_twice else decay)

        steps_per_epoch = max(self._epoch_size // batch_size, 1)
        if self._values["epochs"] == AUTO:
            self._values["epochs"] = self._choose_epoch_count(steps_per_epoch)
        epochs = self._values["epochs"]
        # A pass over the test split would cost a CPU more than an epoch on cached activations.
        self._resolve("test_interval", epochs if self._values["model.frozen_blocks"] else 1)
        learning_rate = self._choose_learning_rate(epochs * steps_per_epoch)
        self._resolve("optimizer.learning_rate", learning_rate)

        if (ramp_epochs := recipe.choose_ramp_epochs(selector_name, epochs)) is None:
            ramp_epochs = min(epochs // 4, 4 if optimizer == "muon" else 20)
        self._resolve("select.ramp_epochs", ramp_epochs)
        history_length = 1 if self._values["data.epoch_size"] else min(max(epochs // 4, 1), 10)
        self._resolve("relabel.history", history_length)

    def _resolve(self, name: str, value: Any) -> Any:
        """Set the field `name` to `value` if it is auto. Returns the field's value."""
        if self._values[name] == AUTO:
            self._values[name] = value
        return self._values[name]

    def _uses_recipe(self) -> bool:
        return self._recipe_encoder is not None and not self._values["model.pretrained"]

    def _get_encoder(self) -> EncoderSpec:
        return ENCODERS[self._values["model.encoder"]]

    def _choose_epoch_count(self, steps_per_epoch: int) -> int:
        if self._is_fine_tuning:
            epoch_count = choose_epoch_count(self._epoch_size)
        elif self._values["model.pretrained"]:
            epoch_count = min(max(math.ceil(300 / steps_per_epoch), 10), 40)
        elif self._has_budget and self._is_large:
            epoch_count = _MAX_BUDGET_EPOCHS
        else:
            epoch_count = self._get_encoder().epoch_count
        return self._limit_to_budget(epoch_count) if self._has_budget else epoch_count

    def _limit_to_budget(self, epoch_count: int) -> int:
        """The number of whole epochs, up to `epoch_count`, that fit in `tflop`."""
        config, dataset = self.get_config(), self._dataset
        size = dataset.train.images.shape[1:3]
        if config.data.image_size:
            size = (config.data.image_size + 2 * config.data.margin,) * 2
        network = build_network_without_data(config, len(dataset.class_names), self._mesh)
        epoch_flops = count_epoch_flops(config, network, (*size, 3), self._epoch_size)
        if epoch_flops is None:
            raise UserError("To count tflop, JAX_PLATFORMS must include cpu. Or set epochs.")
        if epoch_flops > config.tflop * 1e12:
            raise UserError(
                f"One epoch takes {format_flops(epoch_flops)}, and tflop is {config.tflop:g}. "
                "Raise tflop, or lower data.limit, data.image_size or model.width."
            )
        epoch_count = min(epoch_count, int(config.tflop * 1e12 // epoch_flops))
        logger.info(f"Budget: {epoch_count} epochs take {format_flops(epoch_count * epoch_flops)}")
        return epoch_count

    def _choose_learning_rate(self, step_count: int) -> float:
        encoder, optimizer = self._get_encoder(), self._values["optimizer.kind"]
        batch_size, is_pretrained = self._values["batch_size"], self._values["model.pretrained"]
        if optimizer == "muon":
            return recipe.choose_muon_rate(self._values["model.encoder"], step_count)
        if optimizer == "adamw":
            base_rate = encoder.fine_tuning_rate if is_pretrained else 1e-3
            if self._is_fine_tuning:
                base_rate = choose_base_rate(encoder, self._values["model.frozen_blocks"])
            return float(f"{base_rate * math.sqrt(batch_size / 64):.2g}")
        return encoder.get_sgd_rate(batch_size, is_pretrained)


def _get_median_image_size(images: Images) -> int:
    """The median, over a sample of `images`, of the smaller of the height and the width."""
    if not isinstance(images, LazyImages):
        return min(images.shape[1:3])
    sizes = []
    for source in images.sources[:: max(1, len(images) // _MEASURED_IMAGE_COUNT)]:
        with suppress(UnreadableImageError):  # it is reported when the images are decoded
            sizes.append(min(read_image_size(source)))
    return int(np.median(sizes)) if sizes else _SMALL_IMAGE_SIZE
