"""JAX's persistent compilation cache, with checksummed entries, for the duration of a call."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress

import jax
from jax._src import compilation_cache as jax_cache  # JAX has no public hook for a cache class
from jax._src.lru_cache import LRUCache

from s3_jax.runtime.devices import override_jax_config
from s3_jax.runtime.distributed import is_shared_directory
from s3_jax.runtime.paths import get_cache_directory
from s3_jax.runtime.shared_context import shared_contextmanager
from s3_jax.storage.checksums import append_checksum, strip_checksum

_MAX_BYTES = 2**30
_MIN_COMPILE_SECONDS = 0.2


class _ChecksummedCache(LRUCache):
    """JAX runs the machine code of an entry unverified, and never overwrites an entry.

    The keys have a suffix, so that other JAX programs can use the same directory.
    """

    def get(self, key: str) -> bytes | None:
        entry = super().get(f"{key}-crc32")
        if entry is None:
            return None
        value = strip_checksum(key.encode(), entry)
        if value is None:
            (self.path / f"{key}-crc32-cache").unlink(missing_ok=True)
        return value

    def put(self, key: str, value: bytes) -> None:
        super().put(f"{key}-crc32", append_checksum(key.encode(), value))


@shared_contextmanager
def use_compilation_cache(collective: bool = False) -> Iterator[None]:
    """Cache in the directory that JAX is configured with, or else in the default one.

    Args:
        collective: whether every process of `jax.distributed` makes this call. Only then can they
            verify that they share the directory, without which they use no cache.
    """
    with ExitStack() as stack:
        stack.callback(jax_cache.reset_cache)  # JAX then reopens the host's cache, if there is one
        stack.enter_context(override_jax_config(_get_default_settings()))
        cache = _open_cache()
        if jax.distributed.is_initialized():
            # Only the primary process writes entries. If it alone has a cache hit, the other
            # processes wait for its shard of XLA's autotuning.
            with override_jax_config({"jax_enable_compilation_cache": False}):
                jax_cache.reset_cache()
                if not (collective and is_shared_directory(cache.path if cache else None)):
                    cache = None
        stack.enter_context(override_jax_config({"jax_enable_compilation_cache": bool(cache)}))
        jax_cache.reset_cache()
        jax_cache._cache = cache
        yield


def _get_default_settings() -> dict[str, object]:
    if jax.config.values["jax_compilation_cache_dir"]:
        return {}
    return {
        "jax_compilation_cache_dir": str(get_cache_directory() / "compiled"),
        "jax_compilation_cache_max_size": _MAX_BYTES,
        "jax_persistent_cache_min_compile_time_secs": _MIN_COMPILE_SECONDS,
    }


def _open_cache() -> _ChecksummedCache | None:
    settings = jax.config.values
    if settings["jax_enable_compilation_cache"]:
        directory = settings["jax_compilation_cache_dir"]
        with suppress(OSError):  # with a read-only home directory, compile without a cache
            default_directory = get_cache_directory() / "compiled"
            if directory == str(default_directory):
                # Private, because the entries are executable code.
                default_directory.mkdir(0o700, parents=True, exist_ok=True)
            return _ChecksummedCache(directory, max_size=settings["jax_compilation_cache_max_size"])
    return None
