"""The `transformers` format: a directory for `from_pretrained`."""

from s3_jax.api.runs.exportable import ExportableClassifier
from s3_jax.models.checkpoints.files import CONFIG_FILE, PREPROCESSOR_FILE, WEIGHTS_FILE
from s3_jax.models.checkpoints.transformers_files import HEAD_FILE, create_transformers_files
from s3_jax.runtime.messages import logger

FILE_NAMES = (PREPROCESSOR_FILE, CONFIG_FILE, HEAD_FILE, WEIGHTS_FILE)
DETAILS = {
    "transformers": (
        f"Without {HEAD_FILE}, load it with AutoModelForImageClassification. With it, load it "
        "with AutoModel and apply that head, as docs/guides/encoders.md of s3-jax shows."
    )
}


def serialize_transformers(classifier: ExportableClassifier) -> tuple[bytes | None, ...]:
    files = create_transformers_files(classifier.record, classifier.weights)
    if HEAD_FILE in files:
        logger.info(
            "No class of transformers has this run's head, so the export is a backbone for "
            f"AutoModel, and {HEAD_FILE}. docs/guides/encoders.md has the lines that apply it."
        )
    return tuple(map(files.get, FILE_NAMES))
