"""Your own images: class directories, a table of paths and labels, a TFDS set, or arrays.

python main.py --config=configs/custom.py --config.data.path=DIRECTORY_OR_TABLE
"""

from ml_collections import ConfigDict

from s3_jax.config import FIELDS, default_config, override
from s3_jax.fields import AUTO


def get_config() -> ConfigDict:
    config = default_config()
    config.data.source = "custom"
    return override(config, {name: AUTO for name, field in FIELDS.items() if field.follows_data})
