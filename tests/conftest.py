import os

# Before JAX is imported. Four devices make every test a test of the sharded path too.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads spin-wait on the other worker's core
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
# Most tests spend their time compiling. .ci/check-colab runs without these settings.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1"
)

import jax
import numpy as np
import pytest
from hypothesis import settings
from jax.sharding import Mesh

from s3_jax.runtime.devices import override_jax_config
from s3_jax.runtime.garbage_collection import raise_collection_threshold
from tests.support.file_server import FileServer

jax.config.update("jax_cpu_enable_async_dispatch", False)  # as the command line does
raise_collection_threshold()
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Many tests compile the same programs, some of them in other processes."""
    worker_directory = tmp_path_factory.getbasetemp()
    shared_directory = (
        worker_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else worker_directory
    )
    options = {
        "jax_compilation_cache_dir": str(shared_directory / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in options.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(scope="session", autouse=True)
def subprocesses_without_pytorch(tmp_path_factory):
    """As after a base install. tensorboardX would spend seconds importing it."""
    directory = tmp_path_factory.mktemp("absent")
    (directory / "torch.py").write_text("raise ImportError")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def no_external_downloads(monkeypatch, tmp_path):
    """Sets an empty cache directory, and download URLs on a closed loopback port."""
    from s3_jax.data.sources import cifar, cifar_mirror, cifar_n

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("S3_JAX_DOWNLOAD_DIR", raising=False)
    for name, mirror in cifar_mirror.MIRRORS.items():
        monkeypatch.setitem(
            cifar_mirror.MIRRORS, name, mirror._replace(endpoint="http://127.0.0.1:0")
        )
    for name, archive in cifar.ARCHIVES.items():
        monkeypatch.setitem(
            cifar.ARCHIVES, name, archive._replace(url=f"http://127.0.0.1:0/{name}")
        )
    for name, file in cifar_n.LABEL_FILES.items():
        monkeypatch.setitem(
            cifar_n.LABEL_FILES, name, file._replace(directory_url="http://127.0.0.1:0")
        )


@pytest.fixture(autouse=True)
def no_retry_backoff(monkeypatch):
    monkeypatch.setattr("s3_jax.runtime.retries.INITIAL_BACKOFF_SECONDS", 0)


@pytest.fixture
def file_server():
    with FileServer() as server:
        yield server


@pytest.fixture
def optimized_compilation(monkeypatch):
    """For tests that compute for longer than they compile."""
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "0")
    with override_jax_config({"jax_disable_most_optimizations": False}):
        yield


@pytest.fixture
def single_device(monkeypatch):
    """Runs see one device, which is faster for tests that do not cover sharding."""
    devices = jax.devices()[:1]
    for name in ("devices", "local_devices"):
        monkeypatch.setattr(jax, name, lambda *_, **__: devices)


@pytest.fixture(scope="session")
def single_device_mesh():
    return Mesh(np.array(jax.devices()[:1]), ("batch",))


@pytest.fixture(scope="session")
def four_devices():
    assert len(jax.devices()) == 4
    return Mesh(np.array(jax.devices()), ("batch",))
