"""Skips the computation of a workdir's results if it would write the files that are there."""

import json
import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from s3_jax.data.sample_table import SampleTable
from s3_jax.runtime.messages import logger
from s3_jax.storage.digests import digest_code, digest_file, digest_values
from s3_jax.storage.files import convert_read_errors
from s3_jax.storage.key_value_store import KeyValueStore
from s3_jax.storage.workdir import Workdir

_NAMESPACE, _KEY = "results", b"manifest"

type _Message = tuple[int, str]  # the level and the text


def write_unless_current(
    write: Callable[..., None], workdir: Workdir, table: SampleTable, *arguments: Any
) -> None:
    """Call `write(workdir, table, *arguments)`, or only repeat the messages of an equal call.

    Calls are equal if their arguments and the code are, and no output has changed since. So all
    that affects the outputs must be an argument, and `table` must have its content hashes.
    """
    store = KeyValueStore(workdir.cache)
    inputs = digest_values(digest_code(), workdir.path, table, table.paths, arguments).hex()
    log_level = logger.getEffectiveLevel()
    if entry := store.get(_NAMESPACE, [_KEY])[0]:
        manifest = json.loads(entry)
        if (
            manifest["inputs"] == inputs
            and manifest["log_level"] <= log_level  # otherwise some messages were not recorded
            and manifest["outputs"] == _digest_outputs(workdir)
        ):
            logger.info("The images, labels and settings are unchanged, and so are the results.")
            for level, text in manifest["messages"]:
                logger.log(level, text)
            return

    with _record_messages() as messages:
        write(workdir, table, *arguments)
    if _are_files_readable(table):
        manifest = {
            "inputs": inputs,
            "outputs": _digest_outputs(workdir),
            "log_level": log_level,
            "messages": messages,
        }
        store.put(_NAMESPACE, [(_KEY, json.dumps(manifest).encode())])


def _digest_outputs(workdir: Workdir) -> str:
    """Of each file that `workdir` names but the cache, and of the report's sidecar files."""
    paths = {path for path in vars(workdir).values() if isinstance(path, Path)}
    paths |= set(workdir.path.glob(f"{workdir.report.stem}.*"))
    with convert_read_errors(workdir.path):
        files = [path for path in sorted(paths - {workdir.cache}) if os.path.isfile(path)]
        return digest_values({path.name: digest_file(path) for path in files}).hex()


def _are_files_readable(table: SampleTable) -> bool:
    """False if a file was removed after it was hashed: the report may show a placeholder for it."""
    return all(
        os.access(file, os.R_OK)
        for file, content_hash in zip(table.files, table.content_hashes, strict=True)
        if content_hash and isinstance(file, str)
    )


@contextmanager
def _record_messages() -> Iterator[list[_Message]]:
    """Those that this thread logs. Another thread may be running another audit."""
    messages: list[_Message] = []
    thread_id = threading.get_ident()

    def record_message(record: logging.LogRecord) -> bool:
        if threading.get_ident() == thread_id:
            messages.append((record.levelno, record.getMessage()))
        return True

    logger.addFilter(record_message)
    try:
        yield messages
    finally:
        logger.removeFilter(record_message)
