"""The registry of sources, which `data.source` names."""

import os
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from s3_jax.config import Config
from s3_jax.config.registry import Registry
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.split_names import parse_split_name
from s3_jax.errors import UserError
from s3_jax.storage.files import convert_read_errors

type SourceFunction = Callable[[Config], SampleTable | Iterable[Sample]]

_SOURCE_FIELDS = (
    "data.path",
    "data.path_column",
    "data.label_column",
    "data.split_column",
    "data.group_column",
    "data.image_root",
    "data.label_pattern",
    "data.tfds",
    "data.label_set",
    "data.ilsvrc12_path",
)


class Source(NamedTuple):
    function: SourceFunction
    fields: Collection[str]
    is_benchmark: bool
    is_shuffled: bool


SOURCES = Registry[Source]("source", "data.source")


def register_source[F: SourceFunction](
    name: str,
    *,
    fields: Collection[str] = ("data.path",),
    is_benchmark: bool = False,
    is_shuffled: bool = False,
) -> Callable[[F], F]:
    """Decorate a function from a config to its `Sample`s, or to a `SampleTable`.

    Args:
        name: the value of `data.source` that selects it.
        fields: those of the config's fields that locate the data, such as "data.path", which the
            function reads. Setting another is an error.
        is_benchmark: score the official test split whole, even duplicates of training images.
        is_shuffled: the samples are in random order, so `data.limit` takes the first ones.
    """

    def decorate(function: F) -> F:
        SOURCES.add(name, Source(function, fields, is_benchmark, is_shuffled), function)
        return function

    return decorate


def open_source(config: Config) -> SampleTable:
    """All samples of `data.source`."""
    name = config.data.source
    source = SOURCES[name]
    for field_name in _SOURCE_FIELDS:
        if config[field_name] is not None and field_name not in source.fields:
            users = [other for other in SOURCES if field_name in SOURCES[other].fields]
            raise UserError(f"{field_name} is for {', '.join(users)}, not for {name}.")
    with convert_read_errors(config.data.path or name):
        samples = source.function(config)
        if isinstance(samples, SampleTable):
            return samples
        return SampleTable.from_samples(_validate_samples(name, samples))


def has_official_splits(config: Config) -> bool:
    """Whether the data is a published benchmark. False for a source that is not registered."""
    name = config.data.source
    return bool(config.data.tfds) or name in SOURCES and SOURCES[name].is_benchmark


def _validate_samples(name: str, samples: Iterable[Sample]) -> list[Sample]:
    validated, keys = [], set()
    for sample in samples:
        if not isinstance(sample, Sample):
            raise UserError(f"The source {name!r} must yield s3_jax.Sample; got {sample!r:.80}.")
        if isinstance(sample.label, np.generic):
            sample = sample._replace(label=sample.label.item())
        if not isinstance(sample.label, str | int):
            raise UserError(
                f"The source {name!r} gave {sample.id} the label {sample.label!r:.80}, which is "
                "neither a string nor an integer."
            )
        sample = sample._replace(
            id=str(sample.id),
            file=sample.file if callable(sample.file) else os.fspath(sample.file),
            split=parse_split_name(sample.split) or sample.split,
            group=str(sample.group),
        )
        if (sample.split, sample.id) in keys:
            raise UserError(f"The source {name!r} gave two samples the id {sample.id!r}.")
        keys.add((sample.split, sample.id))
        validated.append(sample)
    return validated
