"""One spelling for each class, among labels typed by hand as directory names or table cells."""

import re
import unicodedata
from collections import Counter

from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.sources.walk import is_legacy_run

# The soft hyphen, zero-width characters, direction marks and the byte order mark.
_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")


def normalize_spaces(text: str) -> str:
    """`text` stripped, without invisible characters, and with one space for each run of them."""
    if is_legacy_run():
        return text.strip()
    return " ".join(_INVISIBLE.sub("", text).split())


def get_class_key(label: str) -> str:
    """Equal for two spellings of one class. A single letter keeps its case, as in EMNIST."""
    normalized = _normalize_label(normalize_spaces(label))
    return normalized.casefold() if len(normalized) > 1 else normalized


def create_table_from_typed_labels(
    samples: list[Sample], skipped: list[tuple[str, str]]
) -> SampleTable:
    """Sorted by split and id, with each class spelt as it most often is in the training split."""
    class_names = _choose_class_names(samples)
    ordered = sorted(samples, key=lambda sample: (sample.split != "train", sample.split, sample.id))
    renamed = (
        sample
        if sample.label is None or class_names[sample.label] == sample.label
        else sample._replace(label=class_names[sample.label])
        for sample in ordered
    )
    return SampleTable.from_samples(renamed, skipped=sorted(skipped))


def _choose_class_names(samples: list[Sample]) -> dict[str, str]:
    """The class name for each spelling of a label. One with irregular spaces is chosen last."""
    counts = Counter((sample.split, sample.label) for sample in samples if sample.label is not None)
    by_priority = sorted(
        (normalize_spaces(label) != label.strip(), split != "train", split, -count, label)
        for (split, label), count in counts.items()
    )
    names_by_key: dict[str, str] = {}
    return {
        label: names_by_key.setdefault(get_class_key(label), _normalize_label(label))
        for *_, label in by_priority
    }


def _normalize_label(label: str) -> str:
    # macOS stores file names in decomposed form.
    composed = unicodedata.normalize("NFC", label.strip())
    # A directory name need not be valid UTF-8, but a class name is written to tables.
    return composed.encode(errors="surrogateescape").decode(errors="backslashreplace")
