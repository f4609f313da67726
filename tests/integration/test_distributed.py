"""Two processes on loopback, with two devices each, against one process with four."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial

import jax
import numpy as np
import pytest

from benchmarks.kills import read_run_outputs
from s3_jax.cli import main
from s3_jax.runtime.distributed import initialize_distributed
from tests.support.paths import ROOT
from tests.support.samples import TINY_FLAGS

# The reduction order differs across processes, and a high learning rate would amplify that.
FLAGS = [
    *TINY_FLAGS,
    "--config.optimizer.learning_rate=0.003",
    "--config.epochs=10",
    "--config.data.placement=stream",
    "--config.consistency.weight=0",
]
MAIN = ROOT / "main.py"

# For 2 seconds after process 0 creates a file that it had not found, process 1 does not find it.
STALE_LOOKUPS = """
import os, pathlib, sys, time
from s3_jax.cli import main

def exists(path, exists=os.path.exists):
    found = exists(path)
    if not found:
        missing.add(str(path))
    return found and (str(path) not in missing or time.time() - os.path.getmtime(path) > 2)

missing = set()
if "--process=1" in sys.argv:
    os.path.exists = exists
    pathlib.Path.exists = lambda path: exists(path)
sys.exit(main())
"""

COUNT_CACHE_REQUESTS = """
import os, sys
process = next(flag for flag in sys.argv if flag.startswith("--process="))
del os.environ["JAX_COMPILATION_CACHE_DIR"]
os.environ["XDG_CACHE_HOME"] += process * {separate_homes}
import jax
from s3_jax.api import training
from s3_jax.cli import main
from s3_jax.errors import UserError

def compile_and_stop(*_):
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    jax.jit(lambda x: x * 3)(1.0)
    count = events.count("/jax/compilation_cache/compile_requests_use_cache")
    raise UserError(f"requests={{count}}")

events = []
training.log_configuration = compile_and_stop
sys.exit(main())
"""


@contextmanager
def start_process_pair(workdir, second_process_flags=(), program=(MAIN,)):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, *program, *FLAGS]
    command += [f"--workdir={workdir}", f"--coordinator=127.0.0.1:{port}", "--processes=2"]
    options = {"env": os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, "text": True}
    with ExitStack() as stack:
        processes = []
        for process_flags in (["--process=0"], ["--process=1", *second_process_flags]):
            process = subprocess.Popen(
                [*command, *process_flags], stderr=subprocess.PIPE, **options
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def wait_for_exit(processes):
    messages = [process.communicate(timeout=200)[1] for process in processes]
    return [process.returncode for process in processes], messages


def wait_for_log_line(process, prefix):
    next(line for line in process.stderr if line.startswith(prefix))


def test_two_processes_with_stale_nfs_lookups_match_one_after_sigkill_and_sigterm(tmp_path):
    workdir = tmp_path / "pair"
    start_pair = partial(start_process_pair, workdir, program=("-c", STALE_LOOKUPS))
    with start_pair() as (first, second):
        wait_for_log_line(first, "epoch 3/")
        second.kill()
        assert wait_for_exit([first, second])[0][0] != 0

    with start_pair() as (first, second):
        wait_for_log_line(first, "epoch")
        second.terminate()
        statuses, messages = wait_for_exit([first, second])
    assert statuses == [-signal.SIGTERM] * 2
    assert "The same command resumes" in messages[0]

    with start_pair() as processes:
        statuses, messages = wait_for_exit(processes)
    assert statuses == [0, 0]
    assert "4 x cpu in 2 processes" in messages[0]
    assert "Resuming" in messages[0]
    assert "epoch" not in messages[1]

    assert main([*FLAGS, f"--workdir={tmp_path / 'one'}"]) == 0
    actual, rows, _ = read_run_outputs(workdir)
    expected, expected_rows, _ = read_run_outputs(tmp_path / "one")
    assert rows == [pytest.approx(row, rel=1e-3) for row in expected_rows]
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-3), actual["model"], expected["model"])


def test_processes_with_different_configs_all_exit_with_an_error(tmp_path):
    with start_process_pair(tmp_path, ["--config.seed=1"]) as processes:
        statuses, messages = wait_for_exit(processes)
    assert statuses == [2, 2]
    assert all("seed is 0 there and 1 here" in message for message in messages)


@pytest.mark.parametrize(("separate_homes", "expected"), [(True, 0), (False, 1)])
def test_compilation_cache_is_used_only_if_shared(separate_homes, expected, tmp_path):
    program = ("-c", COUNT_CACHE_REQUESTS.format(separate_homes=separate_homes))
    with start_process_pair(tmp_path / "run", program=program) as processes:
        _, messages = wait_for_exit(processes)
    assert all(f"requests={expected}" in message for message in messages), messages


@pytest.mark.parametrize(
    ("flags", "initialize_count", "message"),
    [
        (["--config.data.path=x"], 0, "digits reads no"),
        (["--distributed", "--config.data.path=x"], 1, "digits reads no"),
        (["--processes=2"], 0, "Give all of"),
        (["--coordinator=127.0.0.1:1", "--processes=2", "--process=2"], 0, "counts from 0"),
    ],
)
def test_distributed_runtime_is_initialized_only_on_request(
    flags, initialize_count, message, monkeypatch, capsys, tmp_path
):
    calls = []
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda *arguments, **_: calls.append(arguments)
    )
    assert main(["--config=digits", f"--workdir={tmp_path}", *flags]) == 2
    assert message in capsys.readouterr().err
    assert calls == [(None, None, None)] * initialize_count


@pytest.mark.parametrize(
    ("configured", "expected"), [("", "127.0.0.1:1"), ("127.0.0.2:1", "127.0.0.2:1")]
)
def test_bind_address_defaults_to_the_coordinator(configured, expected, monkeypatch):
    options = {}
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", configured)
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda *_, **keywords: options.update(keywords)
    )
    initialize_distributed("127.0.0.1:1", 2, 0)
    assert options["coordinator_bind_address"] == expected
