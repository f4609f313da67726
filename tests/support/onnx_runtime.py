"""Runs an exported classifier.onnx in a process that cannot import JAX."""

import json
import subprocess
import sys

import numpy as np

SCRIPT = """
import json, sys
sys.modules["jax"] = sys.modules["s3_jax"] = sys.modules["onnx"] = None  # importing one now fails
import numpy as np, onnxruntime
session, images = onnxruntime.InferenceSession(sys.argv[1]), np.load(sys.argv[2])
outputs = [session.run(["probabilities"], {"images": batch})[0] for batch in np.split(images, [1])]
class_names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
print(json.dumps([np.vstack(outputs).tolist(), class_names]))
"""


def assert_onnx_export_matches(run, images, directory, tolerance=1e-4):
    """In batches of 1 and of all other `images`."""
    model = run.export(directory, "onnx") / "classifier.onnx"
    np.save(directory / "images.npy", images)
    command = [sys.executable, "-c", SCRIPT, model, directory / "images.npy"]
    probabilities, class_names = json.loads(subprocess.check_output(command))
    expected = run.probabilities(images)
    assert expected.max(axis=1).min() < 0.99  # saturated probabilities would hide an error
    np.testing.assert_allclose(probabilities, expected, atol=tolerance)
    assert [class_names[index] for index in np.argmax(probabilities, 1)] == list(
        run.predict(images)
    )
