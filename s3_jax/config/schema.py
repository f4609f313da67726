"""The fields of a config, their defaults and their ranges. See docs/reference/configs.md.

The defaults are the paper's settings for CIFAR (Appendix B), without noise.
"""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict, FrozenConfigDict

from s3_jax.config.matrix_field import MatrixField
from s3_jax.errors import create_unknown_name_error
from s3_jax.fields import Field
from s3_jax.storage.formats import flatten_items

type Config = FrozenConfigDict

FIELDS: dict[str, Field] = {
    "seed": Field(int, 0, 0, 2**31 - 1),
    "epochs": Field(int, 300, 1, 100_000, follows_data=True),
    "tflop": Field(float, None, 1e-6, 10**9),
    "batch_size": Field(int, 128, 2, 65_536, follows_data=True),
    "precision": Field(str, "auto", choices=("auto", "float32", "bfloat16", "float16")),
    "checkpoint_seconds": Field(float, 60.0, 0, 1_000_000),
    "test_interval": Field(int, 1, 1, 100_000, follows_data=True),
    "objective": Field(str, "s3", is_registry_name=True),
    "label_smoothing": Field(float, 0.0, 0, 1, follows_data=True),
    "data.source": Field(str, "cifar10", is_registry_name=True),
    "data.path": Field(str, None),
    "data.path_column": Field(str, None),
    "data.label_column": Field(str, None),
    "data.split_column": Field(str, None),
    "data.group_column": Field(str, None),
    "data.image_root": Field(str, None),
    "data.label_pattern": Field(str, None),
    "data.tfds": Field(str, None),
    "data.label_set": Field(str, None),
    "data.ilsvrc12_path": Field(str, None),
    "data.audit_path": Field(str, None),
    "data.limit": Field(int, None, 5, 2**31 - 1),
    "data.validation_share": Field(float, 0.1, 0, 0.5),
    "data.image_size": Field(int, None, 1, 1024, follows_data=True),
    "data.margin": Field(int, 0, 0, 256, follows_data=True),
    "data.standardize": Field(bool, True),
    "data.epoch_size": Field(int, None, 2, 2**31 - 1),
    "data.placement": Field(str, "auto", choices=("auto", "device", "stream")),
    "noise.kind": Field(str, "none", choices=("none", "symmetric", "asymmetric", "instance")),
    "noise.rate": Field(float, 0.5, 0, 1),
    "noise.open_ratio": Field(float, 0.0, 0, 1),
    "noise.file": Field(str, None),
    "noise.matrix": MatrixField(tuple, None),
    "model.encoder": Field(str, "preact_resnet18", is_registry_name=True, follows_data=True),
    "model.pretrained": Field(bool, False, follows_data=True),
    "model.width": Field(int, 64, 1, 1024, follows_data=True),
    "model.head": Field(str, "linear", choices=("linear", "probe"), follows_data=True),
    "model.frozen_blocks": Field(int, 0, 0, 1000, follows_data=True),
    "model.head_hidden": Field(int, 256, 1, 16_384),
    "model.head_output": Field(int, 128, 1, 16_384),
    "model.head_std": Field(float, None, 0, 10),
    "augment.pad": Field(int, 4, 0, 256, follows_data=True),
    "augment.reflect": Field(bool, False, follows_data=True),
    "augment.jitter": Field(float, 0.0, 0, 0.5, follows_data=True),
    "augment.cutout": Field(float, 0.0, 0, 1, follows_data=True),
    "augment.flip": Field(bool, True, follows_data=True),
    "augment.policy": Field(
        str, "cifar10", choices=("cifar10", "imagenet", "none"), follows_data=True
    ),
    "augment.selection": Field(str, "weak", choices=("none", "weak", "strong")),
    "augment.training": Field(str, "strong", choices=("weak", "strong"), follows_data=True),
    "augment.views": Field(int, 2, 1, 16, follows_data=True),
    "augment.patch_fraction": Field(float, 1.0, 0.01, 1, follows_data=True),
    "augment.test_mirror": Field(bool, False),
    "select.method": Field(str, "neighbours", is_registry_name=True, follows_data=True),
    "select.k": Field(int, 200, 1, 10_000, follows_data=True),
    "select.threshold": Field(float, 1.0, 0, 1),
    "select.ramp_epochs": Field(int, 20, 0, 100_000, follows_data=True),
    "select.balanced": Field(bool, True),
    "relabel.threshold": Field(float, 0.8, 0, 1),
    "relabel.history": Field(int, 10, 1, 1000, follows_data=True),
    "sampler.balanced": Field(bool, True),
    "sampler.floor": Field(float, 0.3, 0.001, 1000),
    "mixup.alpha": Field(float, 4.0, 0, 1000, follows_data=True),
    "consistency.weight": Field(float, 1.0, 0, 1000, follows_data=True),
    "consistency.distance": Field(str, "cosine", choices=("cosine", "l2")),
    "gce.q": Field(float, 0.7, 0.001, 1),
    "sce.alpha": Field(float, 0.1, 0, 1000),
    "sce.beta": Field(float, 1.0, 0, 1000),
    "elr.weight": Field(float, 3.0, 0, 1000),
    "elr.momentum": Field(float, 0.7, 0, 1),
    "optimizer.kind": Field(str, "sgd", choices=("sgd", "adamw", "muon"), follows_data=True),
    "optimizer.learning_rate": Field(float, 0.02, 0, 1000, follows_data=True),
    "optimizer.schedule": Field(
        str, "cosine", choices=("cosine", "step", "linear", "twice", "warmup"), follows_data=True
    ),
    "optimizer.final_fraction": Field(float, 0.02, 0, 1),
    "optimizer.momentum": Field(float, 0.9, 0, 1),
    "optimizer.weight_decay": Field(float, 5e-4, 0, 1),
}
PATH_FIELDS = (
    "data.path",
    "data.image_root",
    "data.ilsvrc12_path",
    "data.audit_path",
    "noise.file",
)
# These do not affect the result, so they may change when a run resumes.
FREE_FIELDS = (*PATH_FIELDS, "data.placement", "checkpoint_seconds", "precision")
# Each of these applies only if the run's selector or objective has it in its `fields`.
PART_FIELDS = tuple(
    name
    for name in FIELDS
    if name in ("label_smoothing", "augment.selection")
    or name.startswith(("select.", "relabel.", "sampler.", "mixup.", "consistency."))
    or name.startswith(("gce.", "sce.", "elr."))
)


