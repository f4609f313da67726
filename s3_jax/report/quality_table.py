"""quality.csv: a row for each quality issue of an image, worst first."""

from s3_jax.report.report_data import ReportData
from s3_jax.storage.tables import format_csv

_COLUMNS = ("id", "issue", "score")


def format_quality_table(data: ReportData) -> bytes | None:
    """None if no image was measured."""
    if data.image_sizes is None:
        return None
    rows = (
        (data.samples.ids[index], issue, f"{score:.4f}")
        for index, issue, score in data.quality_issues
    )
    return format_csv(_COLUMNS, rows)
