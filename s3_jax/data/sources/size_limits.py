"""Limits on the unpacked size of archives, workbooks and Parquet files."""

from s3_jax.errors import UserError

MIN_UNPACKED_LIMIT = 2**30
MAX_COMPRESSION_RATIO = 100
MEMORY_FRACTION = 0.25


def validate_unpacked_size(file: str, unpacked_size: int, packed_size: int) -> None:
    limit = max(MIN_UNPACKED_LIMIT, MAX_COMPRESSION_RATIO * packed_size)
    if unpacked_size > limit:
        raise UserError(
            f"{file} unpacks to more than {limit:,} bytes. The limit is {MAX_COMPRESSION_RATIO} "
            f"times its size, or {MIN_UNPACKED_LIMIT:,} bytes if that is more."
        )


class MemoryBudget:
    """Counts the bytes of encoded files that one data set keeps in memory."""

    def __init__(self) -> None:
        import psutil  # only data sets in container files need it

        self._limit = int(MEMORY_FRACTION * psutil.virtual_memory().total)
        self._byte_count = 0

    def reserve(self, file: str, byte_count: int) -> None:
        self._byte_count += byte_count
        if self._byte_count > self._limit:
            raise UserError(
                f"{file} is read into memory, where the data would take more than "
                f"{self._limit:,} bytes, {MEMORY_FRACTION:.0%} of this machine's. Extract the "
                "images to a directory, and pass that."
            )
