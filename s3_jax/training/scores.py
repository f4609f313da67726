"""The figures of an epoch, for metrics.jsonl, and those of a test split, for `evaluate`."""

from typing import Any, NamedTuple

import jax
import numpy as np
from clu import metrics

from s3_jax.data.dataset import Dataset

type Metrics = dict[str, Any]


class EpochResults(NamedTuple):
    """All that the host fetches from the device in an epoch."""

    losses: metrics.Collection
    labels: jax.Array
    clean: jax.Array
    test_probabilities: jax.Array | None


def score_epoch(results: EpochResults, dataset: Dataset, sample_indices: np.ndarray) -> Metrics:
    """`sample_indices` are the epoch's samples, as indices into `dataset.pool`."""
    losses, labels, clean, test_probabilities = jax.device_get(results)
    is_labelled = sample_indices < len(dataset.train)
    pseudo_labelled_count = int(clean[~is_labelled].sum())
    labels, clean, sample_indices = (each[is_labelled] for each in (labels, clean, sample_indices))
    with np.errstate(invalid="ignore"):  # 0 / 0 if every step overflowed under float16
        scores: Metrics = {name: float(mean) for name, mean in losses.compute().items()}
    scores["selected"] = selected_count = int(clean.sum())
    scores["relabelled"] = int(np.sum(labels != dataset.train.labels[sample_indices]))
    if dataset.unlabelled:
        scores["pseudo_labelled"] = pseudo_labelled_count
    if dataset.test is not None and test_probabilities is not None:
        scores["test_accuracy"] = compute_accuracy(test_probabilities, dataset.test.labels)
    if dataset.true_labels is not None:
        # Selection should keep exactly the samples whose working label is correct.
        is_correct = labels == dataset.true_labels[sample_indices]
        correct_count, true_positive_count = int(is_correct.sum()), int((clean & is_correct).sum())
        scores["selection_precision"] = true_positive_count / max(selected_count, 1)
        scores["selection_recall"] = true_positive_count / max(correct_count, 1)
        scores["selection_f1"] = 2 * true_positive_count / max(selected_count + correct_count, 1)
        scores["label_accuracy"] = correct_count / len(labels)
    return scores


def score_split(probabilities: np.ndarray, labels: np.ndarray, class_names: list[Any]) -> Metrics:
    """The accuracies of `probabilities` [N, K] against `labels` [N]."""
    is_correct = probabilities.argmax(axis=1) == labels
    class_sizes = np.bincount(labels)
    present_classes = np.flatnonzero(class_sizes)
    recalls = np.bincount(labels, is_correct)[present_classes] / class_sizes[present_classes]
    label_probabilities = np.take_along_axis(probabilities, labels[:, None], axis=1)
    # A tie counts against the label, or probabilities that have all rounded to zero would pass.
    is_in_top_five = is_correct | (np.sum(probabilities >= label_probabilities, axis=1) <= 5)
    return {
        "test_accuracy": compute_accuracy(probabilities, labels),
        "top5_accuracy": float(is_in_top_five.mean()),
        "balanced_accuracy": float(recalls.mean()),
        "test_size": len(labels),
        "per_class_accuracy": {
            class_names[label]: float(recall)
            for label, recall in zip(present_classes, recalls, strict=True)
        },
    }


def compute_accuracy(probabilities: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(probabilities.argmax(axis=1) == labels))
