"""Batched prediction, embeddings and their cache."""
