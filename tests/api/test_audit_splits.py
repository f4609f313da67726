import numpy as np

from s3_jax.api.audit_splits import audit_splits
from s3_jax.data.fingerprints import HASH_ONLY
from s3_jax.data.sample_table import Sample, SampleTable
from tests.support.synthetic_features import create_overlapping_classes


def test_test_split_duplicate_gets_the_training_samples_suggestion():
    features, labels = create_overlapping_classes(0, [200] * 3, spread=0.3)
    features = np.concatenate([features, features[::6]]).astype(np.float32)
    labels = np.concatenate([labels, (labels[::6] + np.arange(100)) % 3])
    splits = ["train"] * 600 + ["test"] * 100
    samples = SampleTable.from_samples(
        Sample(str(index), labels[index], "", splits[index]) for index in range(700)
    )
    fingerprints = np.arange(700, dtype="<u8").view(HASH_ONLY)  # only the features show duplicates
    result, training_result, *_ = audit_splits(features, fingerprints, samples, np.zeros(700, bool))

    verdicts = result.verdicts
    np.testing.assert_array_equal(verdicts.suggested[:600], training_result.verdicts.suggested)
    np.testing.assert_array_equal(verdicts.suggested[600:], verdicts.suggested[:600:6])
    np.testing.assert_array_equal(verdicts.flagged, verdicts.suggested != labels)
