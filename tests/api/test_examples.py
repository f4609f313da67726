"""The notebook helpers: `examples`, `plot_pictures` and `plot_curves`."""

import numpy as np
import pytest

import s3_jax
from s3_jax.data.sources.digits import load_digits


def test_examples_have_noisy_and_true_labels():
    digits = load_digits()
    examples = s3_jax.examples(s3_jax.get_config("digits", {"noise.rate": 0.8}))
    given_labels = np.array([examples.labels[sample_id] for sample_id in examples.ids])
    true_labels = np.array([examples.true_labels[sample_id] for sample_id in examples.ids])
    np.testing.assert_array_equal(true_labels, np.array(digits.class_names)[digits.true_labels])
    assert np.mean(given_labels != true_labels) == pytest.approx(0.72, abs=0.04)
    np.testing.assert_array_equal(examples.pictures([5, 2]), digits.arrays["train"][[5, 2]])


def test_captions_are_not_parsed_as_mathtext():
    images = np.zeros((2, 4, 4, 3), np.uint8)
    captions = [r"$\nonsense$", "b"]
    figure = s3_jax.plot_pictures(images, captions)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert [axes.get_title() for axes in figure.axes if axes.images] == captions


def test_curves_show_each_runs_accuracy():
    rows = [{"epoch": epoch, "loss": 1.0, "test_accuracy": epoch / 4} for epoch in (1, 2, 3)]
    lines = s3_jax.plot_curves({"long": rows, "short": rows[:1]}).axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [[0.25, 0.5, 0.75], [0.25]]
