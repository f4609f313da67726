"""`audit`: which labels are wrong, from any features."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from s3_jax.auditing.diagnostics import get_error_rate_range, list_caveats
from s3_jax.auditing.limits import validate_audit_size, validate_groups_per_class
from s3_jax.auditing.pipeline import audit_labels
from s3_jax.auditing.result import AuditResult
from s3_jax.data.sample_table import UNLABELLED, Sample
from s3_jax.data.unlabelled import find_unlabelled
from s3_jax.data.validation import convert_to_array, is_missing, validate_features, validate_labels
from s3_jax.errors import UserError, convert_memory_errors
from s3_jax.method.groups import factorize
from s3_jax.report.notebook import Report
from s3_jax.report.report_data import UNLABELLED_VERDICT, VERDICTS
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import parse_user_path

if TYPE_CHECKING:
    import pandas


class Audit:
    """The result of `audit`. Each array has the shape [N], unless its comment gives another."""

    def __init__(
        self,
        result: AuditResult,
        classes: np.ndarray,
        features: np.ndarray,
        is_labelled: np.ndarray,
        groups: np.ndarray,
        is_reviewed: np.ndarray,
    ) -> None:
        """`result` covers the rows of the [N] other arrays that `is_labelled` marks."""
        verdicts, self._result = result.verdicts, result
        self._is_labelled, self._groups, self._is_reviewed = is_labelled, groups, is_reviewed

        def insert_unlabelled(values: np.ndarray, unlabelled_values: ArrayLike) -> np.ndarray:
            dtype = np.promote_types(values.dtype, np.asarray(unlabelled_values).dtype)
            expanded = np.empty(len(is_labelled), dtype)
            expanded[is_labelled], expanded[~is_labelled] = values, unlabelled_values
            return expanded

        self.classes = classes  # [K] the labels, sorted
        self.error_probability = insert_unlabelled(verdicts.error_probability, np.float32(0))
        self.flagged = insert_unlabelled(verdicts.flagged, False)  # mislabelled or out of set
        self.out_of_set = insert_unlabelled(verdicts.out_of_set, False)
        self.verdict = insert_unlabelled(np.array(VERDICTS)[verdicts.codes], UNLABELLED_VERDICT)
        self.suggested = classes[verdicts.suggested]
        if not is_labelled.all():  # otherwise the classifier is not fitted until it is needed
            self.suggested = insert_unlabelled(self.suggested, self.predict(features[~is_labelled]))
        self.noise_matrix = result.noise_matrix  # [K, K] P(given = column | true = row)
        self.error_rate = float(verdicts.error_probability.mean())
        self.error_rate_range = get_error_rate_range(result)
        self.caveats = list_caveats(result, classes.tolist())  # a few sentences, or none

    def predict(self, features: ArrayLike) -> np.ndarray:
        """The most probable label [M] for new `features` [M, D]."""
        return self.classes[self.probabilities(features).argmax(axis=1)]

    @convert_memory_errors("Pass fewer rows of features in each call.")
    def probabilities(self, features: ArrayLike) -> np.ndarray:
        """[M, K] for new `features` [M, D], in the order of `classes`."""
        vectors = validate_features(features)
        feature_count = len(self._result.projection.basis.centre)
        if vectors.shape[1] != feature_count:
            raise UserError(
                f"features must have the audit's {feature_count} columns; got {vectors.shape[1]}."
            )
        return self._result.classifier.compute_probabilities(vectors)

    def to_pandas(self) -> "pandas.DataFrame":
        """One row for each sample, in their order, with the columns of labels.csv."""
        import pandas  # not a dependency, but whoever asks for a DataFrame has it

        return pandas.DataFrame(
            {
                "given_label": self._get_given_labels(),
                "suggested_label": self.suggested,
                "verdict": self.verdict,
                "error_probability": self.error_probability,
            }
        ).rename_axis("id")

    @convert_memory_errors("Pass the images as paths.")
    def write_report(self, images: Any, path: str | os.PathLike[str] = "report.html") -> Report:
        """Write the review page. A notebook shows the result.

        Args:
            images: for each sample, a path, a Pillow image or an array of integers up to 255.
            path: the HTML file to write.
        """
        from s3_jax.api.audit_report import write_audit_report  # slow to import

        labels = self._get_given_labels().astype(object)
        labels[~self._is_labelled] = None
        columns = zip(labels, self._groups, self._is_reviewed, strict=True)
        samples = [
            Sample(str(index), label, "", group=group, reviewed=is_reviewed)
            for index, (label, group, is_reviewed) in enumerate(columns)
        ]
        output_path = parse_user_path(path).absolute()
        write_audit_report(output_path, images, self._result, samples, self.classes.tolist())
        return Report(output_path)

    def _get_given_labels(self) -> np.ndarray:
        labels = np.full(len(self._is_labelled), UNLABELLED, self.classes.dtype)
        labels[self._is_labelled] = self.classes[self._result.labels]
        return labels

    def __repr__(self) -> str:
        return (
            f"Audit({self.flagged.sum():,} of {len(self.flagged):,} flagged, "
            f"estimated error rate {self.error_rate:.1%})"
        )


@convert_memory_errors("Audit a subset of the samples, or features with fewer columns.")
def audit(
    features: ArrayLike,
    labels: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    reviewed: ArrayLike | None = None,
) -> Audit:
    """Find the wrong labels.

    Args:
        features: [N, D], compared by cosine, from an encoder that was not trained on these labels.
        labels: [N] integers or strings. Among integers, -1 means unlabelled.
        groups: [N] integers or strings. Samples of one group, such as frames of a video, are left
            out together. None, NaN or an empty string is no group.
        reviewed: [N] booleans: the labels that are known to be correct.
    """
    vectors = validate_features(features)
    sample_count = len(vectors)
    given_labels = validate_labels(labels, sample_count)
    is_labelled = ~find_unlabelled(given_labels)
    is_reviewed = _validate_reviewed(reviewed, sample_count)
    group_names = _validate_groups(groups, sample_count)
    group_ids = factorize(group_names[is_labelled])
    classes, class_indices = np.unique(given_labels[is_labelled], return_inverse=True)
    validate_audit_size(len(class_indices), len(classes), vectors.shape[1])
    validate_groups_per_class(class_indices, group_ids, len(classes))
    labelled = vectors if is_labelled.all() else vectors[is_labelled]
    result = audit_labels(
        labelled,
        class_indices,
        len(classes),
        group_ids=group_ids,
        is_reviewed=is_reviewed[is_labelled],
    )
    audit_output = Audit(result, classes, vectors, is_labelled, group_names, is_reviewed)
    for caveat in audit_output.caveats:
        logger.warning(caveat)
    return audit_output


def _validate_reviewed(reviewed: ArrayLike | None, sample_count: int) -> np.ndarray:
    if reviewed is None:
        return np.zeros(sample_count, bool)
    mask = convert_to_array(reviewed, "reviewed flags")
    if mask.shape != (sample_count,) or not set(mask.astype(str)) <= {"True", "False", "0", "1"}:
        raise UserError(f"reviewed must be {sample_count} booleans, with none missing.")
    return mask.astype(bool)


def _validate_groups(groups: ArrayLike | None, sample_count: int) -> np.ndarray:
    """Strings [N], empty for a sample that has no group."""
    if groups is None:
        return np.full(sample_count, "", object)
    values = np.asarray(groups, object)
    if values.shape != (sample_count,):
        raise UserError(
            f"{sample_count} samples need {sample_count} groups, "
            f"not the shape {list(values.shape)}."
        )
    return np.array(["" if is_missing(value) else str(value) for value in values], object)
