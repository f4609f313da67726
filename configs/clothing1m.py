"""The paper's Clothing1M run, for which it reports 74.9%.

python main.py --config=configs/clothing1m.py --config.data.path=DIRECTORY
"""

from ml_collections import ConfigDict

from s3_jax.config import real_world_config


def get_config() -> ConfigDict:
    config = real_world_config()
    config.data.source = "clothing1m"
    config.data.epoch_size = 32_000
    config.epochs = 80
    config.batch_size = 32
    config.model.encoder = "resnet50"
    config.model.pretrained = True
    config.model.head_hidden = config.model.head_output = 512
    config.model.head_std = 0.001
    config.optimizer.schedule = "step"
    config.optimizer.final_fraction = 0.1
    config.optimizer.weight_decay = 1e-3
    return config
