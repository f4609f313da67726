"""The end of a run with `model.head=probe`: it delivers the fine-tuned or the frozen model."""

import numpy as np

from s3_jax.data.dataset import Split
from s3_jax.data.loader import Loader
from s3_jax.models.initialization import Variables
from s3_jax.runtime.distributed import is_primary_process, synchronize_errors
from s3_jax.runtime.messages import logger
from s3_jax.storage.workdir import Workdir
from s3_jax.training.comparison import (
    FINE_TUNED,
    FROZEN,
    Comparison,
    compute_loss_p_value,
    read_comparison,
    read_frozen_model,
    write_comparison,
)
from s3_jax.training.scores import Metrics
from s3_jax.training.trainer import Trainer

_SIGNIFICANCE_LEVEL = 0.05
# Both models have fitted the training labels, so those can show only that fine-tuning has failed.
_IN_SAMPLE_SIGNIFICANCE_LEVEL = 0.001
_IN_SAMPLE_COUNT = 200
_TRAINING = "training"


def deliver_model(
    trainer: Trainer, workdir: Workdir, tuned_variables: Variables, last_metrics: Metrics
) -> Variables:
    """The variables that the run predicts with. The two models are compared only once."""
    with synchronize_errors():
        comparison = read_comparison(workdir)
    comparison = comparison or _compare_models(trainer, workdir, tuned_variables, last_metrics)
    _log_comparison(comparison)
    if comparison.delivered == FROZEN:
        return trainer.replicate(read_frozen_model(workdir).variables)
    return tuned_variables


def _compare_models(
    trainer: Trainer, workdir: Workdir, tuned_variables: Variables, last_metrics: Metrics
) -> Comparison:
    """Write comparison.json. The test split is scored, but never decides."""
    assert trainer.frozen_model is not None
    dataset, frozen_variables = trainer.dataset, trainer.replicate(trainer.frozen_model.variables)

    def compute_correct_mask(
        variables: Variables, split: Split, loader: Loader, indices: np.ndarray | None = None
    ) -> np.ndarray:
        outputs = trainer.predictor.predict_split(variables, loader, indices)
        labels = split.labels if indices is None else split.labels[indices]
        return np.asarray(outputs.probabilities).argmax(axis=1) == labels

    name, split, loader, indices = _choose_deciding_samples(trainer)
    is_frozen_correct, is_tuned_correct = (
        compute_correct_mask(variables, split, loader, indices)
        for variables in (frozen_variables, tuned_variables)
    )
    accuracies = {
        name: {FROZEN: float(is_frozen_correct.mean()), FINE_TUNED: float(is_tuned_correct.mean())}
    }
    if dataset.test and trainer.test_loader and dataset.test_name not in accuracies:
        frozen_accuracy = compute_correct_mask(
            frozen_variables, dataset.test, trainer.test_loader
        ).mean()
        accuracies[dataset.test_name] = {
            FROZEN: float(frozen_accuracy),
            FINE_TUNED: last_metrics["test_accuracy"],
        }
    p_value = compute_loss_p_value(is_frozen_correct, is_tuned_correct)
    level = _IN_SAMPLE_SIGNIFICANCE_LEVEL if name == _TRAINING else _SIGNIFICANCE_LEVEL
    comparison = Comparison(FROZEN if p_value < level else FINE_TUNED, name, p_value, accuracies)
    with synchronize_errors():
        if is_primary_process():
            write_comparison(workdir, comparison)
    return comparison


def _choose_deciding_samples(trainer: Trainer) -> tuple[str, Split, Loader, np.ndarray | None]:
    """The name of a split, the split, its loader, and the indices in it, or None for all."""
    dataset = trainer.dataset
    if dataset.validation and trainer.validation_loader:
        return "validation", dataset.validation, trainer.validation_loader, None
    if dataset.test and trainer.test_loader and dataset.test_name != "test":
        return dataset.test_name, dataset.test, trainer.test_loader, None
    indices = np.random.RandomState(0).permutation(len(dataset.train))[:_IN_SAMPLE_COUNT]
    return _TRAINING, dataset.train, trainer.train_loader, indices.astype(np.int32)


def _log_comparison(comparison: Comparison) -> None:
    for name, accuracies in comparison.accuracies.items():
        if name != _TRAINING or comparison.delivered == FROZEN:
            logger.info(
                f"{name.capitalize()} accuracy: {accuracies[FINE_TUNED]:.2%} fine-tuned, "
                f"{accuracies[FROZEN]:.2%} with the frozen encoder"
            )
    if comparison.delivered == FROZEN:
        logger.warning(
            f"Fine-tuning lost on the {comparison.deciding_split} labels by more than chance "
            f"(p = {comparison.p_value:.2g}), so this run delivers the frozen model."
        )
