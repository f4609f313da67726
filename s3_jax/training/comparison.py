"""The frozen model against the fine-tuned one: which of the two a run delivers."""

import json
from typing import NamedTuple

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from scipy.special import bdtr

from s3_jax.errors import UserError
from s3_jax.models.initialization import Variables
from s3_jax.storage.array_files import read_arrays, write_arrays
from s3_jax.storage.files import replace_file
from s3_jax.storage.workdir import Workdir

FROZEN, FINE_TUNED = "frozen", "fine_tuned"


class FrozenModel(NamedTuple):
    """Where fine-tuning starts."""

    variables: Variables
    posterior: np.ndarray  # [N, K] of the training samples, then of the unlabelled ones
    rate_factor: float  # by which `optimizer.learning_rate` is multiplied


class Comparison(NamedTuple):
    """The content of comparison.json."""

    delivered: str  # FROZEN or FINE_TUNED
    deciding_split: str
    p_value: float  # of so large a loss on that split, if both models were equally accurate
    accuracies: dict[str, dict[str, float]]  # by split, then by model


def compute_loss_p_value(is_frozen_correct: np.ndarray, is_tuned_correct: np.ndarray) -> float:
    """The one-sided exact McNemar test that the fine-tuned model is the less accurate."""
    win_count = np.count_nonzero(is_tuned_correct & ~is_frozen_correct)
    return float(bdtr(win_count, np.count_nonzero(is_tuned_correct != is_frozen_correct), 0.5))


def write_frozen_model(workdir: Workdir, model: FrozenModel) -> None:
    arrays = {"posterior": model.posterior, "rate_factor": np.array([model.rate_factor])}
    write_arrays(workdir.frozen_model, flatten_dict(model.variables, sep="/") | arrays)


def read_frozen_model(workdir: Workdir) -> FrozenModel:
    arrays = read_arrays(workdir.frozen_model)
    posterior, rate_factor = arrays.pop("posterior"), arrays.pop("rate_factor").item()
    return FrozenModel(unflatten_dict(arrays, sep="/"), posterior, rate_factor)


def write_comparison(workdir: Workdir, comparison: Comparison) -> None:
    replace_file(workdir.comparison, f"{json.dumps(comparison._asdict(), indent=2)}\n".encode())


def read_comparison(workdir: Workdir) -> Comparison | None:
    """None until fine-tuning has finished, and for any other kind of run."""
    if not workdir.comparison.exists():
        return None
    try:
        return Comparison(**json.loads(workdir.comparison.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"{workdir.comparison} cannot be read. Delete it, and repeat the run's command."
        ) from error
