"""Another model's features, in place of an audit's encoder."""

from functools import cached_property

import numpy as np

from s3_jax.auditing.limits import validate_audit_size
from s3_jax.config.record import Record
from s3_jax.config.schema import validate_config
from s3_jax.data.dataset import Split
from s3_jax.data.embedding_file import GivenFeatures
from s3_jax.data.fingerprints import FINGERPRINT, compute_pixel_hashes
from s3_jax.data.id_matching import UNMATCHED, list_unique_ids, match_ids
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.validation import validate_features
from s3_jax.errors import UserError
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.inference.embedding import Embeddings
from s3_jax.runtime.messages import logger
from s3_jax.runtime.threads import create_thread_pool
from s3_jax.storage.array_files import read_arrays, write_arrays
from s3_jax.storage.workdir import Workdir

_NO_ENCODER = "--embeddings"  # `model.encoder` in the record of such an audit


def remove_encoder(record: Record) -> Record:
    changes = {"model.encoder": _NO_ENCODER, "model.pretrained": False}
    return record._replace(config=validate_config(record.config, changes))


def has_encoder(record: Record) -> bool:
    return record.config.model.encoder != _NO_ENCODER


def attach_features(
    given: GivenFeatures, table: SampleTable, workdir: Workdir, image_size: int
) -> Embeddings:
    """As `Embedder.embed_table`. Raises if an image that can be read has no features."""
    validate_audit_size(len(table), len(table.class_names), given.features.shape[1])
    feature_indices = match_ids(given.ids, given.features, table)
    cache = EmbeddingCache(workdir.cache)
    missing = np.flatnonzero(feature_indices == UNMATCHED)
    if len(missing) < len(table):  # only these are decoded before the error
        missing = missing[_fingerprint_table(table.take(missing), cache, image_size).indices]
    if len(missing):
        expected_id = list_unique_ids(table)[missing[0]]
        raise UserError(
            f"{given.source} has no features for {len(missing):,} of the {len(table):,} images, "
            f"such as {expected_id!r}. Its {len(given.ids):,} ids look like {given.ids[0]!r}. "
            "Each id must identify one image, as its path does."
        )
    is_finite = np.isfinite(given.features).all(axis=1)
    embeddings = _fingerprint_table(table, cache, image_size)
    used_indices = feature_indices[embeddings.indices]
    for index in used_indices[~is_finite[used_indices]]:
        raise UserError(f"The features of {given.ids[index]!r} in {given.source} are not finite.")
    logger.info(
        f"Features: {len(set(used_indices)):,} of {len(given.ids):,} rows of {given.source}"
    )
    return embeddings._replace(features=validate_features(given.features[used_indices]))


def _fingerprint_table(table: SampleTable, cache: EmbeddingCache, image_size: int) -> Embeddings:
    """With zero features for each image."""
    fingerprints, is_readable = cache.get_fingerprints(
        table.content_hashes, image_size, table.decoding
    )
    uncached = Split.from_table(table, np.flatnonzero(~is_readable))
    with create_thread_pool():  # for its limit on BLAS, whose idle threads spin beside the decoders
        decoded, skipped = uncached.resize((image_size, image_size)).decode(FINGERPRINT, False)
    cache.put_fingerprints(
        table.content_hashes[decoded.indices], image_size, decoded.fingerprints, table.decoding
    )
    fingerprints[decoded.indices], is_readable[decoded.indices] = decoded.fingerprints, True
    reasons = (reason for _, reason in skipped)
    failures = dict(zip(np.flatnonzero(~is_readable).tolist(), reasons, strict=True))
    indices = np.flatnonzero(is_readable)
    return Embeddings(indices, np.empty((len(indices), 0)), fingerprints[indices], failures)


def update_given_features(workdir: Workdir, record: Record, embeddings: Embeddings) -> None:
    """Store what `FeatureLookup` reads, or delete it if `record` has an encoder."""
    if has_encoder(record):
        workdir.given_features.unlink(missing_ok=True)
        return
    arrays = {"pixel_hashes": embeddings.fingerprints["hash"], "features": embeddings.features}
    write_arrays(workdir.given_features, arrays)


class FeatureLookup:
    """An `Embedder` for the audited images alone, which it recognizes by their pixels."""

    def __init__(self, workdir: Workdir) -> None:
        self._workdir = workdir

    def embed(self, pixels: np.ndarray) -> np.ndarray:
        """[N, D] for uint8 [N, H, W, 3]."""
        try:
            rows = [self._features_by_hash[key] for key in compute_pixel_hashes(pixels).tolist()]
        except KeyError:
            raise UserError(
                f"The audit in {self._workdir.path} used --embeddings, so it has no encoder for "
                "images that it has not audited. Audit with --encoder, or from Python call "
                "s3_jax.audit(features, labels).predict(new_features)."
            ) from None
        return np.array(rows, np.float32)

    @cached_property
    def _features_by_hash(self) -> dict[int, np.ndarray]:
        arrays = read_arrays(self._workdir.given_features)
        return dict(zip(arrays["pixel_hashes"].tolist(), arrays["features"], strict=True))
