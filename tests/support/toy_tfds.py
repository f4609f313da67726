"""Small TFDS data sets. Importing this module registers `toy_birds`."""

import numpy as np
import tensorflow_datasets as tfds

from tests.support.encoded_images import encode_image

CLASS_NAMES = ["owl", "ant", "emu"]
PIXELS = np.random.default_rng(0).integers(256, size=(40, 6, 5, 3), dtype=np.uint8)
tfds.core.utils.gcs_utils._is_gcs_disabled = True  # tests also call TFDS directly


def encode_png(index):
    return encode_image(PIXELS[index])


def register_dataset(name, features, splits, supervised_keys=None, configs=()):
    """Add a data set to TFDS's registry. `splits` is called with the name of the chosen config."""

    def create_info(self):
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=supervised_keys,
        )

    def create_generators(self, _):
        return {
            key: enumerate(records) for key, records in splits(self.builder_config_name).items()
        }

    attributes = {
        "__module__": __name__,
        "VERSION": tfds.core.Version("1.2.0"),
        "BUILDER_CONFIGS": [tfds.core.BuilderConfig(name=config) for config in configs],
        "_info": create_info,
        "_split_generators": create_generators,
        "_generate_examples": None,
    }
    type(name, (tfds.core.GeneratorBasedBuilder,), attributes)


def create_bird_splits(config):
    def create_records(split, labels, first_index=0):
        return [
            {
                "id": f"{split}_{index}",
                "photo": encode_png(first_index + index),
                "mask": encode_png(0),
                "kind": label,
                "group": 0,
            }
            for index, label in enumerate(labels)
        ]

    return {
        "train": create_records("train", [i % 3 for i in range({"many": 30, "few": 4}[config])]),
        "dev": create_records("dev", [2, -1, 0], first_index=30),
        "test": create_records("test", [-1, -1]),
        "extra": create_records("extra", [1]),
    }


register_dataset(
    "ToyBirds",
    {
        "id": tfds.features.Text(),
        "photo": tfds.features.Image(),
        "mask": tfds.features.Image(),
        "kind": tfds.features.ClassLabel(names=CLASS_NAMES),
        "group": tfds.features.ClassLabel(num_classes=2),
    },
    create_bird_splits,
    ("photo", "kind"),
    configs=("many", "few"),
)
