"""metrics.jsonl and the TensorBoard events."""

import json
import time
from typing import Any

from s3_jax.storage.files import convert_write_errors, replace_file
from s3_jax.storage.workdir import Workdir
from s3_jax.training.scores import Metrics


class MetricsLog:
    """Starts from the rows of the checkpoint, and drops any that a killed run wrote after it."""

    def __init__(self, workdir: Workdir, rows: list[Metrics]) -> None:
        # Slow: it imports PyTorch, if that is installed.
        from tensorboardX.event_file_writer import EventsWriter

        self._workdir, self._lines = workdir, list(map(_encode_row, rows))
        write_metrics(workdir, rows)
        # SummaryWriter's thread would die on a full disk, and leave the run waiting for it.
        with convert_write_errors(workdir.path):
            self._events = EventsWriter(str(workdir.path / "events"))
        self._add_event(step=len(rows) + 1, session_log={"status": "START"})

    def add_row(self, row: Metrics) -> None:
        self._lines.append(_encode_row(row))
        replace_file(self._workdir.metrics, b"".join(self._lines))
        values = [{"tag": name, "simple_value": row[name]} for name in row if name != "epoch"]
        self._add_event(step=row["epoch"], summary={"value": values})

    def close(self) -> None:
        with convert_write_errors(self._workdir.path):
            self._events.close()

    def _add_event(self, **fields: Any) -> None:
        from tensorboardX.proto.event_pb2 import Event

        with convert_write_errors(self._workdir.path):
            self._events.write_event(Event(wall_time=time.time(), **fields))
            self._events.flush()


def write_metrics(workdir: Workdir, rows: list[Metrics]) -> None:
    replace_file(workdir.metrics, b"".join(map(_encode_row, rows)))


def _encode_row(row: Metrics) -> bytes:
    return f"{json.dumps(row)}\n".encode()
