"""A classifier for new features: softmax regression on each sample's posterior."""

from typing import NamedTuple

import numpy as np

from s3_jax.auditing.basis import Projection
from s3_jax.auditing.numerics import minimize_with_lbfgs, split_into_chunks
from s3_jax.method.basis import Basis
from s3_jax.method.calibration import compute_softmax

_L2_PENALTY = 0.1
_MAX_EVALUATION_COUNT = 12
_MAX_COMPONENT_COUNT = 512
_ABSENT_CLASS_INTERCEPT = -100
_INTERCEPT_PENALTY = 1e-3  # keeps the intercept of a class without samples finite


class Classifier(NamedTuple):
    basis: Basis  # whose `axes` [D + M, K] include the regression weights
    bias: np.ndarray  # [K]

    def compute_probabilities(self, features: np.ndarray) -> np.ndarray:
        """[N, D] -> [N, K]."""
        probabilities = np.empty((len(features), len(self.bias)), np.float32)
        for chunk in split_into_chunks(len(features), max(self.basis.axes.shape)):
            probabilities[chunk] = compute_softmax(self.compute_logits(features[chunk]))
        return probabilities

    def compute_logits(self, features: np.ndarray) -> np.ndarray:
        """[N, D] -> [N, K], for NumPy and JAX arrays."""
        return self.basis.project_features(features) + self.bias[None]


def fit_classifier(
    projection: Projection, targets: np.ndarray, label_counts: np.ndarray
) -> Classifier:
    """Fit to soft `targets` [N, K], whose row sums are the sample weights.

    With logit adjustment, the log class sizes are an offset in the fit and are omitted from the
    result, which maximizes balanced accuracy. A class with `label_counts` [K] 0 is never predicted.
    """
    sample_count, class_count = targets.shape
    coordinates = projection.coordinates[:, :_MAX_COMPONENT_COUNT]
    sample_weights = targets.sum(axis=1, keepdims=True)
    logit_adjustment = np.log(targets.sum(axis=0) + 1e-3)

    # The last row of these and of the weights belongs to the intercepts.
    variances = np.append(projection.variances[:_MAX_COMPONENT_COUNT], np.float32(1))[:, None]
    penalties = np.append(np.full(coordinates.shape[1], _L2_PENALTY), _INTERCEPT_PENALTY)[:, None]
    # With a diagonal preconditioner, a few L-BFGS iterations are enough.
    curvatures = 0.2 * sample_count * variances / class_count + penalties
    preconditioner = (curvatures**-0.5).astype(np.float32)

    def unpack_weights(values: np.ndarray) -> np.ndarray:
        return values.astype(np.float32).reshape(-1, class_count) * preconditioner

    def compute_loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = unpack_weights(values)
        loss, gradient = np.sum(penalties * weights**2) / 2, penalties * weights
        for chunk in split_into_chunks(sample_count, class_count):
            logits = coordinates[chunk] @ weights[:-1] + (logit_adjustment + weights[-1])[None]
            probabilities = compute_softmax(logits)
            loss -= np.vdot(targets[chunk], np.log(probabilities))
            residuals = probabilities * sample_weights[chunk] - targets[chunk]
            gradient[:-1] += coordinates[chunk].T @ residuals
            gradient[-1] += residuals.sum(axis=0)
        return loss, (gradient * preconditioner).ravel().astype(np.float64)

    optimum = minimize_with_lbfgs(
        compute_loss_and_gradient,
        np.zeros(preconditioner.size * class_count),
        options={"maxfun": _MAX_EVALUATION_COUNT},
    )
    weights = unpack_weights(optimum.x)
    axes = projection.basis.axes[:, :_MAX_COMPONENT_COUNT] @ weights[:-1]
    intercepts = np.where(label_counts > 0, weights[-1], _ABSENT_CLASS_INTERCEPT)
    return Classifier(projection.basis._replace(axes=axes), intercepts)
