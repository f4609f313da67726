"""Any image classification data set of tensorflow-datasets (TFDS), read without TensorFlow."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger

_FORMAT = "array_record"  # allows random access, and needs no TensorFlow
_INDEX_FEATURES = ("id", "index", "idx")


def list_tfds(name: str, data_dir: str | None) -> SampleTable:
    """`name` is "set", "set/config" or either with ":version". It is prepared if necessary."""
    tfds = _import_tfds()
    builder = _create_builder(tfds, name, data_dir and os.path.expanduser(data_dir))
    image_key, label_key = _find_image_and_label_keys(tfds, builder.info)  # before any download
    if not builder.is_prepared():
        _prepare_dataset(tfds, builder)
    if tfds.core.FileFormat(_FORMAT) not in builder.info.available_file_formats():
        raise UserError(
            f"{builder.data_dir} is prepared as {builder.info.file_format.value}, and only "
            f"{_FORMAT} can be read. Set --config.data.path to another directory to have {name} "
            "prepared there."
        )

    features = builder.info.features
    is_encoded = isinstance(features[image_key], tfds.features.Image)
    reader = _ImageReader(
        tfds.features.FeaturesDict({image_key: features[image_key]}),
        {image_key: tfds.decode.SkipDecoding()} if is_encoded else None,
    )
    index_key = next((key for key in _INDEX_FEATURES if key in features), "")
    metadata_features = tfds.features.FeaturesDict(
        {key: features[key] for key in (label_key, index_key) if key}
    )
    label_feature = features[label_key]
    class_names = label_feature.names if getattr(label_feature, "num_classes", 0) else None

    splits: dict[str, list[Sample]] = {}
    skipped: list[tuple[str, str]] = []
    for tfds_split, split_info in builder.info.splits.items():
        split = parse_split_name(tfds_split)
        if split is None or split in splits or not split_info.num_examples:
            logger.warning(f"Skipped the split {tfds_split!r} of {name}.")
            continue
        records, metadata = _read_split(tfds, builder, tfds_split, metadata_features)
        record_indices = range(len(metadata))
        ids = _parse_original_indices([row.get(index_key) for row in metadata]) or record_indices
        samples, unlabelled = [], []
        for sample_id, record_index in sorted(zip(ids, record_indices, strict=True)):
            label = metadata[record_index][label_key]
            if label < 0:
                unlabelled.append((f"{tfds_split}/{sample_id}", "it has no label"))
            elif class_names and label >= len(class_names):
                raise UserError(
                    f"{builder.data_dir} is corrupt: {tfds_split}/{sample_id} has the label "
                    f"{label}, but only {len(class_names)} classes are named. Delete it, and "
                    "prepare it again."
                )
            else:
                class_name = class_names[label] if class_names else label
                source = partial(reader.read_image, records, record_index)
                samples.append(Sample(str(sample_id), class_name, source, split))
        if samples:
            splits[split] = samples
            skipped += unlabelled
        else:
            logger.warning(f"Skipped the split {tfds_split!r} of {name}: it has no labels.")
    if "train" not in splits:
        split_names = ", ".join(builder.info.splits)
        raise UserError(f"{name} has no training split with labels. Its splits are: {split_names}.")
    return SampleTable.from_samples(chain(*splits.values()), class_names, skipped)


class _ImageReader(NamedTuple):
    features: Any  # the image alone, so that masks and other features are not decoded
    decoders: dict[str, Any] | None

    def read_image(self, records: Sequence[bytes], index: int) -> bytes | np.ndarray:
        record = self.features.deserialize_example_np(records[index], decoders=self.decoders)
        (image,) = record.values()
        return image


def _import_tfds() -> Any:
    try:
        # If a dependency is missing, the package only logs it, whereas this module raises.
        importlib.import_module("tensorflow_datasets.public_api")
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise UserError(
            f'This source needs tensorflow-datasets ({error}). Run: pip install ".[tfds]"'
        ) from error
    # There is no public switch for its look-ups on Google Cloud Storage, which ask for credentials.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def _create_builder(tfds: Any, name: str, data_dir: str | None) -> Any:
    """A prepared data set takes precedence, even if TFDS has a newer version."""
    not_found = tfds.core.registered.DatasetNotFoundError
    try:
        if tfds.core.naming.parse_builder_name_kwargs(name)[0].namespace:
            raise ValueError("names with a namespace are not supported, as they are found online")
        try:
            return tfds.core.read_only_builder.builder_from_files(name, data_dir=data_dir)
        except not_found:
            return tfds.builder(name, data_dir=data_dir)
    except not_found:
        raise UserError(
            f"tensorflow-datasets has no set {name!r}, and none is prepared in "
            f"{data_dir or tfds.core.constants.DATA_DIR}. Check the name against "
            "tfds.list_builders(), or set --config.data.path to the data_dir that holds it."
        ) from None
    except Exception as error:  # each of a wrong config, version or file has its own type
        raise _create_error(f"open {name!r}", error) from error


def _prepare_dataset(tfds: Any, builder: Any) -> None:
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    try:
        with redirect_stdout(sys.stderr):  # stdout is for results
            builder.download_and_prepare(file_format=_FORMAT, download_config=config)
    except Exception as error:  # each data set runs its own code
        raise _create_error(f"prepare {builder.name} in {builder.data_dir}", error) from error


def _read_split(
    tfds: Any, builder: Any, split: str, metadata_features: Any
) -> tuple[Sequence[bytes], list[dict[str, Any]]]:
    """The raw records, and the features among `metadata_features` of each."""
    raw = tfds.decode.DeserializeMethod.RAW_BYTES
    try:
        records = builder.as_data_source(split, deserialize_method=raw, file_format=_FORMAT)
        return records, [metadata_features.deserialize_example_np(record) for record in records]
    except Exception as error:  # the native reader has no error class of its own
        raise _create_error(f"read the split {split!r} in {builder.data_dir}", error) from error


def _create_error(action: str, error: Exception) -> UserError:
    if isinstance(error, ImportError):
        return UserError(
            f"tensorflow-datasets needs another package to {action}: {error}. Most sets need "
            '`pip install ".[tfds-prepare]"` to be prepared, though not to be read, so you can '
            f'prepare this one elsewhere with file_format="{_FORMAT}" and set --config.data.path '
            "to a copy of that data_dir."
        )
    return UserError(f"tensorflow-datasets could not {action}: {error}")


def _find_image_and_label_keys(tfds: Any, info: Any) -> tuple[str, str]:
    feature_types = tfds.features
    is_dict = isinstance(info.features, feature_types.FeaturesDict)
    features = dict(info.features.items()) if is_dict else {}
    supervised = info.supervised_keys or (None, None)

    def is_image(feature: Any) -> bool:
        if isinstance(feature, feature_types.Image):
            return feature.np_dtype != np.float32  # those are packed into a PNG as if RGBA
        is_bytes = isinstance(feature, feature_types.Tensor) and feature.np_dtype == np.uint8
        return is_bytes and len(feature.shape) in (2, 3)

    def is_label(feature: Any) -> bool:
        is_scalar = isinstance(feature, feature_types.Tensor) and feature.shape == ()
        return is_scalar and np.issubdtype(feature.np_dtype, np.integer)

    def choose_key(role: str, declared: Any, is_valid: Callable[[Any], bool], kind: type) -> str:
        valid_keys = [key for key, feature in features.items() if is_valid(feature)]
        typed_keys = [key for key in valid_keys if isinstance(features[key], kind)]
        unambiguous_keys = typed_keys if len(typed_keys) == 1 else []
        for key in (declared, role, *unambiguous_keys):
            if key in valid_keys:
                return key
        raise UserError(
            f"{info.name} is not an image classification set: no one feature is its {role}. "
            f"Its features are: {', '.join(features)}."
        )

    return (
        choose_key("image", supervised[0], is_image, feature_types.Image),
        choose_key("label", supervised[1], is_label, feature_types.ClassLabel),
    )


def _parse_original_indices(ids: list[Any]) -> list[int] | None:
    """TFDS shuffles records. Some data sets store the original index, as 42 or b"train_00042"."""
    indices = []
    for value in ids:
        if isinstance(value, bytes) and (match := re.fullmatch(rb"\D*(\d+)", value)):
            value = int(match[1])
        if not isinstance(value, int):
            return None
        indices.append(value)
    return indices if len(set(indices)) == len(indices) else None
