"""The run that a workdir belongs to, and the checks that keep another run from overwriting it."""

import os
import reprlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from s3_jax.config.schema import FREE_FIELDS, Config, flatten_config, validate_config
from s3_jax.errors import WORKDIR_ADVICE, UserError
from s3_jax.fields import AUTO
from s3_jax.storage.formats import read_config_json, write_config_json
from s3_jax.storage.workdir import Workdir

TRAINING, AUDIT = "training", "audit"


class Record(NamedTuple):
    """The content of config.json."""

    config: Config
    class_names: list[Any]
    data: dict[str, Any]  # the image shape, pixel statistics and digests
    kind: str = TRAINING


def read_record(workdir: Workdir) -> Record:
    stored = read_config_json(workdir)
    return Record(**stored | {"config": validate_config(stored["config"])})


def write_record(workdir: Workdir, record: Record) -> None:
    write_config_json(workdir, record._asdict() | {"config": record.config.to_dict()})


def find_previous_record(workdir: Workdir, kind: str) -> Record | None:
    """None for a new workdir. Raises if it has a run of another `kind`, or foreign files."""
    if not os.path.exists(workdir.config):
        workdir.validate_no_conflicting_files()
        return None
    record = read_record(workdir)
    if record.kind != kind:
        content = "an audit" if record.kind == AUDIT else "a training run"
        raise UserError(f"{workdir.path} holds {content}. {WORKDIR_ADVICE}")
    return record


def merge_stored_config(workdir: Workdir, config: Config) -> Config:
    """`config`, with its auto fields set to the values of the run in `workdir`, if there is one.

    Raises if that run has another config.
    """
    record = find_previous_record(workdir, TRAINING)
    if record is None or not workdir.has_results():
        return config
    if workdir.labels.exists() and not workdir.checkpoint_numbers:
        raise UserError(
            f"{workdir.path} holds a finished run whose checkpoints are gone. Training again "
            "would replace its results, so choose another workdir."
        )
    stored = flatten_config(record.config)
    merged = {
        name: stored[name] if value == AUTO and name not in FREE_FIELDS else value
        for name, value in flatten_config(config).items()
    }
    _validate_equal(workdir, "another config", stored, merged, ignored=FREE_FIELDS)
    return validate_config(merged)


@contextmanager
def claim_workdir(workdir: Workdir, record: Record) -> Iterator[None]:
    """Lock `workdir` and write `record`. Raises if it has the results of another run."""
    with workdir.acquire_lock():
        merge_stored_config(workdir, record.config)
        if workdir.has_results():
            validate_same_run(workdir, record)
        write_record(workdir, record)
        yield


def validate_same_run(workdir: Workdir, record: Record) -> None:
    """Raise unless config.json has the config and the data of `record`."""
    stored = read_record(workdir)
    configs = flatten_config(stored.config), flatten_config(record.config)
    _validate_equal(workdir, "another config", *configs, ignored=FREE_FIELDS)
    _validate_equal(workdir, "other data", _get_data_identity(stored), _get_data_identity(record))


def _validate_equal(
    workdir: Workdir,
    description: str,
    stored: dict[str, Any],
    requested: dict[str, Any],
    ignored: Collection[str] = (),
) -> None:
    differences = [
        _describe_difference(name, stored.get(name), value)
        for name, value in requested.items()
        if name not in ignored and stored.get(name) != value
    ]
    if differences:
        raise UserError(
            f"{workdir.path} holds a run with {description}: {'; '.join(differences)}. "
            f"{WORKDIR_ADVICE}"
        )


def _describe_difference(name: str, stored: Any, requested: Any) -> str:
    if name.endswith("_digest"):
        return f"the {name.removesuffix('_digest').replace('_', ' ')} differ"
    if name == "model.encoder":  # a checkpoint's name ends with its revision
        return f"{name} is {stored!r} there and {requested!r} here"
    return f"{name} is {reprlib.repr(stored)} there and {reprlib.repr(requested)} here"


def _get_data_identity(record: Record) -> dict[str, Any]:
    """It omits the pixel statistics, which the image digest determines."""
    values = {name: value for name, value in record.data.items() if not name.startswith("pixel_")}
    return {"class_names": record.class_names, **values}