def get_field(name: str) -> Field:
    if name not in FIELDS:
        group = [known for known in FIELDS if known.startswith(f"{name}.")]
        raise create_unknown_name_error("config field", name, group or FIELDS)
    return FIELDS[name]


def default_config() -> ConfigDict:
    """Every field at its default. Setting a field that does not exist is an error."""
    # Types are left to `Field.validate`, which also accepts a Path or a NumPy scalar.
    config = ConfigDict(type_safe=False)
    for name, field in FIELDS.items():
        group, _, leaf = name.rpartition(".")
        if group and group not in config:
            config[group] = ConfigDict(type_safe=False)
        (config[group] if group else config)[leaf] = field.default
    return config.lock()


def real_world_config() -> ConfigDict:
    """What the paper's runs on real noise share (Appendix B), for large images."""
    method = {
        "select.ramp_epochs": 0,
        "relabel.threshold": 0.9,
        "relabel.history": 1,
        "mixup.alpha": 1,
    }
    views = {
        "data.image_size": 224,
        "data.margin": 16,
        "augment.pad": 0,
        "augment.policy": "imagenet",
    }
    return override(default_config(), method | views)


def override(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """Set fields by their dotted names, in place."""
    config.update_from_flattened_dict(
        {name: get_field(name).validate(name, value) for name, value in values.items()}
    )
    return config


def flatten_config(config: ConfigDict | Mapping[str, Any]) -> dict[str, Any]:
    """A config's values by their dotted names."""
    return dict(flatten_items(config))


def validate_config(
    config: ConfigDict | Mapping[str, Any], changes: Mapping[str, Any] = {}
) -> Config:
    """A frozen copy in which every value is in range, and missing fields have their defaults."""
    return FrozenConfigDict(override(default_config(), {**flatten_config(config), **changes}))
