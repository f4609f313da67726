"""The order in which the page lists duplicate sets, and their members at the default threshold."""

from s3_jax.report.report_data import DuplicateSet, ReportData


def sort_duplicate_sets(data: ReportData) -> list[DuplicateSet]:
    """Conflicting labels first, then leakage between splits, then the largest set."""

    def get_sort_key(duplicate_set: DuplicateSet) -> tuple[bool, bool, int]:
        indices = list_members(duplicate_set, data.duplicate_threshold)
        label_count = len({data.samples.labels[index] for index in indices})
        split_count = len({data.samples.splits[index] for index in indices})
        return label_count < 2, split_count < 2, -len(indices)

    return sorted(data.duplicate_sets, key=get_sort_key)


def list_similarities(duplicate_set: DuplicateSet) -> list[float]:
    if duplicate_set.similarities is None:
        return [1.0] * len(duplicate_set.indices)
    return [round(value, 3) for value in duplicate_set.similarities.tolist()]


def list_members(duplicate_set: DuplicateSet, threshold: float) -> list[int]:
    """The sample indices whose similarity to the first is at least `threshold`."""
    pairs = zip(duplicate_set.indices.tolist(), list_similarities(duplicate_set), strict=True)
    return [index for index, similarity in pairs if similarity >= threshold]
