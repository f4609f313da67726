from functools import partial

import pytest

from s3_jax.training import progress
from s3_jax.training.checkpoints import Position
from s3_jax.training.throughput import ThroughputMeter
from tests.support.samples import create_tiny_config, create_trainer


class FakeDevice:
    """Runs dispatched programs in order, on its own get_time."""

    def __init__(self):
        self.now = self.busy_until = 0.0
        self.wait_count = 0

    def get_time(self):
        return self.now

    def dispatch(self, seconds, host_seconds=0.001):
        self.now += host_seconds
        self.busy_until = max(self.now, self.busy_until) + seconds
        return PendingOutput(self, self.busy_until)


class PendingOutput:
    def __init__(self, device, ready_at):
        self.device, self.ready_at = device, ready_at

    def is_ready(self):
        return self.device.now >= self.ready_at

    def block_until_ready(self):
        self.device.wait_count += 1
        self.device.now = max(self.device.now, self.ready_at)


def test_host_does_not_block_on_a_fast_device_within_an_epoch():
    device = FakeDevice()
    meter = ThroughputMeter(0, device.get_time)
    for epoch in range(3):
        device.wait_count = 0
        for _ in range(390):
            meter.record_dispatch("training", 1280, device.dispatch(0.005))
        assert device.wait_count <= (epoch == 0)
        device.now = device.busy_until
        meter.poll_outputs()
    assert meter.completed_count == 3 * 390 * 1280
    assert meter.rate == pytest.approx(1280 / 0.005, rel=0.01)


def test_queue_is_bounded_and_rate_excludes_compilation():
    device = FakeDevice()
    meter = ThroughputMeter(0, device.get_time)
    for stage, pass_count in [("selecting", 512), ("training", 1280), ("testing", 512)]:
        for index in range(60):
            compile_seconds = 0 if index or stage == "testing" else 300
            meter.record_dispatch(
                stage, pass_count, device.dispatch(pass_count / 100, 0.001 + compile_seconds)
            )
            assert device.busy_until - device.now <= 2 * 12.8 + 0.01
            assert meter.rate is None or meter.rate == pytest.approx(100, rel=0.05)


def test_synchronous_dispatch_gives_the_same_rate():
    device = FakeDevice()
    meter = ThroughputMeter(0, device.get_time)
    for compile_seconds in (300, 0):
        meter.record_dispatch(
            "training", 1000, device.dispatch(0, host_seconds=10 + compile_seconds)
        )
    assert meter.completed_count == 2000
    assert meter.rate == pytest.approx(100)


@pytest.mark.parametrize(("step_seconds", "expected"), [(5, "about 3 days"), (1, None)])
def test_multi_day_estimate_is_logged_once_in_the_first_minute(
    single_device_mesh, monkeypatch, capsys, step_seconds, expected
):
    device = FakeDevice()
    monkeypatch.setattr(
        progress, "ThroughputMeter", partial(ThroughputMeter, clock=device.get_time)
    )
    progress_bar = progress.Progress(
        create_trainer(create_tiny_config({"epochs": 8000}), single_device_mesh), Position()
    )
    while device.now < 60:
        progress_bar.record_dispatch("training", 1, device.dispatch(step_seconds))
    messages = capsys.readouterr().err
    if expected:
        assert messages.count(expected) == 1
        assert "--config=digits:cpu" in messages
        assert "--config=digits:fast" in messages
    else:
        assert messages == ""
