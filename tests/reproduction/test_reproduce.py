import json
import re

import numpy as np
import pytest
from PIL import Image

import s3_jax
from s3_jax.cli import main
from s3_jax.config.schema import validate_config
from s3_jax.reproduction import runner
from s3_jax.reproduction.experiments import EXPERIMENTS
from tests.support.samples import TINY_FLAGS, TINY_OVERRIDES


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_cell_has_a_valid_config_and_a_published_accuracy(name):
    for panel in EXPERIMENTS[name]:
        for method in panel.methods:
            assert len(method.published_accuracies) == (0 if panel.plot else len(panel.settings))
            for setting in panel.settings:
                overrides = setting.overrides | method.overrides
                config = validate_config(
                    s3_jax.get_config(f"{setting.config}:{method.variants}", overrides)
                )
                assert config.noise.kind == setting.noise_kind


def test_table_reports_mean_and_std_and_figure_reuses_its_runs(
    tmp_path, capsys, monkeypatch, single_device
):
    flags = [*TINY_FLAGS, "--seeds=0,1", "--rates=0.5", f"--workdir={tmp_path}"]
    assert main(["reproduce", "table10", *flags]) == 0
    table = capsys.readouterr().out

    accuracies_by_distance = {"cosine": [], "l2": []}
    for workdir in tmp_path.iterdir():
        config = json.loads((workdir / "config.json").read_text())["config"]
        distance = config["consistency"]["distance"]
        final_metrics = json.loads((workdir / "metrics.jsonl").read_text().splitlines()[-1])
        accuracies_by_distance[distance].append(100 * final_metrics["test_accuracy"])
    for method_name, distance, published in [("S3", "cosine", 96.3), ("L2", "l2", 96.0)]:
        first, second = accuracies_by_distance[distance]
        cell = f"{(first + second) / 2:.1f} ± {abs(first - second) / 2**0.5:.1f} ({published})"
        assert re.search(rf"\| {method_name} +\| {re.escape(cell)}", table)
    assert "digits 50% symmetric" in table
    assert "the published accuracy on cifar10." in table

    monkeypatch.setattr(runner, "run_training", None)
    assert (
        s3_jax.reproduce("table10", tmp_path, [0, 1], "digits", [0.5], TINY_OVERRIDES)
        == table.strip()
    )
    assert main(["reproduce", "figure4", *flags]) == 0
    assert np.ptp(np.asarray(Image.open(tmp_path / "figure4.png").convert("L"))) > 200
