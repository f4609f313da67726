"""An optimized peer: data on the device, channels-last, torch.compile, and bfloat16 autocast."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import torch

from benchmarks.peers.epoch import DEVICE, PIXEL_MEAN, PIXEL_STD, Peer, StepBatch
from benchmarks.peers.torch_views import POLICY_TABLE, apply_auto_augment, create_weak_views
from benchmarks.synthetic_data import ImagesAndLabels


class TunedPeer(Peer):
    warmup_step_count = 3 if DEVICE == "cuda" else 1  # a CUDA graph is recorded after its first run

    def __init__(self, data: dict[str, ImagesAndLabels], batch_size: int, width: int) -> None:
        super().__init__(data, batch_size, width, fused=True)
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
        self.model.to(memory_format=torch.channels_last)
        self._policy_table = POLICY_TABLE.to(DEVICE)
        self._images = {
            split: torch.as_tensor(images, device=DEVICE).permute(0, 3, 1, 2)
            for split, (images, _) in data.items()
        }
        self.encode_images = torch.compile(self.encode_images, dynamic=False)
        self.compute_losses = torch.compile(
            self.compute_losses, mode="reduce-overhead" if DEVICE == "cuda" else None
        )
        # On a CPU the views take 1% of a step, which does not justify compiling them.
        self._create_batch = torch.compile(self._create_step_batch, disable=DEVICE == "cpu")

    def use_precision(self) -> AbstractContextManager:
        has_fast_bfloat16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
        return torch.autocast(DEVICE, torch.bfloat16, enabled=has_fast_bfloat16)

    def generate_inference_batches(self, split: str) -> Iterator[torch.Tensor]:
        images = self._images[split]
        batch_size = min((16 if DEVICE == "cuda" else 1) * self.batch_size, len(images))
        for start in range(0, len(images), batch_size):
            start = min(start, len(images) - batch_size)  # a constant shape avoids recompilation
            batch = images[start : start + batch_size].float()
            yield _standardize_images(create_weak_views(batch) if split == "train" else batch)

    def generate_step_batches(self, clean_indices: torch.Tensor) -> Iterator[StepBatch]:
        order = torch.stack([clean_indices, torch.randperm(len(clean_indices), device=DEVICE)])
        batches = order.unfold(1, self.batch_size, self.batch_size).unbind(1)
        for clean_batch, shuffled_batch in batches:
            torch.compiler.cudagraph_mark_step_begin()
            yield self._create_batch(clean_batch.repeat(2), shuffled_batch.clone(), self.labels)

    def _create_step_batch(
        self, clean_indices: torch.Tensor, shuffled_indices: torch.Tensor, labels: torch.Tensor
    ) -> StepBatch:
        indices = torch.cat([clean_indices, shuffled_indices, shuffled_indices])
        views = create_weak_views(self._images["train"][indices].float())
        clean_count, weak_count = len(clean_indices), len(shuffled_indices)
        strong = _standardize_images(apply_auto_augment(views[:-weak_count], self._policy_table))
        weak = _standardize_images(views[-weak_count:])
        return strong[:clean_count], labels[clean_indices], strong[clean_count:], weak


def _standardize_images(images: torch.Tensor) -> torch.Tensor:
    return ((images - PIXEL_MEAN) / PIXEL_STD).contiguous(memory_format=torch.channels_last)
