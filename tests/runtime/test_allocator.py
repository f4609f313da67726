import json
import os
import platform
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is configured"
)

SCRATCH_BYTES = 2**27

# It runs in a subprocess, because JAX's backends must not be initialized yet.
MEASUREMENT_SCRIPT = f"""
import json, resource, statistics, jax, jax.numpy as jnp, numpy as np, psutil
from s3_jax.runtime.allocator import retain_freed_memory
from s3_jax.runtime.devices import create_global_mesh, replicate_tree

# The product is too costly for XLA to run inline on a device with asynchronous dispatch.
matrix = replicate_tree(np.eye(256, dtype="f4"), create_global_mesh())

@jax.jit
def run_step(x):
    return jax.lax.optimization_barrier(jnp.full({SCRATCH_BYTES // 4}, (x @ x)[0, 0]))[7]

def count_step_faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    run_step(matrix).block_until_ready()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def measure_median_faults():
    # The median, because the heap may grow a few times before its layout is stable.
    return statistics.median(count_step_faults() for _ in range(21))

# Exiting must restore the settings. No step runs inside, or its allocation would be reused.
with retain_freed_memory(True):
    pass
restored_faults = measure_median_faults()
with retain_freed_memory(True):
    retaining_faults = measure_median_faults()
    resident_bytes = psutil.Process().memory_info().rss
released_bytes = resident_bytes - psutil.Process().memory_info().rss
print(json.dumps([retaining_faults, restored_faults, released_bytes]))
"""


def measure_faults(**variables):
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu", **variables}
    command = [sys.executable, "-c", MEASUREMENT_SCRIPT]
    return json.loads(subprocess.check_output(command, env=environment, cwd=ROOT))


def test_scratch_memory_is_reused_between_steps_and_released_on_exit():
    retaining_faults, restored_faults, released_bytes = measure_faults()
    assert retaining_faults < restored_faults / 10
    assert released_bytes > SCRATCH_BYTES / 2


@pytest.mark.parametrize(
    "variables",
    [
        {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"},
        {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x70000000"},
    ],
)
def test_malloc_settings_from_the_environment_are_restored_on_exit(variables):
    _, host_faults, _ = measure_faults(**variables)
    _, default_faults, _ = measure_faults()
    assert host_faults < default_faults / 10
