import json
import subprocess
import sys

import pytest

SELECT_SCRIPT = """
import json, jax, numpy as np, s3_jax
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
mask = s3_jax.select(np.random.default_rng(0).normal(size=(40, 4)), np.arange(40) % 2, k=3)
print(json.dumps([mask.tolist(), events.count("cache_hits"), events.count("cache_misses")]))
"""


def run_select(script=SELECT_SCRIPT):
    """[mask, cache hits, cache misses] from a new process, whose in-memory cache is empty."""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def flip_one_bit(content):
    index = len(content) // 2
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


@pytest.mark.parametrize("corrupt", [flip_one_bit, lambda content: content[:100]])
def test_corrupt_entries_are_recompiled_and_replaced(corrupt, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    mask, _, program_count = run_select()
    entries = list(tmp_path.glob("*-cache"))
    assert len(entries) == program_count > 0
    for entry in entries:
        entry.write_bytes(corrupt(entry.read_bytes()))
    assert run_select() == [mask, 0, program_count]
    assert run_select() == [mask, program_count, 0]


def test_default_directory_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    setup = "from s3_jax.storage import compilation_cache as cache; cache._MIN_COMPILE_SECONDS = 0"
    run_select(setup + SELECT_SCRIPT)
    directory = tmp_path / "cache/s3-jax/compiled"
    assert list(directory.glob("*-cache"))
    assert directory.stat().st_mode & 0o077 == 0


def test_disabled_cache_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("JAX_ENABLE_COMPILATION_CACHE", "false")
    assert run_select()[1:] == [0, 0]
    assert not (tmp_path / "cache").exists()
