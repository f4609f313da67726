"""The paper's ANIMAL-10N run, for which it reports 88.5%.

python main.py --config=configs/animal10n.py --config.data.path=DIRECTORY
"""

from ml_collections import ConfigDict

from s3_jax.config import real_world_config


def get_config() -> ConfigDict:
    config = real_world_config()
    config.data.source = "animal10n"
    config.data.image_size = 64
    config.data.margin = 0
    config.data.standardize = False
    config.epochs = 100
    config.model.encoder = "vgg19"
    config.augment.pad = 8
    config.augment.policy = "cifar10"
    return config
