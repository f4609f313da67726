"""JPEG decoding throughput compared with a PyTorch DataLoader, and streaming's peak memory.

python -m benchmarks.streaming write DIRECTORY --size=375 [--files=2000]    # class directories
python -m benchmarks.streaming speed DIRECTORY [--size=256]
python -m benchmarks.streaming memory DIRECTORY [--size=256]
"""

import argparse
import json
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import s3_jax
from benchmarks.memory import get_peak_memory
from benchmarks.process_time import measure_seconds
from s3_jax.data.images import LazyImages
from s3_jax.data.loader import Loader
from s3_jax.data.sources.directories import list_class_directories
from s3_jax.runtime.devices import create_local_mesh
from s3_jax.runtime.threads import count_usable_cores

BATCH_SIZE = 128
DISTINCT_FILE_COUNT = 2000


class TorchStyleDataset:
    """What torchvision's ImageFolder does with Resize, CenterCrop and PILToTensor."""

    def __init__(self, files: list[Any], size: int, draft: bool) -> None:
        self._files = files
        self._size = size
        self._draft = draft

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> np.ndarray:
        with Image.open(self._files[index]) as file:
            if self._draft:
                file.draft("RGB", (self._size, self._size))
            image = file.convert("RGB")
        width, height = (round(length * self._size / min(image.size)) for length in image.size)
        left, top = (width - self._size) // 2, (height - self._size) // 2
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.array(image.crop((left, top, left + self._size, top + self._size)))


def write_jpegs(directory: Path, size: int, file_count: int) -> None:
    """4:3 JPEGs in ten classes: 2,000 random crops of two photographs, then hard links to those."""
    from sklearn.datasets import load_sample_images

    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    random = np.random.default_rng(0)
    paths = [directory / str(index % 10) / f"{index}.jpg" for index in range(file_count)]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if index >= DISTINCT_FILE_COUNT:
            path.hardlink_to(paths[index % DISTINCT_FILE_COUNT])
            continue
        left, top = random.integers((140, 52)).tolist()
        crop = photos[random.integers(2)].crop((left, top, left + 500, top + 375))
        crop.resize((size * 4 // 3, size)).save(path, quality=90)


def measure_throughput(directory: Path, size: int, repeat_count: int = 3) -> dict[str, Any]:
    """Median images per second in each reader's first and second epoch, with readers alternating.

    The first includes starting DataLoader's workers, which persist, and filling the image cache.
    """
    from torch.utils.data import DataLoader

    table = list_class_directories(directory)
    images = LazyImages(table.ids, list(table.files), (size, size))
    random = np.random.default_rng(0)

    def create_reader() -> Callable[[], Iterable]:
        loader = Loader(images, create_local_mesh(), is_streamed=True)

        def read_epoch() -> Iterable:
            indices = random.permutation(len(table))[: len(table) // BATCH_SIZE * BATCH_SIZE]
            batches = loader.iterate_batches(indices.reshape(-1, BATCH_SIZE))
            return (batch.images.block_until_ready() for batch in batches)

        return read_epoch

    def create_torch_reader(draft: bool) -> Callable[[], Iterable]:
        dataset: Any = TorchStyleDataset(list(table.files), size, draft)
        options = {"num_workers": count_usable_cores(), "persistent_workers": True}
        return DataLoader(dataset, BATCH_SIZE, shuffle=True, drop_last=True, **options).__iter__

    factories: dict[str, Callable[[], Callable[[], Iterable]]] = {
        "s3-jax": create_reader,
        "DataLoader": partial(create_torch_reader, draft=False),
        "DataLoader with JPEG draft mode": partial(create_torch_reader, draft=True),
    }
    rates = defaultdict(list)
    for _ in range(repeat_count):
        for name, factory in factories.items():
            read_epoch = factory()
            for epoch in ("first", "second"):
                with measure_seconds() as seconds:
                    image_count = sum(map(len, read_epoch()))
                rates[f"{name}, {epoch} epoch"].append(image_count / np.array(seconds))
    return {
        name: "{:,.0f} a second, {:,.0f} a CPU second".format(*np.median(values, axis=0))
        for name, values in rates.items()
    }


def measure_peak_memory(directory: Path, size: int) -> dict[str, Any]:
    """Peak memory of one streamed epoch, with a network small enough that the data dominates."""
    config = s3_jax.get_config("custom", {"data.path": directory, "data.placement": "stream"})
    config.update_from_flattened_dict({"data.image_size": size, "data.margin": 0, "epochs": 1})
    config.update_from_flattened_dict({"model.encoder": "small_convnet", "model.width": 2})
    config.augment.policy = "none"
    with tempfile.TemporaryDirectory() as workdir:
        run = s3_jax.train(config, workdir)
        return {"training_files": len(run.labels), **get_peak_memory()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["write", "speed", "memory"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--files", type=int, default=DISTINCT_FILE_COUNT)
    flags = parser.parse_args()
    if flags.measure == "write":
        write_jpegs(flags.directory, flags.size, flags.files)
    else:
        measure = measure_throughput if flags.measure == "speed" else measure_peak_memory
        print(json.dumps(measure(flags.directory, flags.size), indent=2))
