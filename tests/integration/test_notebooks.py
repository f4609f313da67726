"""The notebooks, run in a kernel with their form fields filled in."""

import ast
import csv
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import nbformat
import pytest
from nbclient import NotebookClient

import s3_jax
from s3_jax.data.sources.table import list_table
from tests.support.paths import ROOT
from tests.support.samples import write_images

NOTEBOOK_NAMES = ("train", "audit", "restore")
SMALL_OVERRIDES = {
    "epochs": 3,
    "batch_size": 32,
    "data.limit": 200,
    "model.width": 4,
    "select.k": 5,
    "augment.policy": "none",
}


def read_notebook(name, **fields):
    notebook = nbformat.read(ROOT / "colab" / f"{name}.ipynb", as_version=4)
    for field, value in fields.items():
        form = re.compile(rf"^{field} = .*(?=  # @param)", re.MULTILINE)
        (cell,) = [cell for cell in notebook.cells if form.search(cell.source)]
        cell.source = form.sub(lambda _, line=f"{field} = {value!r}": line, cell.source)
    return notebook


def run_notebooks(directory, *notebooks):
    """Returns each notebook's outputs. They share one kernel, whose variables are reset."""
    reset_cell = nbformat.v4.new_code_cell("%reset -f")
    cells = [cell for notebook in notebooks for cell in (*notebook.cells, reset_cell)]
    for index, cell in enumerate(cells):
        cell.id = str(index)
    joined = nbformat.NotebookNode(notebooks[0], cells=cells)
    NotebookClient(joined, timeout=300, resources={"metadata": {"path": directory}}).execute()
    return [
        [output for cell in notebook.cells for output in cell.get("outputs", [])]
        for notebook in notebooks
    ]


def get_printed_text(outputs):
    return "".join(output.get("text", "") for output in outputs)


def get_display_data(outputs, mime_type):
    return [output.data[mime_type] for output in outputs if mime_type in output.get("data", {})]


@pytest.fixture
def kernel_environment(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")


@pytest.mark.parametrize("name", NOTEBOOK_NAMES)
def test_notebook_has_no_outputs_and_uses_only_the_public_api(name):
    notebook = read_notebook(name)
    nbformat.validate(notebook)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(not cell.outputs and cell.execution_count is None for cell in code)
    assert notebook.cells[0].source == read_notebook("train").cells[0].source
    assert notebook.cells[-1].source == read_notebook("audit").cells[-1].source
    text = "\n".join(cell.source for cell in code)
    assert set(re.findall(r"s3_jax\.(\w+)", text)) <= set(s3_jax.__all__)
    attributes = [node.attr for node in ast.walk(ast.parse(text)) if type(node) is ast.Attribute]
    assert not [name for name in attributes if re.match("_[a-z]", name)]


@pytest.fixture
def run_install_cell(monkeypatch):
    """Runs it with pip and nvidia-smi mocked, and returns the arguments of each pip command."""

    def run(source="git+file:///s", packages=(), gpus=None, upgraded=None):
        commands, versions = [], {}
        get_real_version = importlib.metadata.version

        def run_command(command, **_):
            if command[0] == "nvidia-smi":
                assert "--query-gpu=compute_cap,driver_version" in command
                return SimpleNamespace(stdout=gpus)
            assert command[:4] == [sys.executable, "-m", "pip", "-q"]
            commands.append(" ".join(command[4:]))
            versions[upgraded] = "999"
            return SimpleNamespace(returncode=0)

        distributions = [SimpleNamespace(name=name) for name in packages]
        with monkeypatch.context() as patch:
            patch.delenv("TPU_ACCELERATOR_TYPE", raising=False)
            patch.delitem(sys.modules, "jax")  # a new runtime has not imported it
            patch.setattr(importlib.metadata, "distributions", lambda: distributions)
            patch.setattr(
                importlib.metadata, "version", lambda n: versions.get(n) or get_real_version(n)
            )
            patch.setattr(shutil, "which", lambda _: gpus is not None)
            patch.setattr(subprocess, "run", run_command)
            exec(read_notebook("train", SOURCE=source).cells[0].source, {})
        return commands

    return run


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("ssh://localhost/s", "git+ssh://localhost/s"),
        (str(ROOT), ROOT.as_uri()),
        ("git+file:///s@main", "git+file:///s@main"),
        ("http://localhost/s.whl", "http://localhost/s.whl"),
    ],
)
def test_source_becomes_a_direct_reference(run_install_cell, source, expected):
    assert run_install_cell(source) == [f"install s3-jax @ {expected}"]


@pytest.mark.parametrize(
    ("gpus", "extra"),
    [
        ("7.0, 580.82.07\n", "[cuda12]"),  # V100
        ("7.5, 580.82.07\n", "[cuda]"),  # T4
        ("7.5, 550.54.15\n", "[cuda12]"),
        ("12.0, 590.44.01\n", "[cuda]"),
        ("8.0, 580.82.07\n7.0, 580.82.07\n", "[cuda12]"),
        ("No devices were found\n", ""),
    ],
)
def test_cuda_extra_depends_on_compute_capability_and_driver(run_install_cell, gpus, extra):
    assert run_install_cell(gpus=gpus) == [f"install s3-jax{extra} @ git+file:///s"]


