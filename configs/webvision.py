"""The paper's run on WebVision's first 50 classes: 80.1%, and 74.8% on ILSVRC12.

python main.py --config=configs/webvision.py --config.data.path=DIRECTORY
"""

from ml_collections import ConfigDict

from s3_jax.config import real_world_config


def get_config() -> ConfigDict:
    config = real_world_config()
    config.data.source = "webvision"
    config.epochs = 150
    config.batch_size = 64
    config.model.encoder = "resnet18"
    config.model.head_output = 256
    config.optimizer.weight_decay = 1e-4
    return config
