"""What a workdir keeps of its training images, so that none of their duplicates is scored."""

from typing import NamedTuple, Self

import numpy as np

from s3_jax.data.dataset import HELD_OUT, Dataset
from s3_jax.data.duplicates import find_duplicate_sets, find_training_duplicates
from s3_jax.data.fingerprints import FINGERPRINT, HASH_ONLY
from s3_jax.errors import UserError
from s3_jax.storage.array_files import read_arrays, write_arrays
from s3_jax.storage.files import convert_read_errors, replace_file
from s3_jax.storage.workdir import Workdir


class TrainingImages(NamedTuple):
    fingerprints: np.ndarray  # [N]
    labels: np.ndarray  # [N] without synthetic noise
    holdout_indices: np.ndarray  # rows of the sample table, if there is a hold-out
    duplicate_hashes: np.ndarray  # of other images that an audit's embeddings show to be duplicates

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        train, duplicates = dataset.train, dataset.duplicates
        assert duplicates is not None
        test_indices = duplicates.indices[len(train) :]
        return cls(
            fingerprints=train.fingerprints,
            labels=dataset.table.labels[train.indices],
            holdout_indices=test_indices if dataset.test_name == HELD_OUT else test_indices[:0],
            duplicate_hashes=np.empty(0, "<u8"),
        )

    @classmethod
    def read(cls, workdir: Workdir) -> Self:
        """Without spectra.safetensors, only `fingerprints` is filled, and only with hashes."""
        pixel_hashes = read_pixel_hashes(workdir)
        if pixel_hashes is None:
            raise UserError(f"{workdir.pixel_hashes} is gone. The run's command writes it again.")
        if not workdir.spectra.is_file():
            empty = np.empty(0, int)
            return cls(pixel_hashes.view(HASH_ONLY), empty, empty, np.empty(0, "<u8"))
        arrays = read_arrays(workdir.spectra)
        if len(arrays["spectra"]) != len(pixel_hashes):
            raise UserError(f"{workdir.pixel_hashes} is corrupt. The run's command rewrites it.")
        fingerprints = np.zeros(len(pixel_hashes), FINGERPRINT)
        fingerprints["hash"], fingerprints["spectrum"] = pixel_hashes, arrays["spectra"]
        return cls(fingerprints, *(arrays[name] for name in cls._fields[1:]))

    def write(self, workdir: Workdir) -> None:
        workdir.spectra.unlink(missing_ok=True)  # it must never be paired with other hashes
        replace_file(workdir.pixel_hashes, self.fingerprints["hash"].tobytes())
        if self.fingerprints.dtype == FINGERPRINT:
            arrays = self._asdict()
            arrays["spectra"] = arrays.pop("fingerprints")["spectrum"]
            write_arrays(workdir.spectra, arrays)

    def find_duplicates(self, fingerprints: np.ndarray) -> np.ndarray:
        """For each of `fingerprints`, of the same dtype, whether it duplicates a training image."""
        set_ids = find_duplicate_sets(
            np.concatenate([self.fingerprints, fingerprints]), self.labels
        )
        is_duplicate = find_training_duplicates(set_ids, len(self.fingerprints))
        return is_duplicate | np.isin(fingerprints["hash"], self.duplicate_hashes)


def read_pixel_hashes(workdir: Workdir) -> np.ndarray | None:
    """The content of fingerprints.bin, or None if it is missing."""
    if not workdir.pixel_hashes.is_file():
        return None
    with convert_read_errors(workdir.pixel_hashes):
        return np.fromfile(workdir.pixel_hashes, "<u8")
