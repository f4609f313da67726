"""The files of one revision of a checkpoint. Only JSON and safetensors are read."""

import hashlib
import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from s3_jax.errors import UserError
from s3_jax.models.pretrained import HubFileNotFoundError, fetch_hub_file, find_cached_hub_file
from s3_jax.storage.files import convert_read_errors

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
PREPROCESSOR_FILE, PROCESSOR_FILE = "preprocessor_config.json", "processor_config.json"
_INDEX_FILE = "model.safetensors.index.json"
_DIGEST_LENGTH = 16


class CheckpointFiles:
    """A directory, by its absolute path. Its revision is a digest of the files that are read."""

    repair_advice = "Save the checkpoint again."

    def __init__(self, source: str, revision: str | None) -> None:
        self.source, self._requested_revision = source, revision

    def find_file(self, name: str) -> Path | None:
        path = Path(self.source, name)
        with convert_read_errors(path):
            return path if path.is_file() else None

    def get_file(self, name: str) -> Path:
        if (path := self.find_file(name)) is None:
            raise UserError(f"The checkpoint {self.source} does not exist, or has no {name}.")
        return path

    def read_json(self, name: str) -> dict[str, Any]:
        path = self.get_file(name)
        with convert_read_errors(path):
            content = path.read_bytes()
        try:
            values = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is not valid JSON: {error}. {self.repair_advice}") from error
        if not isinstance(values, dict):
            raise UserError(f"{path} must contain a JSON object. {self.repair_advice}")
        return values

    @cached_property
    def weight_files(self) -> list[Path]:
        if not self._is_known_to_be_sharded() and (path := self.find_file(WEIGHTS_FILE)):
            return [path]
        if not self.find_file(_INDEX_FILE):
            raise UserError(
                f"The checkpoint {self.source} has neither {WEIGHTS_FILE} nor {_INDEX_FILE}. "
                "Other formats, such as pytorch_model.bin, can run code and are not read. Load "
                "the model in its own library, and save it as safetensors."
            )
        weight_map = self.read_json(_INDEX_FILE).get("weight_map")
        names = list(weight_map.values()) if isinstance(weight_map, dict) else []
        if not names or not all(map(_is_shard_name, names)):
            raise UserError(
                f"weight_map in {self.get_file(_INDEX_FILE)} must name .safetensors files in "
                "the same directory."
            )
        return [self.get_file(name) for name in sorted(set(names))]

    def resolve_revision(self) -> str:
        """Raises if the files are not those of the requested revision."""
        digest = hashlib.sha256()
        configs = [self.get_file(CONFIG_FILE)]
        configs += filter(None, map(self.find_file, (PREPROCESSOR_FILE, PROCESSOR_FILE)))
        for path in [*configs, *self.weight_files]:
            with convert_read_errors(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        revision = digest.hexdigest()[:_DIGEST_LENGTH]
        if self._requested_revision not in (None, revision):
            raise UserError(
                f"The checkpoint {self.source} has changed: its revision is {revision}, "
                f"not {self._requested_revision}."
            )
        return revision

    def _is_known_to_be_sharded(self) -> bool:
        return False


class _HubFiles(CheckpointFiles):
    """A repository, by its id. Its revision is a commit."""

    repair_advice = "Delete it, and the file that it links to, and it will be downloaded again."

    def find_file(self, name: str) -> Path | None:
        try:
            return Path(fetch_hub_file(self.source, name, self._requested_revision))
        except HubFileNotFoundError:
            return None

    def resolve_revision(self) -> str:
        """All later reads are of that commit. A commit names the cache's snapshot directory."""
        if not _is_commit(self._requested_revision):
            self._requested_revision = self.get_file(CONFIG_FILE).parent.name
        return str(self._requested_revision)

    def _is_known_to_be_sharded(self) -> bool:
        """Asking the hub for the unsharded file would fail offline."""
        return bool(find_cached_hub_file(self.source, _INDEX_FILE, self._requested_revision))


def open_checkpoint(source: str, revision: str | None) -> CheckpointFiles:
    """`source` is a directory's absolute path or a hub id. `revision` None is the current one."""
    return (CheckpointFiles if os.path.isabs(source) else _HubFiles)(source, revision)


def _is_shard_name(name: Any) -> bool:
    return isinstance(name, str) and name.endswith(".safetensors") and Path(name).name == name


def _is_commit(revision: str | None) -> bool:
    return re.fullmatch(r"[0-9a-f]{40}", revision or "") is not None
