"""Among integer labels, -1 means unlabelled, or is rejected where it could be a class."""

import numpy as np
import pytest

import s3_jax
from tests.support.samples import MINIMAL_STEP, create_clusters, create_tiny_config, write_images

OVERRIDES = MINIMAL_STEP | {
    "epochs": 1,
    "data.limit": None,
    "noise.kind": "none",
    "data.validation_share": 0,
}
AMBIGUOUS_CLASSES = [(-1, 1), (-1, 0, 1), (-2, -1, 0, 1, 2)]


def write_table(root, labels):
    ids, _, _ = write_images(root)
    rows = "".join(f"{sample_id},{label}\n" for sample_id, label in zip(ids, labels, strict=True))
    (root / "table.csv").write_text(f"path,label\n{rows}")
    return root / "table.csv"


def test_audit_and_select_ignore_unlabelled_rows():
    features, labels, true_labels = create_clusters(0, 300, 3, noise_rate=0.2)
    is_labelled = np.arange(300) % 4 != 0
    masked = np.where(is_labelled, labels, -1)
    result = s3_jax.audit(features, masked)
    expected = s3_jax.audit(features[is_labelled], labels[is_labelled])

    assert result.classes.tolist() == [0, 1, 2]
    assert result.error_rate == expected.error_rate
    np.testing.assert_array_equal(result.verdict[is_labelled], expected.verdict)
    assert set(result.verdict[~is_labelled]) == {"unlabelled"}
    assert not result.flagged[~is_labelled].any()
    assert np.mean(result.suggested[~is_labelled] == true_labels[~is_labelled]) > 0.95

    is_clean = s3_jax.select(features, masked, k=10)
    assert not is_clean[~is_labelled].any()
    np.testing.assert_array_equal(
        is_clean[is_labelled], s3_jax.select(features[is_labelled], labels[is_labelled], k=10)
    )


@pytest.mark.parametrize("classes", AMBIGUOUS_CLASSES)
def test_ambiguous_minus_one_raises_user_error(classes, tmp_path):
    labels = np.resize(classes, 60)
    features = create_clusters(0, 60, 2)[0]
    images = np.zeros((60, 8, 8), np.uint8)
    for call in (
        lambda: s3_jax.audit(features, labels),
        lambda: s3_jax.select(features, labels),
        lambda: s3_jax.train(create_tiny_config(), tmp_path / "run", (images, labels)),
        lambda: s3_jax.audit_images(write_table(tmp_path, labels), tmp_path / "run"),
    ):
        with pytest.raises(s3_jax.UserError, match="-1 could be a class"):
            call()
    assert "-1" in s3_jax.audit(features, labels.astype(str)).classes


def test_table_rows_with_minus_one_are_skipped(tmp_path):
    table = write_table(tmp_path, np.resize(["-1", "0", "1", "2", "-1.0", "10"], 60))
    examples = s3_jax.examples(s3_jax.get_config("custom", {"data.path": table, **OVERRIDES}))
    assert list(examples.labels.values()) == ["0", "1", "2", "10"] * 10


def test_training_and_evaluation_skip_unlabelled_images(tmp_path, single_device):
    _, images, _ = write_images(tmp_path, image_count=80)
    labels = np.arange(80) % 4 - 1
    run = s3_jax.train(create_tiny_config(OVERRIDES), tmp_path / "run", (images[:60], labels[:60]))
    assert run.class_names == [0, 1, 2]
    assert {row["id"]: row["given_label"] for row in run.labels} == {
        index: labels[index] for index in range(60) if index % 4
    }
    assert (run.workdir / "skipped.csv").read_text().count("means unlabelled") == 15
    assert run.evaluate((images[60:], labels[60:]))["test_size"] == 15


def test_stored_run_with_the_class_minus_one_resumes(tmp_path, monkeypatch, single_device):
    _, images, _ = write_images(tmp_path, image_count=80)
    labels = np.arange(80) % 4 - 1
    arguments = create_tiny_config(OVERRIDES), tmp_path / "run", (images[:60], labels[:60])
    with monkeypatch.context() as patch:
        patch.setattr("s3_jax.data.loading.drop_unlabelled", lambda table, _: table)
        s3_jax.train(*arguments)
    run = s3_jax.train(*arguments)
    assert run.class_names == [-1, 0, 1, 2]
    assert run.evaluate((images[60:], labels[60:]))["test_size"] == 20
