"""`audit_images`: from a directory or a table of images to a workdir with their verdicts."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from s3_jax.api.audit_config import create_audit_config, resolve_audit_encoder
from s3_jax.api.audit_splits import SplitAudit, audit_splits
from s3_jax.api.call_scope import call_scope
from s3_jax.api.embedding_step import compute_embeddings, report_skipped
from s3_jax.api.image_checks import add_quality_issues, rank_duplicate_sets
from s3_jax.api.provenance import validate_same_dataset
from s3_jax.api.result_reuse import write_unless_current
from s3_jax.api.results import (
    create_report_data,
    get_data_title,
    get_default_audit_path,
    write_results,
)
from s3_jax.api.runs.audit_run import AuditRun, write_classifier
from s3_jax.api.stored_frames import store_frame
from s3_jax.auditing.diagnostics import log_absent_classes
from s3_jax.auditing.limits import validate_audit_size, validate_groups_per_class
from s3_jax.config import Config
from s3_jax.config.record import AUDIT, Record, find_previous_record, write_record
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.dataset import compute_digest
from s3_jax.data.embedding_file import GivenFeatures, read_given_features
from s3_jax.data.loading import choose_decoding, open_table, split_table
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.frames import is_frame
from s3_jax.data.training_images import TrainingImages
from s3_jax.errors import UserError
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.inference.embedding import Embeddings
from s3_jax.inference.given_embeddings import attach_features, remove_encoder, update_given_features
from s3_jax.method.groups import factorize
from s3_jax.report.thumbnail_cache import CachingReader
from s3_jax.runtime.messages import logger
from s3_jax.storage.files import replace_or_remove
from s3_jax.storage.tables import format_skipped_table
from s3_jax.storage.workdir import Workdir


@call_scope("Lower --size, or audit a subset of the images.")
def audit_images(
    path: str | os.PathLike[str] | Any,
    workdir: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] = "dinov2_small",
    size: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    embeddings: str | os.PathLike[str] | Mapping[str, Any] | None = None,
) -> AuditRun:
    """Find the wrong labels among images, or resume the audit that the same call started.

    Args:
        path: a directory, an archive or a table; or a DataFrame or a Hugging Face `Dataset`.
        workdir: for labels.csv, report.html and the cache. By default it lies in runs/.
        encoder: "dinov2_small", "resnet18", "resnet50", a Hugging Face id or a directory.
        size: the height and width, in pixels, of the encoder's input. By default its own.
        overrides: how to read the data, and the precision, such as
            {"data.label_column": "breed"}.
        embeddings: in place of `encoder`, an .npz file or a dict with `ids` and `features`.
    """
    if embeddings is not None and encoder != "dinov2_small":
        raise UserError("--embeddings replaces the encoder. Give it or --encoder, but not both.")
    given = None if embeddings is None else read_given_features(embeddings)
    if not is_frame(path):
        return _run_audit(create_audit_config(path, encoder, size, overrides or {}), workdir, given)
    output = Workdir(get_default_audit_path(type(path).__name__) if workdir is None else workdir)
    with store_frame(path, output) as file:
        return _run_audit(
            create_audit_config(file, encoder, size, overrides or {}), output.path, given
        )


def _run_audit(
    config: Config, workdir: str | os.PathLike[str] | None, given: GivenFeatures | None
) -> AuditRun:
    dataset = split_table(config, open_table(config))
    table, class_names = dataset.table, dataset.class_names
    validate_audit_size(len(table), len(class_names))
    validate_groups_per_class(table.labels, factorize(table.groups), len(class_names))
    table = choose_decoding(config, dataset).table
    title = get_data_title(config, table)
    output = Workdir(get_default_audit_path(title) if workdir is None else workdir)
    find_previous_record(output, AUDIT)
    config = resolve_audit_encoder(config, output)
    size = config.data.image_size
    sizes = ", ".join(f"{len(table.find_split(name)):,} {name}" for name in table.split_names)
    logger.info(f"Data: {title}, {len(class_names):,} classes, {sizes} images")
    logger.info(f"Workdir: {output.path}")

    summary = {"image_shape": [size, size, 3], **table.decoding.to_record_data()}
    record = Record(config, class_names, summary, AUDIT)
    with output.acquire_lock():
        table = replace(table, content_hashes=np.array(hash_contents(table.files), object))
        validate_same_dataset(output, table)
        if given is None:
            embeddings = compute_embeddings(config, output, table)
        else:
            embeddings = attach_features(given, table, output, size)
            record = remove_encoder(record)
        table = report_skipped(table, embeddings)

        is_held_out = table.splits == "train"
        is_held_out[dataset.train.indices] = False
        write_unless_current(_write_audit, output, table, embeddings, is_held_out, record, title)
    return AuditRun(output.path)


def _write_audit(
    workdir: Workdir,
    table: SampleTable,
    embeddings: Embeddings,
    is_held_out: np.ndarray,
    record: Record,
    title: str,
) -> None:
    audit = audit_splits(
        embeddings.features,
        embeddings.fingerprints,
        table.take(embeddings.indices),
        is_held_out=is_held_out[embeddings.indices],
    )
    _write_model(workdir, record, table, embeddings, audit)
    _write_report(workdir, title, table, embeddings, audit)


def _write_model(
    workdir: Workdir, record: Record, table: SampleTable, embeddings: Embeddings, audit: SplitAudit
) -> None:
    """All that `predict` and `evaluate` need."""
    classifier, training = audit.training_result.classifier, audit.training_indices
    pixel_hashes = embeddings.fingerprints["hash"]
    is_duplicate = np.isin(audit.duplicate_ids, audit.duplicate_ids[training])
    is_duplicate[training] = False
    training_images = TrainingImages(
        fingerprints=embeddings.fingerprints[training],
        labels=table.labels[embeddings.indices[training]],
        holdout_indices=embeddings.indices[audit.is_held_out],
        duplicate_hashes=pixel_hashes[is_duplicate],
    )
    digest = {"test_images_digest": compute_digest(pixel_hashes[audit.is_held_out])}

    # The classifier is deleted first and written last, so it never meets other class names.
    workdir.classifier.unlink(missing_ok=True)
    write_record(workdir, record._replace(data=record.data | digest))
    training_images.write(workdir)
    replace_or_remove(workdir.skipped, format_skipped_table(table.skipped))
    update_given_features(workdir, record, embeddings)
    write_classifier(workdir, classifier)
    log_absent_classes(audit.training_result, table.class_names)


def _write_report(
    workdir: Workdir, title: str, table: SampleTable, embeddings: Embeddings, audit: SplitAudit
) -> None:
    samples = table.take(table.get_order_starting_with(embeddings.indices))
    indices, fingerprints = np.arange(len(embeddings.indices)), embeddings.fingerprints
    duplicate_sets = rank_duplicate_sets(
        samples, indices, fingerprints, audit.duplicate_ids, audit.result.verdicts.error_probability
    )

    def read_thumbnails(indices: np.ndarray, size: int) -> list[np.ndarray]:
        return EmbeddingCache(workdir.cache).read_thumbnails(samples.take(indices), size)

    data = create_report_data(audit.result, samples, duplicate_sets, title)
    data = add_quality_issues(data, indices, fingerprints)
    write_results(workdir, data, CachingReader(read_thumbnails, samples, workdir.cache))
