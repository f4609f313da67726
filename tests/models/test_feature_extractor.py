import jax
import jax.numpy as jnp
import numpy as np

from s3_jax.inference.predictor import HostPredictor
from s3_jax.models.factory import build_feature_extractor
from s3_jax.models.initialization import initialize_variables, load_extractor_variables
from s3_jax.models.network import Network
from s3_jax.models.pretrained import PIXEL_MEAN, PIXEL_STD
from tests.support.oracles import torch_encoders


def test_features_match_pytorch_with_or_without_head_variables(four_devices):
    images = np.random.default_rng(0).integers(256, size=(7, 32, 32, 3), dtype=np.uint8)
    expected = torch_encoders.compute_resnet_features("timm/resnet18.a1_in1k", images)
    extractor = build_feature_extractor("resnet18", jnp.float32)
    encoder_variables = load_extractor_variables(extractor, 32)
    assert [list(modules) for modules in encoder_variables.values()] == [["encoder"]] * 2

    network = Network("resnet18", 64, 2, 256, 128, PIXEL_MEAN, PIXEL_STD, jnp.float32)
    network_variables = initialize_variables(network, (32, 32, 3), 0, pretrained=True)
    for collection, modules in encoder_variables.items():
        stored = network_variables[collection]["encoder"]
        jax.tree.map(np.testing.assert_array_equal, modules["encoder"], stored)

    predictor = HostPredictor(extractor.apply, four_devices, max_batch_size=4)
    batches = list(predictor.predict_batches(network_variables, [images[:1], images[1:]], 7))
    assert list(map(len, batches)) == [4, 3]
    np.testing.assert_allclose(np.concatenate(batches), expected, atol=1e-3)
