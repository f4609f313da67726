import sqlite3
from contextlib import closing

import pytest

from s3_jax import UserError
from s3_jax.storage.key_value_store import KeyValueStore


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.sqlite"


@pytest.fixture
def store(path):
    return KeyValueStore(path)


def execute_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, parameters).fetchall()


def test_values_persist_and_are_returned_in_key_order(store, path):
    store.put("features", iter([(b"a", b"1"), (b"b", b""), (b"c", b"\0\xff")]))
    keys = iter([b"c", b"missing", b"a", None, b"b", b"a"])
    assert KeyValueStore(path).get("features", keys) == [b"\0\xff", None, b"1", None, b"", b"1"]


def test_reading_a_missing_file_does_not_create_it(store, path):
    assert store.get("features", iter([b"a", None])) == [None, None]
    assert store.list_keys("") == set()
    assert not path.exists()


def test_put_replaces_a_value_only_in_its_namespace(store):
    store.put("first", [(b"key", b"old")])
    store.put("second", [(b"key", b"old")])
    store.put("first", [(b"key", b"new")])
    assert store.get("first", [b"key"]) == [b"new"]
    assert store.get("second", [b"key"]) == [b"old"]
    assert store.get("third", [b"key"]) == [None]


def test_list_keys_filters_by_namespace_prefix(store):
    store.put("features 112", [(b"a", b"1"), (b"b", b"2")])
    store.put("features 224", [(b"b", b"3"), (b"c", b"4")])
    store.put("old features", [(b"d", b"5")])
    assert store.list_keys("features") == {b"a", b"b", b"c"}
    assert store.list_keys("features 2") == {b"b", b"c"}


def test_interrupted_put_is_rolled_back(store):
    def generate_items():
        yield b"a", b"new"
        yield b"b", b"new"
        raise KeyboardInterrupt

    store.put("features", [(b"a", b"old")])
    with pytest.raises(KeyboardInterrupt):
        store.put("features", generate_items())
    assert store.get("features", [b"a", b"b"]) == [b"old", None]


def test_file_format_is_stable(store, path):
    store.put("features", [(b"1234", b"56789")])
    entry = b"56789\xcb\xf4\x39\x26"  # the CRC-32 of b"123456789" is 0xCBF43926
    rows = execute_sql(path, "SELECT shelf, key, value FROM items")
    assert rows == [("features", b"1234", entry)]


@pytest.mark.parametrize("corrupt_entry", [b"56780\xcb\xf4\x39\x26", b"567", b"", "text", 7, None])
def test_corrupt_entry_is_a_cache_miss_until_replaced(store, path, corrupt_entry):
    store.put("features", [(b"1234", b"56789"), (b"other", b"intact")])
    execute_sql(path, "UPDATE items SET value = ? WHERE key = ?", corrupt_entry, b"1234")
    assert store.get("features", [b"1234", b"other"]) == [None, b"intact"]
    store.put("features", [(b"1234", b"56789")])
    assert store.get("features", [b"1234"]) == [b"56789"]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("get", ("features", [b"a"])), ("put", ("features", [(b"a", b"1")])), ("list_keys", ("",))],
)
def test_corrupt_file_raises_user_error(store, path, method, arguments):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match=r"cache\.sqlite cannot be used.*delete it"):
        getattr(store, method)(*arguments)
