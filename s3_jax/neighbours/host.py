"""Exact cosine neighbours in NumPy, which on a CPU is faster than `device.py`.

The similarity matrix is symmetric, so each tile is computed once, for both its rows and columns.
Only the few entries above a sample's current k-th largest similarity are merged into its top k.
Their number depends on the data, which XLA's static shapes cannot express.
"""

import numpy as np

from s3_jax.method.normalization import normalize_l2
from s3_jax.runtime.threads import create_thread_pool

_BLOCK_SIZE = 1024
# Both are outside the range of cosine similarities.
_SELF_SIMILARITY = np.float32(2)
_PADDING_SIMILARITY = np.float32(-2)
_INT32_MAX = 2**31 - 1


def search_on_host(
    features: np.ndarray, k: int, block_size: int = _BLOCK_SIZE
) -> tuple[np.ndarray, np.ndarray]:
    """N_i of Eq. 1 for float32 `features` [N, D]: indices and similarities, each [N, min(k, N)].

    They are in descending order. Each sample is its own first neighbour, with similarity 2.
    """
    sample_count = len(features)
    k = min(k, sample_count)
    block_count = -(-sample_count // block_size)
    indices = np.empty((sample_count, k), np.int32)
    similarities = np.empty((sample_count, k), np.float32)
    # With random blocks, the thresholds rise as fast on sorted data as on shuffled data.
    permutation = np.random.default_rng(0).permutation(sample_count)

    def create_block(sample_indices: np.ndarray) -> _Block:
        return _Block(np.sort(sample_indices), features, k)

    def store_result(block: _Block) -> None:
        block_indices, block_similarities = _unpack_keys(np.sort(block.top_keys)[:, ::-1])
        indices[block.sample_indices] = block_indices
        similarities[block.sample_indices] = block_similarities

    with create_thread_pool() as pool:
        blocks = list(pool.map(create_block, np.array_split(permutation, block_count)))
        # A round-robin schedule: the pairs of a round are disjoint, so the threads need no lock,
        # and the result is deterministic.
        for round_index in range(block_count):
            pairs = [(i, (round_index - i) % block_count) for i in range(block_count)]
            block_pairs = [(blocks[i], blocks[j]) for i, j in pairs if i < j]
            list(pool.map(lambda pair: _update_blocks(*pair), block_pairs))
        list(pool.map(store_result, blocks))
    return indices, similarities


class _Block:
    """A subset of B samples, with the running top k neighbours of each.

    Attributes:
        sample_indices: [B], ascending.
        normalized: [B, D], their L2-normalized features.
        top_keys: int64 [B, k] from `_pack_keys`, unsorted but for the smallest, which is first.
        thresholds: [B, 1], the similarity that a new candidate must exceed.
    """

    def __init__(self, sample_indices: np.ndarray, features: np.ndarray, k: int) -> None:
        self.sample_indices = sample_indices
        self.normalized = normalize_l2(features[sample_indices])
        tile = self.normalized @ self.normalized.T
        np.fill_diagonal(tile, _SELF_SIMILARITY)
        padding_key = _pack_keys(sample_indices[:1], np.full(1, _PADDING_SIMILARITY))
        self.top_keys = np.full((len(sample_indices), k), padding_key)
        kth_largest = -min(k, len(tile))
        self.thresholds = np.partition(tile, kth_largest)[:, kth_largest, None]
        rows, columns, similarities = _gather_entries(tile, tile >= self.thresholds)
        self.merge_candidates(rows, sample_indices[columns], similarities)

    def merge_candidates(
        self, offsets: np.ndarray, neighbour_indices: np.ndarray, similarities: np.ndarray
    ) -> None:
        """All are [C]. `offsets`, ascending, gives each candidate's sample within this block."""
        block_size, k = self.top_keys.shape
        candidate_counts = np.bincount(offsets, minlength=block_size)
        max_count = candidate_counts.max()
        keys = np.full((block_size, max_count + k), np.iinfo(np.int64).min)
        keys[:, max_count:] = self.top_keys
        is_candidate = np.arange(max_count) < candidate_counts[:, None]
        keys[:, :max_count][is_candidate] = _pack_keys(neighbour_indices, similarities)
        keys.partition(max_count)
        self.top_keys = keys[:, max_count:].copy()
        _, self.thresholds = _unpack_keys(self.top_keys[:, :1])


def _update_blocks(first: _Block, second: _Block) -> None:
    """Merge the samples of each block into the top k of the other, from one matrix product."""
    tile = first.normalized @ second.normalized.T
    rows, columns, similarities = _gather_entries(tile, tile > first.thresholds)
    first.merge_candidates(rows, second.sample_indices[columns], similarities)
    rows, columns, similarities = _gather_entries(tile, tile > second.thresholds.T)
    order = columns.astype(np.uint16).argsort(kind="stable")  # NumPy radix-sorts 16-bit integers
    second.merge_candidates(columns[order], first.sample_indices[rows[order]], similarities[order])


def _gather_entries(
    tile: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row indices, column indices and values of `tile` where `mask` is true."""
    flat_indices = np.flatnonzero(mask)
    rows = flat_indices // tile.shape[1]
    columns = flat_indices - rows * tile.shape[1]
    return rows, columns, tile.take(flat_indices)


def _pack_keys(indices: np.ndarray, similarities: np.ndarray) -> np.ndarray:
    """int64 sort keys that increase with the similarity, and for ties decrease with the index."""
    high_bits = _flip_negative_floats(similarities.view(np.int32)).astype(np.int64) << 32
    return high_bits | (_INT32_MAX - indices)


def _unpack_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    similarities = _flip_negative_floats((keys >> 32).astype(np.int32)).view(np.float32)
    return _INT32_MAX - keys.astype(np.int32), similarities


def _flip_negative_floats(bits: np.ndarray) -> np.ndarray:
    """Make float32 bit patterns sort as int32 in numeric order. It is its own inverse."""
    return bits ^ ((bits >> 31) & _INT32_MAX)
