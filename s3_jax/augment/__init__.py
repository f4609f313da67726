"""Augmentation of uint8 batches [B, H, W, 3], as pure functions that run inside `jit`.

A per-image choice between operations computes all of them. AutoAugment's 14 operations are
therefore grouped into three families: an affine warp, a lookup table and a blend. Each runs once
per batch with per-image parameters, and is the identity for the operations of another family.
A CPU instead loops over the images, and computes only each one's own operations.
"""
