import json

import pytest

from s3_jax import UserError, get_config
from s3_jax.config.record import Record, claim_workdir, merge_stored_config, read_record
from s3_jax.config.schema import validate_config
from s3_jax.storage.workdir import Workdir


def create_record(overrides=None, digest="a"):
    config = validate_config(get_config("digits", overrides))
    return Record(config, ["cat", "dog"], {"digest": digest})


@pytest.fixture
def workdir(tmp_path):
    with claim_workdir(Workdir(tmp_path), create_record()):
        (tmp_path / "checkpoints" / "1").mkdir(parents=True)
        return Workdir(tmp_path)


@pytest.mark.parametrize(
    ("other_record", "message"),
    [
        (
            create_record({"noise.rate": 0.8}),
            "another config: noise.rate is 0.5 there and 0.8 here",
        ),
        (create_record(digest="b"), "other data: digest is 'a' there and 'b' here"),
    ],
)
def test_mismatched_record_raises_with_the_differing_field(workdir, other_record, message):
    with pytest.raises(UserError, match=message), claim_workdir(workdir, other_record):
        pass
    assert read_record(workdir) == create_record()


def test_workdir_without_results_accepts_another_config(tmp_path):
    for seed in (1, 2):
        with claim_workdir(Workdir(tmp_path), create_record({"seed": seed})):
            assert read_record(Workdir(tmp_path)).config.seed == seed


def test_auto_fields_resolve_to_their_stored_values(workdir):
    assert (
        merge_stored_config(workdir, create_record({"select.k": "auto"}).config)
        == create_record().config
    )


def test_finished_run_without_checkpoints_raises_user_error(workdir):
    workdir.labels.touch()
    (workdir.checkpoints / "1").rmdir()
    with pytest.raises(UserError, match="checkpoints are gone"):
        merge_stored_config(workdir, create_record().config)


def test_data_path_may_change(workdir):
    with claim_workdir(workdir, create_record({"data.path": "elsewhere"})):
        assert read_record(workdir).config.data.path == "elsewhere"


def test_lock_rejects_a_second_writer(workdir):
    second_claim = claim_workdir(Workdir(workdir.path), create_record())
    with (
        claim_workdir(workdir, create_record()),
        pytest.raises(UserError, match="Another process"),
        second_claim,
    ):
        pass


@pytest.mark.parametrize("name", ["labels.csv", "config.json"])
def test_unrelated_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UserError, match=name), claim_workdir(Workdir(tmp_path), create_record()):
        pass
    assert (tmp_path / name).read_text() == "{}"


def test_newer_format_version_raises_upgrade_error(workdir):
    workdir.config.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="format version 99. Upgrade"):
        read_record(workdir)
