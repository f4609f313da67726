"""A conventional peer: Pillow in DataLoader workers, and PyTorch's default settings."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from benchmarks.peers.epoch import DEVICE, PIXEL_MEAN, PIXEL_STD, Peer, StepBatch
from benchmarks.peers.pillow_views import create_strong_view, create_weak_view
from s3_jax.runtime.threads import count_usable_cores

type Transform = Callable[[np.ndarray], Image.Image]


class _ViewDataset(Dataset):
    def __init__(self, images: np.ndarray, transforms: Sequence[Transform]) -> None:
        self._images = images
        self._transforms = transforms

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        image = self._images[index]
        arrays = (np.asarray(transform(image), np.float32) for transform in self._transforms)
        return [
            torch.from_numpy((array - PIXEL_MEAN) / PIXEL_STD).permute(2, 0, 1) for array in arrays
        ]


class UsualPeer(Peer):
    def generate_inference_batches(self, split: str) -> Iterator[torch.Tensor]:
        transform = create_weak_view if split == "train" else Image.fromarray
        return (images for (images,) in self._load_batches(split, [transform]))

    def generate_step_batches(self, clean_indices: torch.Tensor) -> Iterator[StepBatch]:
        clean_batches = self._load_batches(
            "train", [create_strong_view] * 2, sampler=clean_indices.tolist(), drop_last=True
        )
        shuffled_batches = self._load_batches(
            "train", [create_strong_view, create_weak_view], shuffle=True, drop_last=True
        )
        index_batches = clean_indices.split(self.batch_size)
        batches = zip(index_batches, clean_batches, shuffled_batches, strict=False)
        for indices, clean_views, (strong, weak) in batches:
            yield torch.cat(clean_views), self.labels[indices].repeat(2), strong, weak

    def _load_batches(
        self, split: str, transforms: Sequence[Transform], **options: Any
    ) -> Iterator[list]:
        loader = DataLoader(
            _ViewDataset(self.data[split][0], transforms),
            self.batch_size,
            num_workers=min(4, count_usable_cores()),
            pin_memory=DEVICE == "cuda",
            **options,
        )
        return ([view.to(DEVICE, non_blocking=True) for view in batch] for batch in loader)
