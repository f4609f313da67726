"""A program that embeds s3-jax, and prints the settings that each import or call leaves changed."""

import json
import logging
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import requests  # noqa: F401 (on import, these three add filters for their own warnings)
import scipy.sparse
import scipy.special  # noqa: F401
from PIL import Image
from tqdm import tqdm

import s3_jax


def get_settings():
    Image.init()
    return {
        **jax.config.values,
        "pixel_limit": Image.MAX_IMAGE_PIXELS,
        "image_formats": sorted(Image.OPEN),
        "warning_filters": list(warnings.filters),
        "root_logger": (logging.root.level, list(logging.root.handlers)),
        "tqdm_lock": tqdm.get_lock(),
    }


def is_dispatch_asynchronous():
    """A matrix product is too costly for XLA to run inline, unless dispatch is synchronous."""
    multiply = jax.jit(lambda x: x @ x @ x @ x)
    matrix = jax.device_put(np.eye(1500, dtype=np.float32))
    results = (multiply(matrix.block_until_ready()).is_ready() for _ in range(5))
    return not all(results)


def main(directory):
    changes = {}

    def record_changes(name, function):
        before = get_settings()
        result = function()
        after = get_settings()
        changes[name] = [key for key in before if before[key] != after[key]]
        return result

    record_changes("import", lambda: [getattr(s3_jax, name) for name in s3_jax.__all__])
    features = np.random.default_rng(0).normal(size=(40, 4))
    labels = np.arange(40) % 2
    record_changes("audit", lambda: s3_jax.audit(features, labels))
    record_changes("select", lambda: s3_jax.select(features, labels, k=3))
    overrides = {"data.path": directory / "table.csv", "epochs": 1, "model.width": 4}
    config = s3_jax.get_config("custom", overrides | {"mixup.alpha": 0, "consistency.weight": 0})
    record_changes("examples", lambda: s3_jax.examples(config))
    record_changes("train", lambda: s3_jax.train(config, directory / "run"))
    run = record_changes("load", lambda: s3_jax.load(directory / "run"))
    record_changes("predict", lambda: run.predict_files(directory / "images"))
    record_changes("evaluate", run.evaluate)
    record_changes("export", run.export)
    audit_arguments = (directory / "images", directory / "audit", "resnet18", 32)
    audit = record_changes("audit_images", lambda: s3_jax.audit_images(*audit_arguments))
    record_changes("audit export", audit.export)

    cache_directory = directory / "cache/s3-jax/compiled"
    entries = set(cache_directory.iterdir())
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    is_asynchronous = is_dispatch_asynchronous()
    host_entry_count = len(set(cache_directory.iterdir()) - entries)
    print(json.dumps([changes, is_asynchronous, host_entry_count]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
