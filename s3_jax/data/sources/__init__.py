"""One module for each source of labelled images. Importing a module registers its sources."""

from s3_jax.data.sources import arrays, cifar, cifar_n, custom, digits, published  # noqa: F401
from s3_jax.data.sources.registry import SOURCES, has_official_splits, open_source, register_source

__all__ = ["SOURCES", "has_official_splits", "open_source", "register_source"]
