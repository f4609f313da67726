"""`reproduce`: a table or figure of the paper, over several seeds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from s3_jax.api.runs.loading import load
from s3_jax.api.runs.run import Run
from s3_jax.api.training import run_training
from s3_jax.config.loading import get_config, normalize_config, parse_config_name, run_name
from s3_jax.config.record import merge_stored_config
from s3_jax.config.schema import flatten_config
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.models.checkpoints.pinning import pin_encoder
from s3_jax.reproduction.comparison import Cell, PanelResults, format_markdown, plot_results
from s3_jax.reproduction.experiments import EXPERIMENTS, Method, Panel, Setting
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.workdir import Workdir


def reproduce(
    name: str,
    workdir: str | os.PathLike[str] = "runs",
    seeds: Sequence[int] = (0, 1, 2),
    config: str | None = None,
    rates: Sequence[float] = (),
    overrides: Mapping[str, Any] | None = None,
) -> str:
    """Train an experiment's unfinished runs, and return its tables as Markdown.

    Args:
        name: "table1" to "table10", "figure3" or "figure4". A figure is also saved as a PNG file.
        workdir: the parent of the runs' directories, which experiments share, and of the figure.
        seeds: each table cell has one run per seed.
        config: keep only this config's columns, or run CIFAR-10's columns on it.
        rates: rates of symmetric noise, which replace the paper's columns.
        overrides: config fields for every run.
    """
    if name not in EXPERIMENTS:
        raise create_unknown_name_error("experiment", name, EXPERIMENTS)
    if not seeds or "seed" in (overrides or {}):
        raise UserError(
            "seeds must not be empty, and overrides must not contain seed. Pass the seeds with "
            "--seeds, as in --seeds=0,1,2."
        )
    workdir = parse_user_path(workdir)
    runner = _ExperimentRunner(workdir, list(dict.fromkeys(seeds)), overrides or {})
    results = [
        runner.run_panel(panel, _select_settings(panel, config, rates))
        for panel in EXPERIMENTS[name]
    ]
    if results[0].panel.plot:
        figure_path = plot_results(results, workdir / f"{name}.png")
        logger.info(f"Figure: {figure_path}")
    return "\n\n".join(map(format_markdown, results))


def _select_settings(
    panel: Panel, config: str | None, noise_rates: Sequence[float]
) -> dict[Setting, Setting]:
    """Map each setting to run to the paper's setting that it is compared with."""
    paper_configs = {setting.config for setting in panel.settings}
    default_config = "cifar10" if "cifar10" in paper_configs else panel.settings[0].config
    base_config = Path(parse_config_name(config)[0]).stem if config else default_config
    reference_config = base_config if base_config in paper_configs else default_config
    if noise_rates:
        settings = [Setting(reference_config, "symmetric", rate) for rate in noise_rates]
    elif config:
        settings = [setting for setting in panel.settings if setting.config == reference_config]
        if base_config != reference_config:  # open-set noise is defined only for CIFAR-10
            settings = [setting for setting in settings if not setting.open_ratio]
    else:
        settings = list(panel.settings)
    if not settings:
        raise UserError(f"None of this experiment's columns can be run with config={config}.")
    return {setting._replace(config=config or setting.config): setting for setting in settings}


class _ExperimentRunner:
    def __init__(self, directory: Path, seeds: list[int], overrides: Mapping[str, Any]) -> None:
        self._directory = directory
        self._seeds = seeds
        self._overrides = overrides

    def run_panel(self, panel: Panel, paper_settings: Mapping[Setting, Setting]) -> PanelResults:
        """Run each method of `panel` in each key of `paper_settings`, from `_select_settings`."""
        cells = []
        for method in panel.methods:
            published = dict(zip(panel.settings, method.published_accuracies, strict=False))
            row = [
                self._run_cell(method, setting, published.get(paper_setting))
                for setting, paper_setting in paper_settings.items()
            ]
            cells.append(row)
        return PanelResults(panel, paper_settings, cells)

    def _run_cell(self, method: Method, setting: Setting, published_accuracy: float | None) -> Cell:
        runs = [self._load_or_train_run(method, setting, seed) for seed in self._seeds]
        values = [_compute_accuracy(run, method.metric) for run in runs]
        accuracies = [value for value in values if value is not None]
        return Cell(accuracies, published_accuracy, [run.metrics for run in runs])

    def _load_or_train_run(self, method: Method, setting: Setting, seed: int) -> Run:
        base_config, variants = parse_config_name(setting.config)
        config_name = f"{base_config}:{','.join([*variants, method.variants])}"
        overrides = {**self._overrides, **setting.overrides, **method.overrides, "seed": seed}
        config = get_config(config_name, overrides)
        defaults = flatten_config(get_config(config_name))
        # The run's name omits fields at their default values, so that experiments share runs.
        changed_fields = {
            field: value
            for field, value in flatten_config(config).items()
            if field in overrides and value != defaults[field]
        }
        workdir = Workdir(self._directory / run_name(config_name, changed_fields))
        merge_stored_config(workdir, pin_encoder(normalize_config(config), workdir))
        if workdir.labels.exists():
            logger.info(f"Already finished: {workdir.path}")
            return load(workdir.path)
        logger.info(f"\n{method.name}, {setting}, seed {seed}")
        # A setting that all rows share need not apply to each row's selector and objective.
        shared = flatten_config(get_config(setting.config, self._overrides))
        shared_fields = [name for name in shared if shared[name] == config[name]]
        return run_training(config, workdir, shared_fields=shared_fields)


def _compute_accuracy(run: Run, metric: str) -> float | None:
    """The value of `metric`, as `Method` defines it, or None if `run` has no such test split."""
    if metric in ("last", "best"):
        accuracies = [row["test_accuracy"] for row in run.metrics if "test_accuracy" in row]
        return max(accuracies[-1:] if metric == "last" else accuracies, default=None)
    split, _, key = metric.rpartition(".")
    scores = run.evaluate()
    split_scores = scores.get(split, {}) if split else scores
    return split_scores.get(key)
