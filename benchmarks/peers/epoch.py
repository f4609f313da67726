"""The base class of both peers: the stages of an epoch, as the paper defines them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.peers.torch_s3 import S3
from benchmarks.synthetic_data import ImagesAndLabels
from benchmarks.timing import OnDispatch, time_stage

CLASS_COUNT = 100
NEIGHBOUR_COUNT = 200
HISTORY_LENGTH = 10
RELABEL_THRESHOLD = 0.8
MIXUP_ALPHA = 4
PIXEL_MEAN, PIXEL_STD = 121.0, 68.0
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

# The clean views [2B], their labels, the strong views and the weak views.
type StepBatch = tuple[torch.Tensor, ...]


def find_nearest_neighbours(features: torch.Tensor, k: int, block_size: int = 1024) -> torch.Tensor:
    """The unsorted indices [N, k] of the nearest neighbours of `features` [N, D], by cosine."""
    normalized = F.normalize(features)
    blocks = normalized.split(block_size)
    return torch.cat([(block @ normalized.T).topk(k, sorted=False).indices for block in blocks])


class _PendingOutput:
    """Gives the CUDA stream the `block_until_ready` of a JAX array."""

    def block_until_ready(self) -> None:
        if DEVICE == "cuda":
            torch.cuda.synchronize()


class Peer(ABC):
    warmup_step_count = 1

    def __init__(
        self, data: dict[str, ImagesAndLabels], batch_size: int, width: int, **sgd_options: Any
    ) -> None:
        self.data = data
        self.batch_size = batch_size
        self.given_labels = torch.as_tensor(data["train"][1], device=DEVICE)
        self.sample_count = len(self.given_labels)
        self.labels = self.given_labels
        self.is_clean = torch.ones_like(self.given_labels, dtype=torch.bool)
        self.history = torch.zeros(HISTORY_LENGTH, self.sample_count, CLASS_COUNT, device=DEVICE)
        self.model = S3(width, CLASS_COUNT).to(DEVICE)
        self.encode_images = self.model.encoder.forward
        self.compute_losses = self.model.compute_losses
        self.optimizer = torch.optim.SGD(
            self.model.parameters(), lr=0.02, momentum=0.9, weight_decay=5e-4, **sgd_options
        )

    @abstractmethod
    def generate_inference_batches(self, split: str) -> Iterator[torch.Tensor]:
        """Standardized images [B, 3, H, W], in the weak view if `split` is "train"."""

    @abstractmethod
    def generate_step_batches(self, clean_indices: torch.Tensor) -> Iterator[StepBatch]: ...

    def use_precision(self) -> AbstractContextManager:
        return nullcontext()

    def run_inference(
        self, split: str, on_dispatch: OnDispatch
    ) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The features and class probabilities of each batch of `split`."""
        self.model.eval()
        outputs = []
        with torch.no_grad(), self.use_precision():
            for images in self.generate_inference_batches(split):
                features = self.encode_images(images).float()
                outputs.append((features, self.model.classifier(features).softmax(1)))
                on_dispatch(len(images), _PendingOutput())
        return outputs

    def select_samples(self, features: torch.Tensor, probabilities: torch.Tensor) -> None:
        """Update `labels` and `is_clean` from `features` [N, D] and `probabilities` [N, K]."""
        self.history[0] = probabilities
        confidence, predicted = self.history.mean(0).max(1)
        self.labels = torch.where(confidence > RELABEL_THRESHOLD, predicted, self.given_labels)
        neighbour_labels = self.labels[
            find_nearest_neighbours(features, min(NEIGHBOUR_COUNT, len(features)))
        ]
        votes = torch.zeros_like(probabilities)
        votes.scatter_add_(1, neighbour_labels, torch.ones_like(neighbour_labels).float())
        votes /= torch.bincount(self.labels, minlength=CLASS_COUNT).clamp(min=1)
        self.is_clean = votes.gather(1, self.labels[:, None])[:, 0] >= votes.amax(1)

    def train_epoch(self, on_dispatch: OnDispatch) -> None:
        self.model.train()
        class_sizes = torch.bincount(self.labels[self.is_clean], minlength=CLASS_COUNT).clamp(min=1)
        sampling_weights = self.is_clean / class_sizes[self.labels]
        clean_indices = torch.multinomial(sampling_weights, self.sample_count, replacement=True)
        betas = np.random.beta(MIXUP_ALPHA, MIXUP_ALPHA, self.sample_count // self.batch_size)
        mixup_weights = torch.as_tensor(
            np.maximum(betas, 1 - betas), dtype=torch.float32, device=DEVICE
        )
        batches = self.generate_step_batches(clean_indices)
        for mixup_weight, (clean, labels, strong, weak) in zip(mixup_weights, batches, strict=True):
            self.optimizer.zero_grad()
            with self.use_precision():
                permutation = torch.randperm(len(clean), device=DEVICE)
                supervised_loss, consistency_loss = self.compute_losses(
                    clean, labels, mixup_weight.clone(), permutation, strong, weak
                )
            (supervised_loss + consistency_loss).backward()
            self.optimizer.step()
            on_dispatch(1, _PendingOutput())

    def time_stages(self, stage_seconds: float, step_seconds: float) -> dict[str, dict[str, Any]]:
        """Time the training steps for `step_seconds`, and each other stage for `stage_seconds`."""
        features = torch.rand(self.sample_count, self.model.classifier.in_features, device=DEVICE)
        probabilities = torch.rand(self.sample_count, CLASS_COUNT, device=DEVICE)
        step_count = self.sample_count // self.batch_size
        test_count = len(self.data["test"][1])

        def run_selection(on_dispatch: OnDispatch) -> None:
            self.select_samples(features, probabilities)
            on_dispatch(1, _PendingOutput())

        stages: list[tuple[str, int, Callable[[OnDispatch], object], float, int]] = [
            ("sweep", self.sample_count, partial(self.run_inference, "train"), stage_seconds, 1),
            ("select", 1, run_selection, stage_seconds, 1),
            ("steps", step_count, self.train_epoch, step_seconds, self.warmup_step_count),
            ("test", test_count, partial(self.run_inference, "test"), stage_seconds, 1),
        ]
        return {stage[0]: time_stage(*stage) for stage in stages}
