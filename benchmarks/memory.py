"""The peak memory use of this process."""

import resource
import sys


def get_peak_host_bytes() -> int:
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit


def get_peak_memory() -> dict[str, int | None]:
    import jax  # deferred, so that a peer's process does not import it

    device_stats = [device.memory_stats() or {} for device in jax.local_devices()]
    return {
        "peak_device_bytes": max(stats.get("peak_bytes_in_use", 0) for stats in device_stats)
        or None,
        "peak_host_bytes": get_peak_host_bytes(),
    }
