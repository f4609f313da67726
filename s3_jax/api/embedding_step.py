"""The step that `audit_images` and `embed_images` share."""

from dataclasses import replace

from s3_jax.config import Config
from s3_jax.data.sample_table import SampleTable
from s3_jax.inference.embedding import Embedder, Embeddings
from s3_jax.runtime.messages import logger
from s3_jax.storage.tables import describe_skipped
from s3_jax.storage.workdir import Workdir


def compute_embeddings(config: Config, workdir: Workdir, table: SampleTable) -> Embeddings:
    embedder = Embedder(workdir, config.model.encoder, config.data.image_size, config.precision)
    embedder.fetch_weights()
    try:
        return embedder.embed_table(table)
    except KeyboardInterrupt:
        logger.warning("Stopped. The same command resumes from the cached embeddings.")
        raise


def report_skipped(table: SampleTable, embeddings: Embeddings) -> SampleTable:
    """Warns of the skipped rows, and returns `table` with its unreadable images among them."""
    failures = [(table.ids[index], reason) for index, reason in embeddings.failures.items()]
    if skipped := (*table.skipped, *failures):
        logger.warning(describe_skipped(skipped))
    return replace(table, skipped=skipped)
