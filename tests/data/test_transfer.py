import random

import pytest

from s3_jax.data import transfer
from s3_jax.data.transfer import TransferError, fetch_url
from s3_jax.runtime.retries import MAX_ATTEMPTS
from tests.support.file_server import CHUNK_BYTES, Fault

CONTENT = random.Random(0).randbytes(20 * CHUNK_BYTES)


@pytest.fixture
def fetch_with_faults(file_server, tmp_path):
    def fetch(*faults):
        file_server.files["/file"], file_server.faults["/file"] = CONTENT, list(faults)
        fetch_url(f"{file_server.url}/file", tmp_path / "file")
        return (tmp_path / "file").read_bytes()

    return fetch


def test_disconnects_with_progress_are_resumed_without_limit(fetch_with_faults, file_server):
    count = 2 * MAX_ATTEMPTS
    assert fetch_with_faults(*[Fault(disconnect_after=CHUNK_BYTES)] * count) == CONTENT
    assert file_server.get_offsets("/file") == [CHUNK_BYTES * i for i in range(count + 1)]


def test_a_stalled_connection_times_out_and_is_resumed(fetch_with_faults, file_server, monkeypatch):
    monkeypatch.setattr(transfer, "SOCKET_TIMEOUT_SECONDS", 1)
    assert fetch_with_faults(Fault(disconnect_after=CHUNK_BYTES, stall=True)) == CONTENT
    assert file_server.get_offsets("/file")[-1] == CHUNK_BYTES


def test_progress_resets_the_attempt_count(fetch_with_faults):
    errors = [Fault(status=503), Fault(status=429), Fault(disconnect_after=0), Fault(status=408)]
    assert fetch_with_faults(*errors, Fault(disconnect_after=CHUNK_BYTES), *errors) == CONTENT


@pytest.mark.parametrize("size", [1000, len(CONTENT)])
def test_an_existing_prefix_is_not_requested_again(fetch_with_faults, file_server, tmp_path, size):
    (tmp_path / "file").write_bytes(CONTENT[:size])
    assert fetch_with_faults() == CONTENT
    assert file_server.get_offsets("/file") == [size]


def test_a_response_that_ignores_range_replaces_the_prefix(fetch_with_faults):
    faults = Fault(disconnect_after=CHUNK_BYTES), Fault(ignore_range=True)
    assert fetch_with_faults(*faults) == CONTENT


@pytest.mark.parametrize(
    ("fault", "message", "request_count"),
    [
        (Fault(status=404), "HTTP 404", 1),
        (Fault(status=503), "HTTP 503", MAX_ATTEMPTS),
        # Only the first response is progress.
        (Fault(disconnect_after=CHUNK_BYTES, ignore_range=True), "Incomplete", MAX_ATTEMPTS + 1),
    ],
)
def test_persistent_faults_raise(fetch_with_faults, file_server, fault, message, request_count):
    with pytest.raises(TransferError, match=message):
        fetch_with_faults(*[fault] * 50)
    assert len(file_server.requests) == request_count
