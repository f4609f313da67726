"""The weak and strong views of a whole batch on the device. Pixels are floats, [B, 3, H, W]."""

import torch
import torch.nn.functional as F

from s3_jax.augment.operations import Op
from s3_jax.augment.policies import CIFAR10, tabulate_policy

POLICY_TABLE = torch.from_numpy(tabulate_policy(CIFAR10))


def create_weak_views(images: torch.Tensor) -> torch.Tensor:
    batch_size, _, image_size, _ = images.shape
    device = images.device
    offsets = torch.arange(image_size, device=device)
    rows, columns = torch.randint(9, (2, batch_size, 1), device=device) + offsets
    is_flipped = torch.rand(batch_size, 1, device=device) < 0.5
    columns = torch.where(is_flipped, columns.flip(1), columns)
    image_indices = torch.arange(batch_size, device=device)[:, None, None]
    padded = F.pad(images, (4, 4, 4, 4))
    return padded[image_indices, :, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)


def apply_auto_augment(images: torch.Tensor, policy_table: torch.Tensor) -> torch.Tensor:
    sub_policy_indices = torch.randint(len(policy_table), (len(images),), device=images.device)
    for op, probability, magnitude, is_signed in policy_table[sub_policy_indices].permute(1, 2, 0):
        op = op * (torch.rand_like(probability) < probability)
        is_negated = is_signed * torch.rand_like(probability) > 0.5
        images = apply_operation(images, op, torch.where(is_negated, -magnitude, magnitude))
    return images


def apply_operation(
    images: torch.Tensor, op: torch.Tensor, magnitude: torch.Tensor
) -> torch.Tensor:
    op, magnitude = op.view(-1, 1, 1, 1), magnitude.view(-1, 1, 1, 1)
    for apply_family in (_apply_warp, _map_tones, _apply_enhancement):
        images = apply_family(images, op, magnitude)
    return images


def _apply_warp(images: torch.Tensor, op: torch.Tensor, magnitude: torch.Tensor) -> torch.Tensor:
    """Nearest-neighbour interpolation even for shear, which is cheaper than the paper's bicubic."""
    shear_x, shear_y, shift_x, shift_y, degrees = (
        magnitude * (op == warp.value)
        for warp in (Op.SHEAR_X, Op.SHEAR_Y, Op.TRANSLATE_X, Op.TRANSLATE_Y, Op.ROTATE)
    )
    image_size = images.shape[-1]
    centres = (torch.arange(image_size, device=images.device) + 0.5) * 2 / image_size - 1
    x, y = centres.view(1, 1, -1, 1), centres.view(1, -1, 1, 1)
    angle = degrees.deg2rad()
    source_x = angle.cos() * x - angle.sin() * y + shear_x * (y + 1) + 2 * shift_x
    source_y = angle.sin() * x + angle.cos() * y + shear_y * (x + 1) + 2 * shift_y
    grid = torch.cat([source_x, source_y], -1)
    return F.grid_sample(images - 128, grid, "nearest", "zeros", False) + 128


def _map_tones(images: torch.Tensor, op: torch.Tensor, magnitude: torch.Tensor) -> torch.Tensor:
    minimum, maximum = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    values = images.flatten(2).long()
    ones = torch.ones_like(images).flatten(2)
    histogram = images.new_zeros(len(images), 3, 256).scatter_add(2, values, ones)
    counts_below = (histogram.cumsum(2) - histogram).gather(2, values).view(images.shape)
    step = counts_below.amax((2, 3), keepdim=True) // 255
    bin_width = 2 ** (8 - magnitude.clamp(0, 8))
    stretched = (images - minimum) * 255 // (maximum - minimum).clamp(min=1)
    cases = {
        Op.INVERT: 255 - images,
        Op.POSTERIZE: images // bin_width * bin_width,
        Op.SOLARIZE: torch.where(images < magnitude, images, 255 - images),
        Op.AUTOCONTRAST: torch.where(maximum > minimum, stretched, images),
        Op.EQUALIZE: torch.where(step > 0, (counts_below + step // 2) // step.clamp(min=1), images),
    }
    return _select_by_operation(op, cases, images).clamp(0, 255)


def _apply_enhancement(
    images: torch.Tensor, op: torch.Tensor, magnitude: torch.Tensor
) -> torch.Tensor:
    grey = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
    interior = images[..., 1:-1, 1:-1]
    smoothed = images + F.pad((F.avg_pool2d(images, 3, 1) - interior) * 9 / 13, (1, 1, 1, 1))
    cases = {
        Op.COLOR: grey,
        Op.CONTRAST: grey.mean((2, 3), keepdim=True),
        Op.BRIGHTNESS: torch.zeros_like(grey),
        Op.SHARPNESS: smoothed,
    }
    degenerate = _select_by_operation(op, cases, images)
    return (images + magnitude * (images - degenerate)).clamp(0, 255).floor()


def _select_by_operation(
    op: torch.Tensor, cases: dict[Op, torch.Tensor], images: torch.Tensor
) -> torch.Tensor:
    for case, value in cases.items():
        images = torch.where(op == case.value, value, images)
    return images