@pytest.mark.parametrize(
    ("capability", "expected"),
    [("7.0", ["uninstall -y jax-cuda13-plugin jax-cuda13-pjrt"]), ("7.5", [])],
)
def test_unsupported_cuda_plugin_is_uninstalled(run_install_cell, capability, expected):
    commands = run_install_cell(packages=["jax_cuda13_plugin"], gpus=f"{capability}, 580.82.07\n")
    assert commands[1:] == expected


@pytest.mark.parametrize(("upgraded", "extras"), [(None, [""]), ("jax", ["", "[tpu]"])])
def test_libtpu_is_replaced_only_together_with_jax(run_install_cell, upgraded, extras):
    commands = run_install_cell(packages=["jax", "libtpu"], upgraded=upgraded)
    assert commands == [f"install s3-jax{extra} @ git+file:///s" for extra in extras]


def test_upgrading_an_imported_library_requests_a_restart(run_install_cell):
    with pytest.raises(SystemExit, match="numpy was upgraded. Restart"):
        run_install_cell(upgraded="numpy")


def test_training_resumes_after_a_disconnect_and_is_restored(tmp_path, kernel_environment):
    def read_training_notebook():
        return read_notebook("train", CONFIG="digits", FIELDS=SMALL_OVERRIDES)

    interrupted = read_training_notebook()
    (cell,) = [cell for cell in interrupted.cells if "on_epoch=draw" in cell.source]
    cell.source = cell.source.replace("on_epoch=draw", "on_epoch=lambda row: 1 / 0")
    cell.metadata.tags = ["raises-exception"]
    del interrupted.cells[interrupted.cells.index(cell) + 1 :]
    _, trained, restored = run_notebooks(
        tmp_path, interrupted, read_training_notebook(), read_notebook("restore")
    )

    assert "Resuming at epoch 2" in get_printed_text(trained)
    assert (
        len(get_display_data(trained, "image/png"))
        == len(get_display_data(restored, "image/png"))
        == 3
    )
    (workdir,) = [path.parent for path in tmp_path.glob("runs/*/export")]
    rows = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in rows] == [1, 2, 3]
    accuracy = f"{rows[-1]['test_accuracy']:.1%} of"
    assert f"S3: {accuracy}" in get_printed_text(trained)
    assert f"{accuracy} 40 pictures" in get_printed_text(restored)


def test_audit_displays_its_report_and_writes_a_table(tmp_path, kernel_environment):
    fields = {"EXAMPLE": "digits", "EXAMPLE_SIZE": 200, "ENCODER": "resnet18", "SIZE": 32}
    (outputs,) = run_notebooks(tmp_path, read_notebook("audit", **fields))

    (frame,) = get_display_data(outputs, "text/html")
    assert "Save table" in frame
    with (tmp_path / "runs/audit-digits-200/all-accepted.csv").open() as file:
        rows = list(csv.DictReader(file))
    directory = tmp_path / "examples/digits-200"
    assert sorted(directory / row["path"] for row in rows) == sorted(directory.glob("*/*.png"))
    assert any(row["label"] != row["path"].partition("/")[0] for row in rows)


def mock_colab(notebook, directory, uploaded_name):
    """Replaces google.colab by a mock that prints its calls, and /content by `directory`."""
    for cell in notebook.cells:
        cell.source = cell.source.replace('"/content/', f'"{directory}/')
    setup = f"""
import sys, types
colab = sys.modules["google.colab"] = types.ModuleType("google.colab")
colab.output = None  # JAX imports it
colab.drive = types.SimpleNamespace(
    mount=lambda path: print("<mount>"), flush_and_unmount=lambda: print("<flush>")
)
colab.files = types.SimpleNamespace(
    upload=lambda: {{{uploaded_name!r}: b""}}, download=lambda path: print("<download>")
)
"""
    print_directory = "print(s3_jax.runtime.paths.get_download_directory())"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(setup))
    notebook.cells.append(nbformat.v4.new_code_cell(print_directory))
    return notebook


def test_second_upload_reuses_the_embeddings_on_drive(tmp_path, kernel_environment, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    images = tmp_path / "images"
    write_images(images)
    shutil.make_archive(tmp_path / "pets", "zip", images)
    (images / "ant/000.png").rename(images / "bee/moved.png")
    for file in images.glob("*/*"):
        os.utime(file, (10**9, 10**9))
    shutil.make_archive(tmp_path / "pets (1)", "zip", images)

    fields = {"PICTURES": "upload", "ENCODER": "resnet18", "SIZE": 32}
    names = "pets.zip", "pets (1).zip"
    notebooks = [mock_colab(read_notebook("audit", **fields), tmp_path, name) for name in names]
    first, second = map(get_printed_text, run_notebooks(tmp_path, *notebooks))

    assert "Embedding 60 of 60" in first
    assert "Embedding" not in second
    home = tmp_path / "drive/MyDrive/s3-jax"
    assert [path.name for path in home.iterdir()] == ["audit-pets"]
    # On the user's own machine, the notebook's absolute paths do not exist.
    shutil.rmtree(tmp_path / "uploads")
    table = list_table(shutil.copy(home / "audit-pets/all-accepted.csv", images))
    assert sorted(table.files) == sorted(map(str, images.glob("*/*")))
    assert re.findall(r"<(\w+)>", second) == ["mount", "download", "flush", "mount"]
    assert second.endswith(f"{home / 'downloads'}\n")
