import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import s3_jax
from s3_jax.cli.flags import parse_arguments
from s3_jax.config.loading import normalize_config, run_name
from s3_jax.config.record import read_record
from s3_jax.data.loading import load_dataset, open_dataset
from s3_jax.data.noise import sample_transition_noise
from s3_jax.runtime.devices import create_local_mesh
from s3_jax.storage.workdir import Workdir
from tests.support.samples import MINIMAL_STEP, create_tiny_config, write_images

MATRIX = ((0.8, 0.2), (0.0, 1.0))
NEXT_DIGIT = np.roll(np.eye(10), 1, axis=1)


def load_noisy_dataset(name, overrides):
    config = normalize_config(s3_jax.get_config(name, overrides))
    return load_dataset(config, open_dataset(config), create_local_mesh())[0]


def parse_matrix_flag(text):
    return parse_arguments(["--config=digits", f"--config.noise.matrix={text}"])[1]["noise.matrix"]


@given(st.integers(2, 6), st.integers(0, 10**6))
def test_each_label_is_drawn_from_its_row(class_count, seed):
    random = np.random.default_rng(seed)
    shape = (class_count, class_count)
    matrix = random.random(shape) * (random.random(shape) < 0.5)
    matrix[np.arange(class_count), random.integers(class_count, size=class_count)] += 1
    matrix /= matrix.sum(axis=1, keepdims=True)
    labels = random.integers(class_count, size=20_000, dtype=np.int32)

    noise = sample_transition_noise(labels, matrix, seed)

    counts = np.zeros(shape)
    np.add.at(counts, (labels, noise.noisy_labels), 1)
    lower, upper = stats.binom.interval(1 - 1e-9, np.bincount(labels)[:, None], matrix)
    assert np.all((lower <= counts) & (counts <= upper))
    assert not counts[matrix == 0].any()


def test_the_matrix_replaces_kind_and_rate_and_leaves_test_labels_unchanged():
    clean = load_noisy_dataset("digits", {"noise.kind": "none"})
    noisy = load_noisy_dataset("digits", {"noise.matrix": NEXT_DIGIT})
    np.testing.assert_array_equal(noisy.train.labels, (clean.train.labels + 1) % 10)
    np.testing.assert_array_equal(noisy.true_labels, clean.train.labels)
    np.testing.assert_array_equal(noisy.test.labels, clean.test.labels)


def test_a_rounded_matrix_gives_noise_that_depends_on_the_seed():
    matrix = np.full((10, 10), 0.099)
    first, repeated, other = (
        load_noisy_dataset("digits", {"noise.matrix": matrix, "seed": seed}).train.labels
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert np.mean(first != other) > 0.8


def test_rows_are_in_the_order_of_the_class_directories(tmp_path):
    write_images(tmp_path)
    overrides = {"data.path": tmp_path, "data.image_size": 8, "data.margin": 0}
    dataset = load_noisy_dataset("custom", overrides | {"noise.matrix": [[0, 1], [0, 1]]})
    assert {dataset.class_names[label] for label in dataset.train.labels} == {"bee"}
    directories = [path.split("/")[0] for path in dataset.table.ids[dataset.train.indices]]
    assert [dataset.class_names[label] for label in dataset.true_labels] == directories


def test_every_input_form_gives_the_same_field_value(tmp_path):
    np.save(tmp_path / "matrix.npy", MATRIX)
    np.savetxt(tmp_path / "numpy.csv", MATRIX)
    (tmp_path / "excel.csv").write_bytes(b"\xef\xbb\xbf0.8,0.2\r\n0,1\r\n,\r\n")
    paths = list(tmp_path.iterdir())
    for value in ([[0.8, 0.2], [0, 1]], np.array(MATRIX), *paths):
        assert s3_jax.get_config("digits", {"noise.matrix": value}).noise.matrix == MATRIX
        config = s3_jax.get_config("digits")
        config.noise.matrix = value
        assert normalize_config(config).noise.matrix == MATRIX
    for text in ("[[0.8,0.2],[0,1]]", *paths):
        assert parse_matrix_flag(text) == MATRIX
    assert parse_matrix_flag("none") is None


def test_different_matrices_get_different_default_workdirs():
    texts = ("[[0.8,0.2],[0,1]]", "[[1,0],[0.2,0.8]]", json.dumps(NEXT_DIGIT.tolist()))
    names = {run_name("digits", {"noise.matrix": parse_matrix_flag(text)}) for text in texts}
    assert len(names) == len(texts)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"noise.matrix": [0.5, 0.5]}, r"shape is \[2\]"),
        ({"noise.matrix": [[1, 0, 0], [0, 1, 0]]}, r"shape is \[2, 3\]"),
        ({"noise.matrix": [[1, 0], [1]]}, "rows differ in length"),
        ({"noise.matrix": [["a", "b"], ["c", "d"]]}, "not all real numbers"),
        ({"noise.matrix": "[[1,0],[0,1]"}, "K x K matrix such as"),
        ({"noise.matrix": "absent.csv"}, "'absent.csv': No such file"),
        ({"noise.matrix": [[1, 0], [-0.1, 1.1]]}, r"from 0 to 1; got -0.1 at \[1, 0\]"),
        ({"noise.matrix": [[1, np.nan], [0, 1]]}, r"got nan at \[0, 1\]"),
        ({"noise.matrix": [[1, 0], [0.5, 0.4]]}, r"index 1 sums to 0.9\.$"),
        ({"noise.matrix": [[0.8, 0], [0.2, 1]]}, "sums to 0.8.*transpose"),
        ({"noise.matrix": MATRIX}, r"10 x 10.*\[0, 1, 2, .*9\]; got 2 x 2"),
        ({"noise.matrix": NEXT_DIGIT, "noise.file": "run"}, "Set only one"),
        ({"noise.matrix": NEXT_DIGIT, "noise.open_ratio": 0.5}, "open_ratio must be 0"),
    ],
)
def test_an_invalid_matrix_raises_user_error(overrides, message):
    with pytest.raises(s3_jax.UserError, match=message):
        load_noisy_dataset("digits", overrides)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("header.csv", b"ant,bee\n1,0\n0,1\n"),
        ("numeric_header.csv", b"0,1\n1,0\n0,1\n"),
        ("decimal_commas.csv", b"0,8;0,2\n0;1\n"),
        ("empty.csv", b""),
        ("empty.npy", b""),
        ("text.npy", b"1,0\n0,1\n"),
    ],
)
def test_an_invalid_file_raises_user_error(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(s3_jax.UserError, match=f"^noise.matrix must be .*{name}"):
        parse_matrix_flag(tmp_path / name)


def test_a_run_resumes_from_its_stored_numbers_after_the_file_changes(tmp_path, single_device):
    file, workdir = tmp_path / "matrix.npy", tmp_path / "run"
    np.save(file, NEXT_DIGIT)

    def stop_training(metrics):
        raise SystemExit

    with pytest.raises(SystemExit):
        s3_jax.train(
            create_tiny_config(MINIMAL_STEP | {"noise.matrix": file}),
            workdir,
            on_epoch=stop_training,
        )
    np.save(file, np.eye(10))
    with pytest.raises(s3_jax.UserError, match="another config: noise.matrix"):
        s3_jax.train(create_tiny_config(MINIMAL_STEP | {"noise.matrix": file}), workdir)

    stored = json.loads((workdir / "config.json").read_text())["config"]["noise"]["matrix"]
    assert stored == NEXT_DIGIT.tolist()
    epochs = []
    s3_jax.train(read_record(Workdir(workdir)).config, workdir, on_epoch=epochs.append)
    assert len(epochs) == 2
