"""`Run`: a trained classifier and its results."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from numpy.typing import ArrayLike

from s3_jax.api.call_scope import call_scope
from s3_jax.api.runs.corrections import CorrectionOptions, create_corrected_table
from s3_jax.api.runs.evaluation import get_evaluation_splits
from s3_jax.api.runs.exporting import ExportableClassifier, write_export
from s3_jax.config import default_config, override
from s3_jax.config.record import read_record
from s3_jax.config.schema import flatten_config
from s3_jax.data.decoding_settings import DecodingSettings
from s3_jax.data.images import Failures, Images, LazyImages, decode_all, resize_lazily, wrap_arrays
from s3_jax.data.sample_table import SampleTable
from s3_jax.data.sources.arrays import Pair
from s3_jax.data.sources.directories import find_image_files
from s3_jax.data.validation import validate_images
from s3_jax.errors import UserError
from s3_jax.report.labels import read_labels
from s3_jax.report.notebook import Report
from s3_jax.runtime.messages import logger
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.workdir import Workdir
from s3_jax.training.scores import Metrics, score_split

type PathLike = str | os.PathLike[str]
type ImagesOrFiles = ArrayLike | Sequence[PathLike]


class Run(ABC):
    """A workdir. `train`, `audit_images` and `load` return one."""

    def __init__(self, workdir: PathLike, array_table: SampleTable | None = None) -> None:
        self._workdir, self._array_table = Workdir(workdir), array_table
        self._record = read_record(self._workdir)
        self._image_size = tuple(self._record.data["image_shape"][:2])
        self._decoding = DecodingSettings.from_record_data(self._record.data)
        self.workdir = self._workdir.path
        self.class_names = self._record.class_names
        self.config: ConfigDict = override(default_config(), flatten_config(self._record.config))
        self.metrics: list[Metrics] = []

    @cached_property
    def labels(self) -> list[dict[str, Any]]:
        """The rows of labels.csv, most suspect first."""
        return read_labels(self._workdir.labels, self.class_names)

    @property
    def report(self) -> Report:
        """The path of report.html. A notebook shows the page."""
        if not self._workdir.report.is_file():
            raise UserError(f"{self.workdir} has no report.html. It is written when training ends.")
        return Report(self._workdir.report)

    def corrected_table(
        self,
        min_probability: float = 0.0,
        *,
        keep_out_of_set: bool = False,
        keep_one_duplicate: bool = False,
        min_similarity: float | None = None,
    ) -> bytes:
        """A CSV table of your files and labels, with the suggestions from `min_probability` up.

        Args:
            keep_out_of_set: leave out-of-set images their labels, instead of dropping them.
            keep_one_duplicate: drop all but one image of each set of duplicates.
            min_similarity: of a dropped duplicate to the kept one. The default is 0.9.
        """
        options = CorrectionOptions(
            min_probability, keep_out_of_set, keep_one_duplicate, min_similarity
        )
        return create_corrected_table(self._workdir, options)

    def predict(self, images: ImagesOrFiles) -> np.ndarray:
        """The likeliest class name for each of a batch of images, or of a list of image files."""
        return np.array(self.class_names)[self.probabilities(images).argmax(axis=1)]

    def probabilities(self, images: ImagesOrFiles) -> np.ndarray:
        """[N, K], in the order of `class_names`."""
        return self._infer(self._convert_input(images), "probabilities")

    def features(self, images: ImagesOrFiles) -> np.ndarray:
        """[N, D], the encoder's output."""
        return self._infer(self._convert_input(images), "features")

    def predict_files(self, paths: PathLike | Sequence[PathLike]) -> list[dict[str, Any]]:
        """`id`, `label` and `confidence` for files and directories. It skips unreadable ones."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = find_image_files([os.fspath(path) for path in paths])
        failures: Failures = {}
        probabilities = self._infer(self._convert_input(files), "probabilities", failures)
        for index, reason in failures.items():
            logger.warning(f"Skipped {files[index]!r}: {reason}.")
        if len(probabilities) == 0:
            raise UserError("There is no image that can be read.")
        readable = (file for index, file in enumerate(files) if index not in failures)
        return [
            {"id": file, "label": self.class_names[row.argmax()], "confidence": float(row.max())}
            for file, row in zip(readable, probabilities, strict=True)
        ]

    @call_scope("Evaluate on fewer images.")
    def evaluate(self, data: Pair | PathLike | None = None) -> dict[str, Any]:
        """Accuracies on the run's test split, or on `data`.

        Args:
            data: (images, labels); class directories or a table; or a new path of the run's data.
        """
        splits = get_evaluation_splits(self._workdir, self._record, data, self._array_table)
        scores = {}
        for name, (split, duplicate_count) in splits.items():
            probabilities = self._infer(split.images, "probabilities")
            scores[name] = score_split(probabilities, split.labels, self.class_names)
            scores[name]["duplicate_count"] = duplicate_count
        main_name = next(iter(scores))
        epoch = {"epoch": len(self.metrics)} if self.metrics else {}
        return {**epoch, "split": main_name, **scores.pop(main_name), **scores}

    @call_scope("Export on a machine with more memory.")
    def export(self, folder: PathLike | None = None) -> Path:
        """Write the classifier for use without this package. By default: WORKDIR/export."""
        path = self.workdir / "export" if folder is None else parse_user_path(folder).absolute()
        write_export(path, self._record, self._create_exportable_classifier())
        return path

    def _convert_input(self, images: Any) -> Images:
        if isinstance(images, str | os.PathLike):
            raise UserError("Pass a list of image files, or use run.predict_files(path).")
        if isinstance(images, list | tuple) and all(
            isinstance(image, str | os.PathLike) for image in images
        ):
            paths = [os.fspath(path) for path in images]
            return LazyImages(paths, paths, self._image_size, self._decoding)
        if isinstance(images, list | tuple) and len(set(map(np.shape, images))) > 1:
            return wrap_arrays((validate_images([image])[0] for image in images), self._image_size)
        pixels = validate_images(images)
        if np.ndim(images) == 3 and pixels.shape[2] <= 4 and pixels.shape[1:3] != self._image_size:
            raise UserError("That looks like one image. Pass a batch of them, such as [image].")
        return resize_lazily(pixels, self._image_size)

    @call_scope("Pass fewer images in each call.")
    def _infer(
        self, images: Images, output_name: str, failures: Failures | None = None
    ) -> np.ndarray:
        """An unreadable image is added to `failures`, or is an error if that is None."""

        def decode_chunks(lazy_images: LazyImages) -> Iterator[np.ndarray]:
            for pixels, chunk_failures in decode_all(lazy_images, "predicting"):
                if failures is None:
                    lazy_images.raise_first_failure(chunk_failures)
                else:
                    failures.update(chunk_failures)
                yield pixels

        chunks = decode_chunks(images) if isinstance(images, LazyImages) else [images]
        return self._predict_chunks(chunks, len(images), output_name)

    @abstractmethod
    def _predict_chunks(
        self, chunks: Iterable[np.ndarray], image_count: int, output_name: str
    ) -> np.ndarray:
        """The "features" or "probabilities" of the about `image_count` images in `chunks`."""

    @abstractmethod
    def _create_exportable_classifier(self) -> ExportableClassifier:
        """From pixels to probabilities, in float32."""
