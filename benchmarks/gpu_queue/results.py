"""The JSON Lines file of the queue, with one record each time that a job ends."""

import json
from pathlib import Path
from typing import Any

from s3_jax.errors import UserError
from s3_jax.storage.files import convert_read_errors, convert_write_errors

type Record = dict[str, Any]


def read_latest_records(path: Path) -> dict[str, Record]:
    """The last record of each job. Its "status" is "complete", "partial" or "failed"."""
    with convert_read_errors(path):
        lines = path.read_bytes().splitlines()
    records = {}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                record = json.loads(line)
                records[record["job"]] = record
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"Line {number} of {path} is not a record of a job.") from error
    return records


def append_record(path: Path, record: Record) -> None:
    with convert_write_errors(path), path.open("a") as file:
        file.write(f"{json.dumps(record)}\n")
