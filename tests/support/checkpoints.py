"""Encoders from checkpoints, outside a run."""

import re

import jax
import numpy as np
from PIL import Image

from s3_jax.config.schema import validate_config
from s3_jax.models.checkpoints.pinning import pin_encoder
from s3_jax.models.factory import build_feature_extractor
from s3_jax.models.initialization import load_extractor_variables
from s3_jax.storage.workdir import Workdir
from tests.support.paths import ROOT
from tests.support.scenes import create_scene


def pin_name(encoder, workdir=None):
    """`workdir` is only read. By default it is the checkpoint's directory, which has no record."""
    config = validate_config({"model.encoder": encoder})
    return pin_encoder(config, Workdir(workdir or encoder)).model.encoder


def create_images(count, height, width):
    scenes = (create_scene(1000 + index, index % 3) for index in range(count))
    return np.stack([scene.resize((width, height)) for scene in scenes])


def compute_features(encoder_name, images):
    extractor = build_feature_extractor(encoder_name, np.float32)
    return jax.jit(extractor.apply)(load_extractor_variables(extractor, images.shape[1]), images)


def classify_with_transformers(directory, images):
    """The probabilities that the manual's function gives for an export."""
    page = (ROOT / "docs/guides/encoders.md").read_text()
    names = {}
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], names)
    return names["load_classifier"](directory)(list(map(Image.fromarray, images))).numpy()
