import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from s3_jax.cli import main
from s3_jax.config.loading import run_name
from tests.support.paths import ROOT
from tests.support.samples import MINIMAL_FLAGS, write_cifar

MAIN = [sys.executable, str(ROOT / "main.py")]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "required: --config"),
        ("evalute x", "Did you mean 'evaluate'?"),
        ("--config=digit", "Did you mean 'digits'?"),
        ("--config=configs/none.py", "no config file configs/none.py"),
        ("--config=digits:fastest", "no variant 'fastest'"),
        ("--config=digits --epochs=3", "--config.epochs=3"),
        ("--config=digits --fast", "Unrecognized arguments: --fast"),
        ("--config=custom", "data.path"),
        ("--config=custom pets", "write --config.data.path=pets"),
        ("--config=custom --config.data.path=nowhere", "does not exist"),
        ("--config=digits --config.data.tfds=mnist", "data.tfds is for custom"),
        ("--config=digits --config.model.pretrained=true", "no pretrained weights"),
        ("--config=webvision", "--config.data.path"),
        ("reproduce table11", "no experiment 'table11'"),
        ("reproduce table1 --seeds=a", "--seeds"),
        ("--config=digits --config.noise.rat=1", "Did you mean 'noise.rate'?"),
        ("--config=digits --config.noise.rate=50", "from 0 to 1, not 50"),
        ("--config=digits --config.noise.rate nan", "from 0 to 1, not nan"),
        ("--config=digits --config.epochs=many", "whole number from 1 to 100,000, not 'many'"),
        ("--config=digits --config.augment.flip=2", "true or false"),
        ("--config=digits --config.epochs", "needs a value"),
        ("--config=digits --config.noise.open_ratio=0.5", "needs data.source=cifar10"),
        ("--config=digits --config.noise.file=none.npz", "no noise file"),
        ("--config=cifar10 --config.data.path=nowhere", "nowhere is not a directory"),
        ("--config=cifar10", "Could not download http://127.0.0.1"),
        (f"--config=digits --workdir={os.devnull}", "is a file"),
        ("--config=digits --config.model.encoder=resnet19", "Did you mean 'resnet18'?"),
        ("--config=digits:dividemix_selection --config.select.k=7", "does not use select.k=7"),
        ("predict nowhere a.png --config=none.py", "no config file none.py"),
        ("evaluate nowhere", "not a workdir: it does not exist"),
    ],
)
def test_invalid_command_prints_one_error_and_exits_with_status_2(
    command, cause, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("error: ") == 1
    assert cause in output.err.splitlines()[-1]
    assert not (tmp_path / "runs").exists()


def test_missing_workdir_suggests_one_with_a_longer_name(tmp_path, capsys):
    (tmp_path / "custom-pets").mkdir()
    (tmp_path / "custom-pets/config.json").touch()
    assert main(["evaluate", str(tmp_path / "custom")]) == 2
    assert f"Did you mean {tmp_path / 'custom-pets'}?" in capsys.readouterr().err


def test_configs_are_listed_and_printed_with_their_overrides(capsys):
    assert main(["configs"]) == 0
    assert {"cifar100", "custom", "cross_entropy", "fast"} <= set(capsys.readouterr().out.split())
    assert main(["configs", "cifar100:ssr", "--config.noise.rate=0.2"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["noise"]["rate"], printed["relabel"]["threshold"]) == (0.2, 0.9)


def test_broken_pipe_causes_no_traceback():
    program = (
        "import sys, s3_jax.cli.commands as c; "
        "c._dispatch = lambda *_: print(input()); sys.exit(c.main(['configs']))"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=Path(MAIN[1]).parent, **pipes
    ) as process:
        process.stdout.close()
        process.stdin.write(b"row\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_help_does_not_import_jax():
    result = subprocess.run([MAIN[0], "-X", "importtime", MAIN[1], "--help"], capture_output=True)
    assert b"evaluate" in result.stdout
    assert b"s3_jax.cli.commands" in result.stderr
    assert b"jaxlib" not in result.stderr


def test_different_runs_get_different_default_workdirs():
    assert run_name("configs/cifar100.py", {"data.path": "/d"}) == "cifar100"
    assert run_name("digits:ssr", {"seed": 1}) == "digits-ssr-seed=1"
    assert run_name("custom", {"data.path": "../pets/"}) == "custom-pets"
    files = [{"noise.file": f"{'long' * 80}/{end}/noise.npz"} for end in "ab"]
    first, second = (run_name("digits", overrides) for overrides in files)
    assert first != second
    assert "/" not in first
    assert len(first) <= 100


def test_terminated_run_resumes_on_fewer_devices_and_evaluates(tmp_path):
    write_cifar(tmp_path / "data", "cifar100")
    flags = [*MINIMAL_FLAGS, "--config=cifar100", "--config.model.encoder=small_convnet"]
    command = [*MAIN, *flags, "--config.data.path=data", "--config.epochs=60", "--workdir=run"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as first:
        next(line for line in first.stderr if line.startswith("epoch 2/60"))
        first.terminate()
        assert "The same command resumes" in first.stderr.read()
    assert first.returncode == -signal.SIGTERM

    options = {
        "env": {**os.environ, "JAX_NUM_CPU_DEVICES": "1"},
        "capture_output": True,
        "text": True,
    }
    second = subprocess.run(command, cwd=tmp_path, check=True, **options)
    assert "Resuming" in second.stderr
    assert "epoch 2/60:" not in second.stderr
    assert second.stdout == ""
    rows = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in rows] == list(range(1, 61))

    evaluated = subprocess.run([*MAIN, "evaluate", tmp_path / "run"], check=True, **options)
    assert json.loads(evaluated.stdout)["test_accuracy"] == rows[-1]["test_accuracy"]


def test_quick_start_beats_the_baseline_without_the_file_libraries(tmp_path, optimized_compilation):
    for library in ("pillow_heif", "grain", "requests", "tenacity", "pyarrow", "bs4"):
        (tmp_path / f"{library}.py").write_text("raise ImportError")
    path = f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "1", "PYTHONPATH": path}

    def accuracy(config):
        command = [*MAIN, f"--config={config}", "--config.epochs=25"]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        metrics = tmp_path / "runs" / run_name(config, {"epochs": 25}) / "metrics.jsonl"
        assert metrics.with_name("report.html").exists()
        return json.loads(metrics.read_text().splitlines()[-1])["test_accuracy"]

    assert accuracy("digits") >= max(0.94, accuracy("digits:cross_entropy") + 0.15)
