"""Count the selections (Eq. 2) that change at an accelerator's default matmul precision.

python -m benchmarks.search_precision WORKDIR
"""

import argparse
import json

import jax
import jax.numpy as jnp
import numpy as np

import s3_jax
from s3_jax.config.schema import validate_config
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.method.normalization import normalize_l2
from s3_jax.method.selection import select_clean
from s3_jax.runtime.devices import create_local_mesh

MANTISSA_BITS = {"tensorfloat32 (a GPU's default)": 10, "bfloat16 (a TPU's default)": 7}


def main(workdir: str) -> dict[str, int]:
    run = s3_jax.load(workdir)
    config = validate_config(run.config)
    train = load_dataset(config, open_dataset(config), create_local_mesh())[0].train
    labels = train.labels
    features = run.features(np.asarray(train.images))
    k = config.select.k
    exact = s3_jax.select(features, labels, k)

    report = {"samples": len(labels), "selected": int(exact.sum())}
    for name, bits in MANTISSA_BITS.items():
        rounded_features = jax.lax.reduce_precision(normalize_l2(jnp.asarray(features)), 8, bits)
        clean = select_clean(
            _find_neighbours(rounded_features, k), jnp.asarray(labels), len(run.class_names), 1.0
        )
        report[f"changed by {name}"] = int(np.sum(exact != clean))
    return report


def _find_neighbours(rounded_features: jax.Array, k: int) -> jax.Array:
    """s3-jax's own search would L2-normalize the rounded features again."""

    def search_sample(index: jax.Array) -> jax.Array:
        similarity = (
            jnp.matmul(rounded_features, rounded_features[index], precision="highest")
            .at[index]
            .set(2.0)
        )
        return jax.lax.top_k(similarity, k)[1]

    return jax.lax.map(search_sample, jnp.arange(len(rounded_features)), batch_size=1000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir")
    print(json.dumps(main(parser.parse_args().workdir), indent=2))
