"""huggingface_hub's real client against a loopback server."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from s3_jax import UserError
from s3_jax.models.checkpoints.pinning import record_encoder
from s3_jax.models.pretrained import fetch_hub_file
from s3_jax.runtime.retries import MAX_ATTEMPTS
from s3_jax.storage.workdir import Workdir
from tests.support.checkpoints import compute_features, create_images, pin_name
from tests.support.file_server import Fault
from tests.support.oracles import torch_checkpoints

URL_PATH = "/owner/model/resolve/main/model.safetensors"


@pytest.fixture
def hub(file_server, monkeypatch, tmp_path):
    template = file_server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", file_server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    file_server.files[URL_PATH] = b"weights"
    return file_server


def fetch_weights():
    return Path(fetch_hub_file("owner/model", "model.safetensors")).read_bytes()


def test_server_errors_are_retried(hub):
    hub.faults[URL_PATH] = [Fault(status=503), Fault(status=500)]
    assert fetch_weights() == b"weights"
    assert len(hub.get_offsets(URL_PATH)) == 3


@pytest.mark.parametrize(("status", "request_count"), [(503, MAX_ATTEMPTS), (403, 1)])
def test_persistent_errors_raise_user_error(hub, status, request_count):
    hub.faults[URL_PATH] = [Fault(status=status)] * 50
    with pytest.raises(UserError, match=f"(?s)hf download owner/model.*{status}"):
        fetch_weights()
    assert len(hub.get_offsets(URL_PATH)) == request_count


def test_offline_mode_is_not_retried(hub, monkeypatch, capsys):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="could not be downloaded"):
        fetch_weights()
    assert "retrying" not in capsys.readouterr().err


def test_huge_etag_timeout_does_not_overflow_and_is_restored(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    assert fetch_weights() == b"weights"
    assert constants.HF_HUB_ETAG_TIMEOUT == 10**9


def test_hub_id_is_pinned_to_its_commit_and_then_needs_no_hub(hub, tmp_path, monkeypatch):
    commit, workdir = "0" * 40, Workdir(tmp_path)
    model = torch_checkpoints.save_checkpoint("dinov2", tmp_path / "saved", max_shard_size="4KB")
    for file in (tmp_path / "saved").iterdir():
        hub.files[f"/Owner/Model/resolve/{commit}/{file.name}"] = file.read_bytes()
    # The main branch gives only the commit, so no other file can come from a later one.
    config = (tmp_path / "saved/config.json").read_bytes()
    hub.files["/Owner/Model/resolve/main/config.json"] = config
    images = create_images(2, 24, 64)
    expected = torch_checkpoints.compute_features(model, images)
    for is_offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
        name = pin_name("Owner/Model", tmp_path)
        assert name == f"Owner/Model@{commit}"
        np.testing.assert_allclose(compute_features(name, images), expected, 0, 1e-4)

    record_encoder(workdir, name)
    assert json.loads(workdir.encoders.read_text())[name]["revision"] == commit
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    assert pin_name("Owner/Model", tmp_path) == name
    with pytest.raises(UserError, match=f"config.json --revision {'1' * 40}"):
        pin_name(f"Owner/Model@{'1' * 40}", tmp_path)


def test_unknown_hub_id_raises_user_error(hub, tmp_path):
    with pytest.raises(UserError, match="owner/typo does not exist"):
        pin_name("owner/typo", tmp_path)
