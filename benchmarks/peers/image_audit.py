"""An audit as a PyTorch user would write it: transformers' DINOv2-small, then cleanlab.

python -m benchmarks.peers.image_audit DATA RESULT.json    # DATA has train/ and test/
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cleanlab.classification import CleanLearning
from PIL import Image, ImageOps
from sklearn.preprocessing import normalize
from transformers import AutoModel

_IMAGE_SIZE = 224
_BATCH_SIZE = 8
_PIXEL_MEAN, _PIXEL_STD = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def read_pixels(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(ImageOps.fit(image.convert("RGB"), (_IMAGE_SIZE, _IMAGE_SIZE)))


@torch.inference_mode()
def embed_files(paths: list[Path]) -> np.ndarray:
    model, outputs = AutoModel.from_pretrained("facebook/dinov2-small").eval(), []
    for start in range(0, len(paths), _BATCH_SIZE):
        pixels = torch.as_tensor(np.stack([*map(read_pixels, paths[start : start + _BATCH_SIZE])]))
        inputs = ((pixels / 255 - _PIXEL_MEAN) / _PIXEL_STD).permute(0, 3, 1, 2)
        outputs.append(model(inputs).pooler_output.numpy().copy())
    return np.concatenate(outputs)


def audit_features(
    features: np.ndarray, ids: np.ndarray, labels: np.ndarray, is_training: np.ndarray
) -> dict[str, Any]:
    """CleanLearning with its default classifier: the flagged training ids and the test accuracy."""
    features, labels = normalize(features), np.unique(labels, return_inverse=True)[1]
    model = CleanLearning(seed=0, find_label_issues_kwargs={"n_jobs": 1})
    model.fit(features[is_training], labels[is_training])
    return {
        "flagged_ids": ids[is_training][model.get_label_issues()["is_label_issue"]].tolist(),
        "accuracy": model.score(features[~is_training], labels[~is_training]),
    }


def main(data: Path, result_path: Path) -> None:
    paths = sorted(data.glob("*/*/*"))
    ids = np.array([path.relative_to(data).as_posix() for path in paths])
    labels = np.array([path.parent.name for path in paths])
    result = audit_features(embed_files(paths), ids, labels, np.char.startswith(ids, "train/"))
    result_path.write_text(json.dumps(result))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
