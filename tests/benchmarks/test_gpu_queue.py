import json
import pkgutil
import time
from contextlib import nullcontext
from inspect import signature

import psutil
import pytest
from jax.profiler import ProfileData

from benchmarks import gpu, gpu_tables
from benchmarks.gpu_queue import training_jobs
from benchmarks.gpu_queue.catalogue import list_jobs
from benchmarks.gpu_queue.job import Job, Settings
from benchmarks.gpu_queue.results import read_latest_records
from benchmarks.gpu_queue.scheduler import run_queue
from benchmarks.kernel_profile import summarize_profile
from s3_jax import UserError
from tests.support.samples import MINIMAL_STEP, create_tiny_config


def create_job(name, function="success", arguments=None, **options):
    return Job(name, f"tests.support.queue_jobs:prepare_{function}", arguments or {}, **options)


@pytest.fixture
def run_jobs(tmp_path):
    def run(*jobs, seconds=120, rehearsal=False, failed=None):
        with pytest.raises(UserError, match=f"Failed: {failed}\\.") if failed else nullcontext():
            run_queue(jobs, Settings(str(tmp_path), None, rehearsal), seconds, worker_count=2)
        return list(map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines()))

    return run


def test_only_failed_jobs_run_again(run_jobs, monkeypatch):
    monkeypatch.setenv("QUEUE_TEST_FLAGS", "--inherited")
    last = create_job("last", environment={"QUEUE_TEST_FLAGS": "--added"})
    records = run_jobs(create_job("a", "exception"), create_job("b", "crash"), last, failed="a, b")
    assert [(record["job"], record["status"]) for record in records] == [
        ("a", "failed"),
        ("b", "failed"),
        ("last", "complete"),
    ]
    assert records[0]["error"][-1] == "RuntimeError: cannot compile"
    assert records[2]["result"]["flags"] == "--inherited --added"

    all_records = run_jobs(create_job("a"), last)
    assert all_records[:3] == records
    assert [(record["job"], record["status"]) for record in all_records[3:]] == [("a", "complete")]


def test_partial_job_ends_the_queue_and_resumes_in_its_directory(run_jobs):
    jobs = create_job("long", arguments={"complete": False}), create_job("next")
    assert [record["status"] for record in run_jobs(*jobs)] == ["partial"]
    assert [(record["job"], record["result"]["call_count"]) for record in run_jobs(*jobs)] == [
        ("long", 1),
        ("long", 2),
        ("next", 1),
    ]


def test_hung_job_times_out_and_the_next_job_runs(run_jobs):
    hung, other = run_jobs(
        create_job("hung", "hang", timeout_seconds=0.5), create_job("other"), failed="hung"
    )
    assert (hung["error"], other["status"]) == (["timeout after 0.5 s"], "complete")


def test_deadline_kills_the_workers_and_records_nothing(run_jobs):
    before = set(psutil.Process().children())
    assert run_jobs(create_job("a", "hang"), create_job("b", "hang"), seconds=1) == []
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize("exclusive", [True, False])
def test_next_job_prepares_early_and_is_suspended_during_an_exclusive_job(run_jobs, exclusive):
    observer = create_job("first", "observer", {"other_job": "second"}, exclusive=exclusive)
    first, second = run_jobs(observer, create_job("second", "observed"))
    assert (first["result"]["suspended"], second["status"]) == (exclusive, "complete")


def test_full_run_in_a_rehearsal_workdir_raises_user_error(run_jobs):
    run_jobs(create_job("a"), rehearsal=True)
    with pytest.raises(UserError, match="would mix a rehearsal with a full run"):
        run_jobs(create_job("a"))


def test_job_directories_without_a_results_file_raise_user_error(run_jobs, tmp_path):
    run_jobs(create_job("a"))
    (tmp_path / "results.jsonl").unlink()
    with pytest.raises(UserError, match="has jobs but no results.jsonl"):
        run_jobs(create_job("a"))


def test_corrupt_results_file_raises_user_error(tmp_path):
    (tmp_path / "results.jsonl").write_text('{"job": "a"}\n\n{"job": "b", "sta')
    with pytest.raises(UserError, match="Line 3 of"):
        read_latest_records(tmp_path / "results.jsonl")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data=."], "needs --minutes"),
        (["--minutes=0"], "must be positive"),
        (["--minutes=1", "--data=absent"], "is not a directory"),
        (["--minutes=1", "--only", "epoch"], "matches none of epoch-s3-jax"),
        (["--minutes=1", "--config.seed=1"], "takes no --config"),
    ],
)
def test_invalid_flags_raise_user_error(arguments, message):
    with pytest.raises(UserError, match=message):
        gpu.main(arguments)


def test_each_job_names_a_function_that_takes_its_arguments():
    jobs = list_jobs()
    assert len({job.name for job in jobs}) == len(jobs)
    for job in jobs:
        signature(pkgutil.resolve_name(job.function)).bind(None, **job.arguments)


def test_training_stops_at_the_deadline_resumes_and_is_tabulated(tmp_path, single_device):
    config, name = create_tiny_config(MINIMAL_STEP), "paper-cifar100-symmetric-50"
    stopped = training_jobs.train_until(config, tmp_path, deadline=time.time())
    resumed = training_jobs.train_until(config, tmp_path, deadline=time.time() + 600)
    assert (stopped["complete"], stopped["last_epoch"]["epoch"]) == (False, 1)
    assert (resumed["complete"], resumed["resumed_after_epoch"]) == (True, 1)

    def format_record(status, result):
        record = {"status": status, "result": result, "rehearsal": False}
        return gpu_tables.format_tables({name: record, "float16": {"rehearsal": False}})

    assert f"| {name} | 1, unfinished |" in format_record("partial", stopped)
    tables = format_record("complete", resumed)
    assert f"| {name} | 3 | {resumed['last_epoch']['test_accuracy']:.2%} | 77.2% |" in tables
    assert "float16 (failed)" in tables.partition("Not measured:")[2]


def test_overlapping_kernels_count_once_towards_the_busy_time():
    def format_line(name, *events):
        fields = "metadata_id: {} offset_ps: {}000000000 duration_ps: {}000000000"
        event_text = "".join(f"events {{ {fields.format(*event)} }}" for event in events)
        return f'lines {{ name: "{name}" {event_text} }}'

    metadata = "".join(
        f'event_metadata {{ key: {index} value {{ id: {index} name: "{name}" }} }}'
        for index, name in enumerate(["add_fusion_1", "add_fusion_2", "conv_64"], 1)
    )
    lines = [
        format_line("Stream #1", (1, 1, 2), (2, 7, 1)),  # milliseconds 1 to 3, and 7 to 8
        format_line("Stream #2", (3, 2, 4)),  # 2 to 6
        format_line("XLA Ops", (3, 1, 20)),
    ]
    text = f'planes {{ name: "/device:GPU:0" {"".join(lines)} {metadata} }}'
    summary = summarize_profile(ProfileData.from_text_proto(text), 2, call_seconds=0.004)
    assert summary == {
        "launch_count": 1.5,
        "busy_milliseconds": 3,
        "idle_fraction": 0.25,
        "kernels": [
            {"name": "conv_64", "launch_count": 0.5, "milliseconds": 2},
            {"name": "add_fusion", "launch_count": 1, "milliseconds": 1.5},
        ],
    }
