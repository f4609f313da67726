"""The table and the report of an `Audit`."""

import base64
import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import s3_jax
from tests.support.samples import write_images


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Sample 0 is unlabelled, and sample 5 is a reddish image that is labelled as bluish."""
    root = tmp_path_factory.mktemp("insects")
    ids, images, names = write_images(root)
    labels = np.where(names == "ant", 3, 7)
    labels[[0, 5]] = -1, 7
    audit = s3_jax.audit(images[:, :2, :2].reshape(60, -1), labels)
    return audit, labels, images, [root / id for id in ids]


def test_table_has_a_row_for_each_sample_in_order(inputs):
    audit, labels, _, _ = inputs
    table = audit.to_pandas()
    assert table.given_label.tolist() == labels.tolist()
    assert table.suggested_label.tolist() == [3] * 30 + [7] * 30
    assert table.verdict[table.verdict != "ok"].to_dict() == {0: "unlabelled", 5: "mislabelled"}
    assert table.error_probability.idxmax() == 5


@pytest.mark.parametrize("kind", ["array", "Pillow", "paths"])
def test_report_shows_the_flagged_image_first(kind, inputs, tmp_path, monkeypatch):
    audit, _, images, paths = inputs
    pages = []
    monkeypatch.setattr("s3_jax.api.audit_report.write_report", lambda *page: pages.append(page))
    sources = {"array": images, "Pillow": list(map(Image.fromarray, images)), "paths": paths}[kind]
    audit.write_report(sources, tmp_path / "page.html")
    ((_, data, read_thumbnails),) = pages
    flagged = np.flatnonzero(data.verdicts)
    assert data.samples.ids[flagged].tolist() == [str(paths[5]) if kind == "paths" else "5"]
    np.testing.assert_array_equal(read_thumbnails(flagged, 64), images[5:6])


def test_report_is_written_with_the_names_of_the_files(inputs, tmp_path):
    audit, _, _, paths = inputs
    report = audit.write_report(paths, tmp_path / "page.html")
    assert list(tmp_path.iterdir()) == [Path(report)]
    encoded_table = re.search(r"H4sI[\w+/=]+", Path(report).read_text())[0]  # gzip's magic number
    assert paths[5].name.encode() in gzip.decompress(base64.b64decode(encoded_table))


def test_invalid_images_or_path_raise_user_error(inputs, tmp_path):
    audit, _, images, paths = inputs
    for sources, path, message in [
        (images[1:], "page.html", "each of the 60 samples"),
        (images / 255, "page.html", "integers from 0 to 255"),
        ([*paths[:-1], "absent.png"], "page.html", "such as absent.png"),
        (images, "labels.csv", "ends in .html"),
    ]:
        with pytest.raises(s3_jax.UserError, match=message):
            audit.write_report(sources, tmp_path / path)
