"""The logger is configured at import time, so each test runs a script in a new process."""

import subprocess
import sys

import pytest

from tests.support.paths import ROOT
from tests.support.samples import MINIMAL_FLAGS

IMPORT_LOGGER = "from s3_jax.runtime.messages import logger"
LOG_AT_EACH_LEVEL = "logger.debug('debug'); logger.info('info'); logger.warning('warning')"
CONFIGURE_ROOT_LOGGER = "logging.basicConfig(level=logging.DEBUG, format='root: %(message)s')"


def run_script(*lines):
    """The (stdout, stderr) of a Python process that runs `lines`."""
    script = "\n".join(["import logging, sys", *lines])
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT
    )
    assert result.returncode == 0, result.stderr
    return result.stdout, result.stderr


def test_info_and_warnings_go_to_stderr_by_default():
    assert run_script(IMPORT_LOGGER, LOG_AT_EACH_LEVEL) == ("", "info\nwarning\n")


@pytest.mark.parametrize(
    ("level", "expected_stderr"), [("WARNING", "warning\n"), ("DEBUG", "debug\ninfo\nwarning\n")]
)
def test_level_set_before_import_is_kept(level, expected_stderr):
    set_level = f"logging.getLogger('s3_jax').setLevel({level!r})"
    assert run_script(set_level, IMPORT_LOGGER, LOG_AT_EACH_LEVEL) == ("", expected_stderr)


def test_handler_added_before_import_replaces_the_default_handler():
    add_handler = "logging.getLogger('s3_jax').addHandler(logging.StreamHandler(sys.stdout))"
    assert run_script(add_handler, IMPORT_LOGGER, LOG_AT_EACH_LEVEL) == ("info\nwarning\n", "")


@pytest.mark.parametrize(
    "setup",
    [(CONFIGURE_ROOT_LOGGER, IMPORT_LOGGER), (IMPORT_LOGGER, CONFIGURE_ROOT_LOGGER)],
    ids=["before import", "after import"],
)
def test_basic_config_does_not_duplicate_lines(setup):
    output = run_script(*setup, LOG_AT_EACH_LEVEL, "logging.info('host')")
    assert output == ("", "info\nwarning\nroot: host\n")


def test_quiet_flag_keeps_warnings_and_drops_progress(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    # A select.k above the class size, which is about 10, logs a warning.
    overrides = ["--config.select.k=37", "--config.select.ramp_epochs=0", "--config.epochs=1"]
    quiet_arguments = ["train", *MINIMAL_FLAGS, *overrides, f"--workdir={tmp_path}/a", "--quiet"]
    default_arguments = ["train", *MINIMAL_FLAGS, *overrides, f"--workdir={tmp_path}/b"]
    _, stderr = run_script(
        "from s3_jax.cli import main",
        "sys.stderr.isatty = lambda: True",  # progress bars are only drawn on a terminal
        f"assert main({quiet_arguments!r}) == 0",
        "print('SEPARATOR', file=sys.stderr)",
        f"assert main({default_arguments!r}) == 0",
    )
    quiet_stderr, default_stderr = stderr.split("SEPARATOR\n")
    warnings = quiet_stderr.splitlines()  # the audit of so short a run adds a caveat
    assert "37" in warnings[0]
    assert all(warning in default_stderr for warning in warnings)
    assert not any(text in quiet_stderr for text in (f"{tmp_path}/a", "epoch 1/1", "%|"))
    assert f"{tmp_path}/b" in default_stderr  # logged at level INFO
    assert "%|" in default_stderr  # a tqdm bar
