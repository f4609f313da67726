"""The report of an audit of features, which has no workdir."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from s3_jax.api.results import create_report_data, list_duplicate_sets
from s3_jax.auditing.result import AuditResult
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.decoding import read_thumbnail_or_placeholder
from s3_jax.data.image_formats import ImageSource
from s3_jax.data.intensity_range import choose_decoding_settings
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.validation import validate_images
from s3_jax.errors import UserError
from s3_jax.report.page import write_report
from s3_jax.runtime.paths import validate_output_file
from s3_jax.runtime.prefetch import map_prefetched, split_into_tasks


def write_audit_report(
    path: Path, images: Any, result: AuditResult, samples: Sequence[Sample], class_names: list[Any]
) -> None:
    """Each of `samples` has its index into `images` as its id. `result` has the labelled ones."""
    validate_output_file(path, "path", ".html", ".htm")
    sources = _list_sources(images, len(samples))
    rows = (
        sample._replace(id=source if isinstance(source, str) else sample.id, file=source)
        for sample, source in zip(samples, sources, strict=True)
        if sample.label is not None
    )
    table = SampleTable.from_samples(rows, class_names)
    table = replace(
        table,
        content_hashes=np.array(hash_contents(table.files), object),
        decoding=choose_decoding_settings(sources),
    )
    if missing := table.ids[[not value for value in table.content_hashes]].tolist():
        raise UserError(f"{len(missing):,} of the files cannot be opened, such as {missing[0]}.")

    def read_thumbnails(indices: np.ndarray, size: int) -> list[np.ndarray]:
        def read_batch(files: Any) -> list[np.ndarray]:
            return [read_thumbnail_or_placeholder(file, size, table.decoding) for file in files]

        batches = map_prefetched(read_batch, split_into_tasks(table.files[indices]))
        return [thumbnail for batch in batches for thumbnail in batch]

    duplicate_sets = list_duplicate_sets(result.duplicate_ids, table.content_hashes)
    data = create_report_data(result, table, duplicate_sets, path.stem)
    write_report(path, data, read_thumbnails)


def _list_sources(images: Any, sample_count: int) -> list[ImageSource]:
    is_sequence = hasattr(images, "__len__") and not isinstance(images, str | Mapping)
    if not is_sequence or len(images) != sample_count:
        found = f"{len(images):,}" if is_sequence else f"a {type(images).__name__}"
        raise UserError(
            f"images must have an array or a path for each of the {sample_count:,} samples, in "
            f"their order; got {found}."
        )
    return list(map(_convert_to_source, images))


def _convert_to_source(image: Any) -> ImageSource:
    if isinstance(image, str | os.PathLike):
        return os.path.expanduser(os.fsdecode(image))
    if isinstance(image, Image.Image):
        image = image.convert("RGB")
    return validate_images(np.asarray(image)[None])[0].view
