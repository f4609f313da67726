"""The paper's tables and figures: the runs of each, and the published accuracies."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Setting(NamedTuple):
    """A table column: a config name and its synthetic label noise."""

    config: str
    noise_kind: str = "none"
    noise_rate: float = 0.0
    open_ratio: float = 0.0

    @property
    def overrides(self) -> dict[str, Any]:
        if self.noise_kind == "none":
            return {}
        fields = {
            "noise.kind": self.noise_kind,
            "noise.rate": self.noise_rate,
            "noise.open_ratio": self.open_ratio,
        }
        return {name: value for name, value in fields.items() if value}

    def __str__(self) -> str:
        text = self.config
        if self.noise_kind != "none":
            text += f" {self.noise_rate:.0%} {self.noise_kind}"
        if self.open_ratio:
            text += f", {self.open_ratio:.0%} open"
        return text


class Method(NamedTuple):
    """A table row: the config variants and overrides of one method."""

    name: str
    published_accuracies: Sequence[float] = ()  # in percent, for each column
    variants: str = ""
    overrides: dict[str, Any] = {}
    metric: str = "last"  # the "last" or "best" epoch's accuracy, or a dotted key of `evaluate()`


class Panel(NamedTuple):
    """One table, or one subplot of a figure."""

    title: str
    settings: Sequence[Setting]
    methods: Sequence[Method]
    # "sweep" plots accuracy against the swept field. A metric's name plots it against the epoch.
    plot: str = ""


def _create_symmetric_settings(config: str, *noise_rates: float) -> list[Setting]:
    return [Setting(config, "symmetric", noise_rate) for noise_rate in noise_rates]


def _create_parameter_sweep(field: str, *values: float, **fixed_fields: Any) -> list[Method]:
    """One method for each of the `values` of `field`. `fixed_fields` are in the same section."""
    section = field.partition(".")[0]
    fixed = {f"{section}.{name}": value for name, value in fixed_fields.items()}
    return [Method(f"{field}={value:g}", overrides={field: value, **fixed}) for value in values]


_HIGH_NOISE = _create_symmetric_settings("cifar10", 0.5, 0.9)
_ASYMMETRIC = Setting("cifar10", "asymmetric", 0.4)
_CLOSED_SET = [*_HIGH_NOISE, _ASYMMETRIC]
_CLOSED_AND_OPEN_SET = [*_CLOSED_SET, Setting("cifar10", "symmetric", 0.6, 0.5)]
_S3_REFERENCE = Method("S3", (96.30, 95.20, 96.0, 94.81))
_NOISE_RATES = (0.2, 0.5, 0.8, 0.9)
_ACCURACIES_BY_VIEWS = {
    ("none", "weak"): (96.18, 93.46),
    ("none", "strong"): (96.45, 95.13),
    ("weak", "weak"): (96.41, 93.70),
    ("weak", "strong"): (96.48, 94.92),
    ("strong", "weak"): (96.14, 90.92),
    ("strong", "strong"): (96.22, 93.85),
}

# fmt: off
EXPERIMENTS: dict[str, list[Panel]] = {
    "table1": [Panel("MixUp and self-consistency", _CLOSED_SET, [
        Method("S3", (96.25, 94.92, 95.97)),
        Method("without MixUp", (94.13, 83.11, 93.99), "no_mixup"),
        Method("without self-consistency", (95.80, 93.31, 95.54), "no_consistency"),
    ])],
    "table2": [Panel("Balancing", [Setting("clothing1m"), _ASYMMETRIC], [
        Method("S3", (74.91, 95.97)),
        Method("without balancing", (74.12, 95.39), "no_balancing"),
    ])],
    "table3": [Panel("Other methods' parts", _CLOSED_AND_OPEN_SET, [
        _S3_REFERENCE,
        Method("MOIT's training", (95.27, 69.52, 94.75, 94.33), "moit_training"),
        Method("DivideMix's selection", (95.61, 46.52, 95.04, 94.64), "dividemix_selection"),
        Method("both", (95.75, 10, 91.67, 80.41), "dividemix_selection,moit_training"),
    ])],
    "table4": [Panel(
        "Closed-set noise",
        [
            *_create_symmetric_settings("cifar10", *_NOISE_RATES),
            _ASYMMETRIC,
            *_create_symmetric_settings("cifar100", *_NOISE_RATES),
        ],
        [
            Method("cross-entropy", (86.8, 79.4, 62.9, 42.7, 85.0, 62.0, 46.7, 19.9, 10.1),
                   "cross_entropy"),
            Method("S3", (96.6, 96.3, 95.7, 94.9, 96.0, 79.7, 77.2, 70.4, 56.8)),
        ],
    )],
    "table5": [Panel(
        "Open-set noise",
        [
            Setting("cifar10", "symmetric", noise_rate, open_ratio)
            for noise_rate in (0.3, 0.6)
            for open_ratio in (0.5, 1)
        ],
        [
            Method("S3, best epoch", (96.34, 96.05, 94.97, 94.01), metric="best"),
            Method("S3, last epoch", (96.13, 95.95, 94.81, 93.54)),
        ],
    )],
    "table6": [Panel("WebVision", [Setting("webvision")], [
        Method("top-1", (80.12,)),
        Method("top-5", (92.80,), metric="top5_accuracy"),
        Method("ILSVRC12 top-1", (74.84,), metric="ilsvrc12.test_accuracy"),
        Method("ILSVRC12 top-5", (91.26,), metric="ilsvrc12.top5_accuracy"),
    ])],
    "table7": [Panel("Clothing1M", [Setting("clothing1m")], [
        Method("cross-entropy", (69.21,), "cross_entropy"),
        Method("S3", (74.91,)),
    ])],
    "table8": [Panel("ANIMAL-10N", [Setting("animal10n")], [
        Method("cross-entropy", (79.4,), "cross_entropy"),
        Method("S3", (88.5,)),
    ])],
    "table9": [Panel("Augmentation", _HIGH_NOISE, [
        Method(f"selection {selection}, training {training}", published_accuracies,
               overrides={"augment.selection": selection, "augment.training": training})
        for (selection, training), published_accuracies in _ACCURACIES_BY_VIEWS.items()
    ])],
    "table10": [Panel("The consistency loss's distance", _CLOSED_AND_OPEN_SET, [
        _S3_REFERENCE,
        Method("L2", (96.04, 94.7, 96.13, 94.26), "l2_consistency"),
    ])],
    "figure3": [
        *(
            Panel(
                f"Relabelling, L = {history}",
                _CLOSED_SET,
                _create_parameter_sweep("relabel.threshold", 0.7, 0.8, 0.9, 1, history=history),
                "sweep",
            )
            for history in (1, 10)
        ),
        Panel("Neighbours", [_ASYMMETRIC],
              _create_parameter_sweep("select.k", 1, 10, 50, 100, 150, 200, 250, 300), "sweep"),
        Panel("Selection", _CLOSED_SET,
              _create_parameter_sweep("select.threshold", 0, 0.8, 1), "sweep"),
    ],
    "figure4": [
        Panel("F-score of the selection", _CLOSED_AND_OPEN_SET, [Method("S3")], "selection_f1"),
        Panel("Label accuracy after relabelling", _CLOSED_AND_OPEN_SET, [Method("S3")],
              "label_accuracy"),
    ],
}
# fmt: on
