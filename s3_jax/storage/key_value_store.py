"""A SQLite key-value store with checksummed values, partitioned by namespace."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path

from s3_jax.errors import UserError
from s3_jax.storage.checksums import append_checksum, strip_checksum

# The column `shelf` holds the namespace. Its name is a part of the workdir format.
_CREATE = "CREATE TABLE IF NOT EXISTS items (shelf, key, value, PRIMARY KEY (shelf, key))"
_SELECT = "SELECT key, value FROM items WHERE shelf = ? AND key IN ({})"
_KEYS_PER_QUERY = 500  # each query locks the file, which takes longer than finding one key


class KeyValueStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def get(self, namespace: str, keys: Iterable[bytes | None]) -> list[bytes | None]:
        """The value of each key, or None if it is missing or corrupt, or if the key is None."""
        if not self._path.exists():
            return [None for _ in keys]
        with self._open_transaction() as database:
            values = []
            for batch in batched(keys, _KEYS_PER_QUERY):
                query = _SELECT.format(",".join("?" * len(batch)))
                entries = dict(database.execute(query, (namespace, *batch)))
                for key in batch:
                    if key and isinstance(entry := entries.get(key), bytes):
                        values.append(strip_checksum(key, entry))
                    else:
                        values.append(None)
            return values

    def put(self, namespace: str, items: Iterable[tuple[bytes, bytes]]) -> None:
        """Insert or replace each (key, value) of `items`, in one transaction."""
        with self._open_transaction() as database:
            rows = ((namespace, key, append_checksum(key, value)) for key, value in items)
            database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)

    def list_keys(self, namespace_prefix: str) -> set[bytes]:
        """The keys of all namespaces that match the SQL LIKE pattern `namespace_prefix`%."""
        if not self._path.exists():
            return set()
        with self._open_transaction() as database:
            query = "SELECT key FROM items WHERE shelf LIKE ?"
            return {key for (key,) in database.execute(query, (f"{namespace_prefix}%",))}

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as database, database:
                database.execute(_CREATE)
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:  # a message can quote corrupt bytes
            raise UserError(
                f"{self._path} cannot be used: {error}. If it is corrupt, delete it: it is only a "
                "cache."
            ) from error
