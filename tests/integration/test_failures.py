"""Inputs and events that must end in a result or a UserError, never in a traceback."""

import os
import shutil
import sys

import numpy as np
import pytest

import s3_jax
from s3_jax.cli import main
from s3_jax.inference.embedding import Embedder
from s3_jax.runtime.messages import logger
from tests.support.paths import WORKDIRS
from tests.support.samples import TINY_FLAGS, create_clusters, write_images

STORED_RUN = WORKDIRS / "format1"
ESCAPE_NAME = "\x1b]0;title\x07\x9b2J\r\u202e"
ESCAPED_NAME = r"\x1b]0;title\x07\x9b2J\r\u202e"


@pytest.mark.parametrize("url", ["gs://bucket/run", "s3://bucket/run", "file:///run"])
@pytest.mark.parametrize(
    "arguments",
    [
        [*TINY_FLAGS, "--workdir={}"],
        ["--config=cifar10", "--config.data.path={}"],
        ["reproduce", "table1", "--config=digits", "--workdir={}"],
        ["evaluate", "{}"],
        ["export", str(STORED_RUN), "--out={}"],
    ],
    ids=["workdir", "data", "reproduce", "evaluate", "export"],
)
def test_url_is_rejected_before_any_write(arguments, url, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "s3_jax.api.training.prepare_training",
        lambda *_: pytest.fail("prepare_training was called."),
    )
    (working_directory := tmp_path / "empty").mkdir()
    monkeypatch.chdir(working_directory)
    assert main([argument.format(url) for argument in arguments]) == 2
    assert f"{url} is a URL" in capsys.readouterr().err
    assert list(working_directory.iterdir()) == []


def test_local_workdir_that_orbax_would_rewrite_is_rejected(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        "s3_jax.api.training.prepare_training",
        lambda *_: pytest.fail("prepare_training was called."),
    )
    assert main([*TINY_FLAGS, f"--workdir={tmp_path}/logs:"]) == 2
    assert "contains gs:/" in capsys.readouterr().err


def test_audit_finishes_if_files_change_after_embedding(tmp_path, monkeypatch, single_device):
    root = tmp_path / "images"
    ids, _, _ = write_images(root)
    embed_table = Embedder.embed_table

    def embed_then_change_files(*arguments):
        embedded = embed_table(*arguments)
        shutil.rmtree(root / "ant")
        for file in (root / "bee").iterdir():
            file.write_bytes(b"overwritten")
        return embedded

    monkeypatch.setattr(Embedder, "embed_table", embed_then_change_files)
    run = s3_jax.audit_images(root, tmp_path / "audit", "resnet18", 32)
    assert sorted(row["id"] for row in run.labels) == ids
    assert os.path.getsize(run.report) > 0


@pytest.mark.parametrize(
    ("target", "call"),
    [
        ("audit.audit_labels", lambda: s3_jax.audit(*create_clusters(0, 60, 2)[:2])),
        ("selection.find_neighbours", lambda: s3_jax.select(*create_clusters(0, 60, 2)[:2], k=3)),
        ("audit_images.open_table", lambda: s3_jax.audit_images(STORED_RUN)),
        ("runs.run.get_evaluation_splits", lambda: s3_jax.load(STORED_RUN).evaluate()),
        ("runs.run.decode_all", lambda: s3_jax.load(STORED_RUN).predict(["image.png"])),
    ],
)
def test_failed_allocation_raises_user_error(target, call, monkeypatch):
    monkeypatch.setattr(f"s3_jax.api.{target}", lambda *_, **__: np.empty(2**60, np.uint8))
    with pytest.raises(s3_jax.UserError, match="Memory allocation failed"):
        call()


def test_control_characters_in_messages_and_errors_are_escaped(capsys, tmp_path):
    logger.info(f"naïve\n{ESCAPE_NAME}")
    assert capsys.readouterr().err == f"naïve\n{ESCAPED_NAME}\n"
    assert main(["evaluate", str(tmp_path / ESCAPE_NAME)]) == 2
    assert f"{tmp_path}/{ESCAPED_NAME} is not a workdir" in capsys.readouterr().err


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, ESCAPED_NAME), (False, ESCAPE_NAME)])
def test_predict_escapes_names_only_on_a_terminal(
    is_terminal, expected, tmp_path, monkeypatch, capsysbinary
):
    ids, _, _ = write_images(tmp_path, image_count=2)
    file = (tmp_path / ids[0]).rename(tmp_path / f"{ESCAPE_NAME}.png")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    assert main(["predict", str(STORED_RUN), str(file)]) == 0
    assert os.fsencode(tmp_path / f"{expected}.png") in capsysbinary.readouterr().out
