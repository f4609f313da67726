"""`embed_images`: the features that an audit computes, for use elsewhere."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from s3_jax.api.audit_config import create_audit_config, resolve_audit_encoder
from s3_jax.api.call_scope import call_scope
from s3_jax.api.embedding_step import compute_embeddings, report_skipped
from s3_jax.api.results import get_data_title, get_default_audit_path
from s3_jax.config.record import AUDIT, find_previous_record
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.embedding_file import write_embedding_file
from s3_jax.data.id_matching import list_unique_ids
from s3_jax.data.loading import choose_decoding, open_table, split_table
from s3_jax.errors import UserError
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import parse_user_path, validate_output_file
from s3_jax.storage.workdir import Workdir


@call_scope("Lower --size, or embed a subset of the images.")
def embed_images(
    path: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    workdir: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] = "dinov2_small",
    size: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, np.ndarray]:
    """`ids` [N] and `features` [N, D], of the images that `audit_images` would audit.

    Args:
        path: a directory, an archive or a table.
        out: an .npz file to which the result is also written.
        workdir: for the cache, which an audit in that workdir shares. Its results are unchanged.
        encoder, size, overrides: as for `audit_images`.
    """
    output_path = (
        None if out is None else validate_output_file(parse_user_path(out), "--out", ".npz")
    )
    config = create_audit_config(path, encoder, size, overrides or {})
    table = choose_decoding(config, split_table(config, open_table(config))).table
    title = get_data_title(config, table)
    directory = Workdir(get_default_audit_path(title) if workdir is None else workdir)
    find_previous_record(directory, AUDIT)
    config = resolve_audit_encoder(config, directory)
    logger.info(f"Cache: {directory.path}")
    with directory.acquire_lock():
        table = replace(table, content_hashes=np.array(hash_contents(table.files), object))
        embeddings = compute_embeddings(config, directory, table)
    report_skipped(table, embeddings)
    if len(embeddings.indices) == 0:
        raise UserError("There is no image that can be read.")
    ids = np.array(list_unique_ids(table))[embeddings.indices]
    arrays = {"ids": ids, "features": embeddings.features}
    if output_path:
        write_embedding_file(output_path, arrays)
    return arrays
