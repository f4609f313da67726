import numpy as np
import pytest
from scipy.special import softmax

from s3_jax.auditing.noise_floor import estimate_noise_floor


@pytest.mark.parametrize("seed", range(3))
def test_errors_that_grow_towards_the_boundary_have_a_floor_if_the_classes_are_separated(seed):
    random, truth = np.random.default_rng(seed), np.arange(5000) % 10
    logits = random.normal(6, 2, (5000, 1)) * np.eye(10)[truth] + random.normal(size=(5000, 10))
    annotated = random.multinomial(1, softmax(logits / 2, axis=1)).argmax(axis=1)
    noisy_floor, clean_floor = (
        estimate_noise_floor(logits.astype(np.float32), labels, np.log(np.full(10, 0.1)), True)
        for labels in (annotated, truth)
    )
    assert noisy_floor > np.mean(annotated != truth) / 4
    assert clean_floor < 0.001
