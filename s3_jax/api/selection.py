"""`select`: the paper's rule, on any features."""

import jax
import numpy as np
from numpy.typing import ArrayLike

from s3_jax.api.call_scope import call_scope
from s3_jax.config.schema import get_field
from s3_jax.data.unlabelled import find_unlabelled
from s3_jax.data.validation import validate_features, validate_labels
from s3_jax.errors import UserError
from s3_jax.method.selection import select_clean
from s3_jax.neighbours.search import find_neighbours
from s3_jax.runtime.devices import create_local_mesh
from s3_jax.training.neighbour_count import warn_if_k_is_large

_select_clean_jitted = jax.jit(select_clean, static_argnums=2)


@call_scope("Lower k, or select among a subset of the samples.")
def select(
    features: ArrayLike, labels: ArrayLike, k: int = 200, threshold: float = 1.0
) -> np.ndarray:
    """A boolean mask [N] of the samples whose label their neighbours support (Eq. 1, 2).

    Args:
        features: [N, D], compared by cosine.
        labels: [N] integers or strings. A sample with the integer -1 is never selected.
        k: the neighbours that vote, the sample itself among them. Keep it below the class size.
        threshold: θs, the fraction of the top vote that a sample's label must reach.
    """
    k = get_field("select.k").validate("k", k)
    threshold = get_field("select.threshold").validate("threshold", threshold)
    vectors = validate_features(features)
    given_labels = validate_labels(labels, len(vectors))
    is_labelled = ~find_unlabelled(given_labels)
    classes, class_indices = np.unique(given_labels[is_labelled], return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"labels must contain at least 2 classes; got {len(classes)}.")
    warn_if_k_is_large(k, class_indices)
    labelled = vectors if is_labelled.all() else vectors[is_labelled]
    neighbours = find_neighbours(labelled, k, create_local_mesh())
    is_clean = np.zeros(len(vectors), bool)
    is_clean[is_labelled] = _select_clean_jitted(
        neighbours, class_indices.astype(np.int32), len(classes), threshold
    )
    return is_clean
