"""Checkpoints of transformers and timm, on the Hugging Face hub or in a directory, as encoders."""
