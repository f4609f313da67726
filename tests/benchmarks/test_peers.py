"""The PyTorch peers must implement the paper's algorithm for their timings to be comparable."""

import numpy as np
import pytest
import torch
from PIL import Image

import s3_jax
from benchmarks.peers import pillow_ops, torch_views
from benchmarks.peers.tuned import TunedPeer
from benchmarks.peers.usual import UsualPeer
from benchmarks.synthetic_data import create_random_cifar
from s3_jax.augment.operations import Op, get_magnitude
from tests.support.augmentation_images import create_varied_images
from tests.support.samples import create_clusters


@pytest.mark.parametrize("op", Op, ids=lambda op: op.name)
def test_torch_operation_matches_pillow(op):
    images = create_varied_images(32, 32)[:2]
    actual = torch_views.apply_operation(
        torch.tensor(images).permute(0, 3, 1, 2).float(),
        torch.full([2], op.value),
        torch.full([2], float(get_magnitude(op, 6))),
    )
    expected = np.stack(
        [pillow_ops.apply_operation(Image.fromarray(image), op.name, 6, 1) for image in images]
    )
    mean_error = np.abs(actual.permute(0, 2, 3, 1).numpy() - expected).mean()
    # The peer's shear uses nearest-neighbour interpolation, and Pillow's is bicubic.
    assert mean_error < (5 if op in (Op.SHEAR_X, Op.SHEAR_Y) else 1)


@pytest.mark.parametrize("peer_class", [UsualPeer, TunedPeer])
def test_peer_selects_the_same_clean_set_and_updates_its_parameters(peer_class, monkeypatch):
    monkeypatch.setattr("benchmarks.peers.epoch.NEIGHBOUR_COUNT", 9)
    monkeypatch.setattr("benchmarks.peers.usual.count_usable_cores", lambda: 0)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # narrow layers have hung with it
    features, labels, _ = create_clusters(0, 100, 4)
    data = create_random_cifar(100, 100)
    with torch.compiler.set_stance("force_eager"):
        peer = peer_class({**data, "train": (data["train"][0], labels.astype(int))}, 16, 16)
        peer.select_samples(torch.tensor(features), torch.full((100, 100), 0.01))
        np.testing.assert_array_equal(peer.is_clean, s3_jax.select(features, labels, k=9))

        initial_parameters = [weights.detach().clone() for weights in peer.model.parameters()]
        stages = peer.time_stages(0.01, 0.01)
    assert list(stages) == ["sweep", "select", "steps", "test"]
    final_parameters = list(peer.model.parameters())
    assert all(weights.isfinite().all() for weights in final_parameters)
    assert not torch.equal(initial_parameters[0], final_parameters[0])
