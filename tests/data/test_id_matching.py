import os
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from s3_jax import Sample, UserError
from s3_jax.data.id_matching import UNMATCHED, list_unique_ids, match_ids
from s3_jax.data.sample_table import SampleTable

IDS = ["ant/1.jpg", "ant/2.jpg", "bee/3.jpg", "bee/sub/é.png"]
NUMBERED_IDS = ["ant/1.jpg", "ant/2.jpg", "bee/1.jpg", "bee/2.jpg"]
CONVENTIONS = {
    "id": str,
    "absolute": lambda id: f"/data/insects/{id}",
    "working directory": lambda id: os.path.relpath(f"/data/insects/{id}"),
    "parent": lambda id: f"./insects//{id}",
    "other machine": lambda id: f"/content/drive/{id}",
    "Windows": lambda id: f"C:/insects/{id}".replace("/", "\\"),
    "macOS": lambda id: unicodedata.normalize("NFD", id),
    "file name": os.path.basename,
    "stem": lambda id: os.path.basename(id).split(".")[0],
    "no extension": lambda id: id.split(".")[0],
}


def create_table(ids, root="/data/insects"):
    return SampleTable.from_samples(Sample(id, id[:3], f"{root}/{id}") for id in ids)


def match(ids, table):
    return match_ids(ids, np.arange(len(ids))[:, None], table).tolist()


@pytest.mark.parametrize("convention", CONVENTIONS)
@given(st.permutations([*IDS, "ant/extra.jpg", "wasp/5.jpg"]))
def test_ids_match_in_any_order_and_with_extra_ids(convention, order):
    ids = list(map(CONVENTIONS[convention], order))
    assert match(ids, create_table(IDS)) == list(map(order.index, IDS))


@pytest.mark.parametrize("prefix", ["", "/elsewhere/", "/data/"])
def test_image_never_gets_the_features_of_its_namesake_in_another_directory(prefix):
    ids = [f"{prefix}{split}/{id}" for split in ("train", "test") for id in NUMBERED_IDS]
    table = create_table(NUMBERED_IDS, "/data/test")
    assert match(ids, table) == [4, 5, 6, 7]
    assert match(ids[:-1], table) == [4, 5, 6, UNMATCHED]


def test_ids_match_within_each_split():
    table = create_table(["train/ant/1.jpg", "train/bee/1.jpg", "test/ant/2.jpg"])
    assert match(["ant/2.jpg", "bee/1.jpg", "ant/1.jpg"], table) == [2, 1, 0]


def test_ambiguous_ids_do_not_match():
    table = create_table(NUMBERED_IDS)
    assert match(["1.jpg", "2.jpg"], table) == [UNMATCHED] * 4
    assert match([1, 2, 3], create_table(IDS[:3])) == [UNMATCHED] * 3
    with pytest.raises(UserError, match="both match"):
        match([f"{root}/{id}" for root in "ab" for id in NUMBERED_IDS], table)


def test_repeated_id_must_have_equal_features():
    ids, table = [*IDS, IDS[0]], create_table(IDS)
    assert match_ids(ids, np.ones((5, 2)), table).tolist() == [4, 1, 2, 3]
    with pytest.raises(UserError, match="'ant/1.jpg' is at the indices 0 and 4"):
        match(ids, table)


def test_ids_that_two_splits_share_are_qualified():
    samples = [Sample(id, "a", bytes, split) for split in ("train", "test") for id in (0, 1)]
    table = SampleTable.from_samples(samples)
    assert list_unique_ids(table) == ["train/0", "train/1", "test/0", "test/1"]
    assert match(list_unique_ids(table)[::-1], table) == [3, 2, 1, 0]
    assert match([0, 1], table) == [UNMATCHED] * 4
    assert match([1, 0], table.take(np.arange(2))) == [1, 0]


def test_resolved_paths_match_symbolic_links(tmp_path):
    for name, target in (("a.jpg", "y"), ("b.jpg", "x")):
        (tmp_path / name).symlink_to(tmp_path / target)
    table = create_table(["a.jpg", "b.jpg"], tmp_path)
    assert match([str((tmp_path / name).resolve()) for name in "xy"], table) == [1, 0]
