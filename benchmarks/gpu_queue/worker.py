"""The process of one job: it prepares, reports that it is ready, and measures on request.

The request is the first line of standard input, and the deadline is the second. An exception ends
the process with its traceback.
"""

import json
import pkgutil
import sys
import time
from pathlib import Path

from benchmarks.entry_point import run_main, use_command_line_settings
from benchmarks.gpu_queue.job import Settings
from s3_jax.storage.files import replace_file

READY_FILE = "ready"
RESULT_FILE = "result.json"


@use_command_line_settings()
def main(_: list[str]) -> None:
    request = json.loads(sys.stdin.readline())
    start = time.perf_counter()
    settings = Settings(**request["settings"])
    measure = pkgutil.resolve_name(request["function"])(settings, **request["arguments"])
    preparation_seconds = round(time.perf_counter() - start, 1)
    Path(settings.directory, READY_FILE).touch()
    if deadline := sys.stdin.readline():  # empty if the scheduler has exited
        result = {"preparation_seconds": preparation_seconds, **measure(float(deadline))}
        replace_file(Path(settings.directory, RESULT_FILE), json.dumps(result).encode())


if __name__ == "__main__":
    run_main(main, sys.argv[1:])
