"""CIFAR's Parquet mirror on the Hugging Face hub, converted to the official binary files."""

import hashlib
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from s3_jax.data.download import Source, VerificationError


class Mirror(NamedTuple):
    repository: str
    revision: str
    subdirectory: str
    label_columns: tuple[str, ...]  # in the order of a binary record's label bytes
    # For each split, the SHA-1 of the official binary files, as listed in MXNet's gluon.data.
    checksums: Mapping[str, Mapping[str, str]]
    class_names: str  # not the mirror's own, which have "cra" for "crab"
    endpoint: str | None = None  # None selects HF_ENDPOINT, or else huggingface.co


MIRRORS = {
    "cifar10": Mirror(
        "uoft-cs/cifar10",
        "0b2714987fa478483af9968de7c934580d0bb9a2",
        "plain_text",
        ("label",),
        {
            "train": {
                "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
                "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
                "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
                "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
                "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
            },
            "test": {"test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c"},
        },
        "airplane automobile bird cat deer dog frog horse ship truck",
    ),
    "cifar100": Mirror(
        "uoft-cs/cifar100",
        "aadb3af77e9048adbea6b47c21a81e47dd092ae5",
        "cifar100",
        ("coarse_label", "fine_label"),
        {
            "train": {"train.bin": "e207cd2e05b73b1393c74c7f5e7bea451d63e08e"},
            "test": {"test.bin": "8fb6623e830365ff53cf14adec797474f5478006"},
        },
        (
            "apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge "
            "bus butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud "
            "cockroach couch crab crocodile cup dinosaur dolphin elephant flatfish forest fox "
            "girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster man "
            "maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree "
            "pear pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray "
            "road rocket rose sea seal shark shrew skunk skyscraper snail snake spider squirrel "
            "streetcar sunflower sweet_pepper table tank telephone television tiger tractor train "
            "trout tulip turtle wardrobe whale willow_tree wolf woman worm"
        ),
    ),
}


def create_mirror_source(mirror: Mirror, class_names_path: Path) -> Source:
    """It writes the class names to the relative `class_names_path`, and the records beside it."""
    # Not hf_hub_download, which discards a partial file and cannot suspend a slow transfer.
    from huggingface_hub import hf_hub_url

    def unpack(files: Sequence[Path], output_directory: Path) -> None:
        class_names_file = output_directory / class_names_path
        class_names_file.parent.mkdir()
        class_names_file.write_text(mirror.class_names.replace(" ", "\n") + "\n")
        for file, checksums in zip(files, mirror.checksums.values(), strict=True):
            records = _read_records(file, mirror.label_columns)
            _write_batches(records, checksums, class_names_file.parent)

    urls = tuple(
        hf_hub_url(
            mirror.repository,
            f"{mirror.subdirectory}/{split}-00000-of-00001.parquet",
            repo_type="dataset",
            revision=mirror.revision,
            endpoint=mirror.endpoint,
        )
        for split in mirror.checksums
    )
    return Source(urls, unpack)


def _read_records(file: Path, label_columns: Sequence[str]) -> list[bytes]:
    """Each row as a binary record: its label bytes, then the red, green and blue planes."""
    from pyarrow.parquet import ParquetFile

    records = []
    try:
        with ParquetFile(file) as parquet:
            rows = parquet.read(columns=["img", *label_columns]).to_pylist()
        for row in rows:
            pixels = np.asarray(Image.open(io.BytesIO(row["img"]["bytes"]), formats=["PNG"]))
            labels = bytes(row[column] for column in label_columns)
            records.append(labels + pixels.transpose(2, 0, 1).tobytes())
    except Exception as error:  # a corrupt Parquet or PNG file can raise nearly any type
        raise VerificationError(f"{file.name} cannot be decoded ({error!r})") from error
    return records


def _write_batches(records: list[bytes], checksums: Mapping[str, str], directory: Path) -> None:
    """Identify each batch by its checksum, since CIFAR-10's mirror starts with the fourth one."""
    batch_size = len(records) // len(checksums)
    batches = (
        b"".join(records[index * batch_size : (index + 1) * batch_size])
        for index in range(len(checksums))
    )
    batches_by_checksum = {hashlib.sha1(batch).hexdigest(): batch for batch in batches}
    for name, checksum in checksums.items():
        if checksum not in batches_by_checksum:
            raise VerificationError(f"its content or row order differs from the official {name}")
        (directory / name).write_bytes(batches_by_checksum[checksum])
