"""The paper's network and training step in PyTorch."""

import torch
import torch.nn.functional as F
from torch import nn


class PreActBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.BatchNorm2d(in_channels), nn.BatchNorm2d(out_channels)
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False)
        if in_channels == out_channels:
            self.shortcut = nn.Identity()
        else:
            self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = F.relu(self.norm1(x))
        return self.shortcut(x) + self.conv2(F.relu(self.norm2(self.conv1(x))))


class Encoder(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width, 3, 1, 1, bias=False)
        self.stem_norm, self.stem_relu = nn.BatchNorm2d(width), nn.ReLU()
        in_channels = width
        for stage, (multiplier, stride) in enumerate([(1, 1), (2, 2), (4, 2), (8, 2)], start=1):
            channels = width * multiplier
            self.add_module(f"stage{stage}_block1", PreActBlock(in_channels, channels, stride))
            self.add_module(f"stage{stage}_block2", PreActBlock(channels, channels, 1))
            in_channels = channels
        self.pool, self.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()


class Head(nn.Sequential):
    def __init__(self, input_size: int, hidden_size: int, output_size: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(input_size, hidden_size)
        self.norm = nn.BatchNorm1d(hidden_size)
        self.relu = nn.ReLU()
        self.output = nn.Linear(hidden_size, output_size)


class S3(nn.Module):
    def __init__(
        self, width: int, class_count: int, hidden_size: int = 256, output_size: int = 128
    ) -> None:
        super().__init__()
        self.encoder = Encoder(width)
        self.classifier = nn.Linear(8 * width, class_count)
        self.projector = Head(8 * width, hidden_size, output_size)
        self.predictor = Head(output_size, hidden_size, output_size)

    def compute_losses(
        self,
        clean: torch.Tensor,
        labels: torch.Tensor,
        mixup_weight: float,
        permutation: torch.Tensor,
        strong: torch.Tensor,
        weak: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """L_ce and L_sc, from standardized images [B, 3, H, W]. MixUp pairs by `permutation`."""
        mixed = mixup_weight * clean + (1 - mixup_weight) * clean[permutation]
        logits = self.classifier(self.encoder(mixed))
        loss = F.cross_entropy(logits, labels)
        permuted_loss = F.cross_entropy(logits, labels[permutation])
        with torch.no_grad():
            target = self.projector(self.encoder(weak))
        prediction = self.predictor(self.projector(self.encoder(strong)))
        supervised_loss = mixup_weight * loss + (1 - mixup_weight) * permuted_loss
        consistency_loss = -F.cosine_similarity(prediction, target).mean()
        return supervised_loss, consistency_loss
