"""Whether images are the ones that a workdir's results were computed from.

content_hashes.csv decides. A workdir without it falls back on the pixel hashes in fingerprints.bin.
"""

from dataclasses import replace

import numpy as np

from s3_jax.config.record import read_record
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.dataset import Split
from s3_jax.data.decoding_settings import DecodingSettings
from s3_jax.data.fingerprints import HASH_ONLY
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.training_images import read_pixel_hashes
from s3_jax.errors import WORKDIR_ADVICE, UserError
from s3_jax.inference.cache import EmbeddingCache
from s3_jax.report.content_hashes import read_content_hashes
from s3_jax.storage.workdir import Workdir


def validate_same_dataset(workdir: Workdir, table: SampleTable) -> None:
    """Raise if `workdir` has results, and under half of the smaller image set is in the other."""
    if not any(path.exists() for path in (workdir.labels, workdir.report, workdir.classifier)):
        return
    if recorded := set(read_content_hashes(workdir.content_hashes).values()):
        current = set(table.content_hashes) - {b""}
    elif (pixel_hashes := read_pixel_hashes(workdir)) is not None:
        recorded = set(pixel_hashes.tolist())
        current = set(_decode(workdir, table).pixel_hashes.tolist())
    else:
        raise UserError(
            f"workdir={workdir.path} contains results, but neither content_hashes.csv nor "
            "fingerprints.bin to identify their images. "
            f"{WORKDIR_ADVICE}"
        )
    if 2 * len(current & recorded) < max(min(len(current), len(recorded)), 1):
        raise UserError(
            f"{workdir.path} holds an audit of other images, which this one would replace. "
            f"{WORKDIR_ADVICE}"
        )


def find_unchanged(workdir: Workdir, table: SampleTable) -> np.ndarray:
    """For each row of `table`, whether its file still has the content that was audited."""
    content_hashes = hash_contents(table.files)
    if recorded := read_content_hashes(workdir.content_hashes):
        rows = zip(table.splits, table.ids, content_hashes, strict=True)
        return np.array(
            [value and recorded.get((split, id)) == value for split, id, value in rows], bool
        )
    # fingerprints.bin covers the training images alone, and an audit's cache covers every split.
    cached = EmbeddingCache(workdir.cache).list_content_hashes()
    is_unchanged = np.array([value in cached for value in content_hashes], bool)
    if (pixel_hashes := read_pixel_hashes(workdir)) is not None:
        decoded = _decode(workdir, table)
        is_unchanged[decoded.indices] |= np.isin(decoded.pixel_hashes, pixel_hashes)
    return is_unchanged


def _decode(workdir: Workdir, table: SampleTable) -> Split:
    """The readable rows, with their pixel hashes as the workdir's run decodes them."""
    data = read_record(workdir).data
    height, width, _ = data["image_shape"]
    table = replace(table, decoding=DecodingSettings.from_record_data(data))
    split = Split.from_table(table, np.arange(len(table))).resize((height, width))
    return split.decode(HASH_ONLY, keep_pixels=False)[0]
