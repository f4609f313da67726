"""CPU time and peak memory of reading a table of bare ids whose files are in subdirectories.

python -m benchmarks.path_resolution DIRECTORY --count=1000000
"""

import argparse
import json
import os
import time
from pathlib import Path

from benchmarks.memory import get_peak_host_bytes
from s3_jax.data.sources.table import list_table

_FILES_PER_DIRECTORY = 10_000


def write_dataset(directory: Path, sample_count: int) -> None:
    """The images of a directory are hard links to one empty file, since none is opened."""
    for start in range(0, sample_count, _FILES_PER_DIRECTORY):
        shard = directory / f"part_{start // _FILES_PER_DIRECTORY}"
        shard.mkdir(parents=True)
        first = shard / f"id{start:012x}.jpg"
        first.touch()
        for index in range(start + 1, min(start + _FILES_PER_DIRECTORY, sample_count)):
            os.link(first, f"{shard}/id{index:012x}.jpg")
    with open(directory / "labels.csv", "w") as file:
        file.write("id,label\n")
        file.writelines(f"id{index:012x},class{index % 100}\n" for index in range(sample_count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the data sets are written and kept")
    parser.add_argument("--count", type=int, default=1_000_000)
    flags = parser.parse_args()
    directory = flags.directory / str(flags.count)
    if not directory.exists():
        write_dataset(directory, flags.count)
    start = time.process_time()
    table = list_table(directory / "labels.csv")
    result = {
        "sample_count": len(table),
        "cpu_seconds": round(time.process_time() - start, 1),
        "peak_megabytes": get_peak_host_bytes() // 2**20,
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
