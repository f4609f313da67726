"""The values of the auto fields for a run from scratch within `tflop`."""

from typing import Any

LONG_RUN_TFLOP = 200  # from here up, a run on CIFAR needs strong views not to memorize
_CUTOUT_TFLOP = 1000
_MAX_TFLOP = 2000  # far beyond this the teacher memorizes too
_WIDTH_AT_100_TFLOP = 24
_WIDTH_EXPONENT = 0.28
_WIDTH_MULTIPLE = 8  # for an accelerator's matrix units


def choose_encoder(tflop: float, has_many_small_images: bool) -> str | None:
    """None if the run keeps the paper's network, views and selection."""
    if has_many_small_images and tflop < _MAX_TFLOP:
        return "residual_convnet"
    return "quick_convnet" if tflop < LONG_RUN_TFLOP else None


def choose_width(tflop: float) -> int:
    """Of `residual_convnet`."""
    width = _WIDTH_AT_100_TFLOP * (tflop / 100) ** _WIDTH_EXPONENT
    return max(round(width / _WIDTH_MULTIPLE), 1) * _WIDTH_MULTIPLE


def choose_max_batch_size(tflop: float) -> int:
    return 512 if tflop >= LONG_RUN_TFLOP else 256


def choose_regularization(tflop: float) -> dict[str, Any]:
    """The longer the run, the stronger its views."""
    return {
        "label_smoothing": 0.1,
        "mixup.alpha": 0.0,
        "augment.reflect": True,
        "augment.jitter": 0.15,
        "augment.training": "strong" if tflop >= LONG_RUN_TFLOP else "weak",
        "augment.cutout": 0.375 if tflop >= _CUTOUT_TFLOP else 0.0,
    }


def choose_muon_rate(encoder_name: str, step_count: int) -> float:
    """As in a random walk, the kernels then move as far in a long run as in a short one."""
    base_rate = 0.072 if encoder_name == "residual_convnet" else 0.045
    return float(f"{base_rate * min((3500 / step_count) ** 0.5, 1):.2g}")


def choose_ramp_epochs(selector_name: str, epoch_count: int) -> int | None:
    """None for a selector other than the two that compute a posterior."""
    ramps = {"posterior": epoch_count // 2, "teacher": 3 * epoch_count // 7}
    return min(ramps[selector_name], 8) if selector_name in ramps else None
