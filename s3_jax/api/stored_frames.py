"""The copy of a DataFrame in a workdir, from which the run resumes, evaluates and corrects."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from s3_jax.data.sources.frames import encode_frame
from s3_jax.storage.files import convert_write_errors, replace_file
from s3_jax.storage.workdir import Workdir


@contextmanager
def store_frame(data: Any, workdir: Workdir) -> Iterator[Path]:
    """Yield the copy's path. If the run fails before config.json names it, nothing is left."""
    content = encode_frame(data)
    # The name depends on the content, so other data cannot replace that of an existing run.
    path = workdir.path / f"data-{hashlib.sha256(content).hexdigest()[:12]}.parquet"
    created = [parent for parent in path.parents if not parent.exists()]
    with convert_write_errors(path):
        workdir.path.mkdir(parents=True, exist_ok=True)
        is_new = not path.exists()
        if is_new:
            replace_file(path, content)
    del content
    try:
        yield path
    except BaseException:
        with suppress(OSError):
            if is_new and not (workdir.config.exists() and path.name in workdir.config.read_text()):
                path.unlink()
                for directory in created:
                    directory.rmdir()
        raise
