"""Property tests of selection, of sampled subsets, and of the readers."""

import csv
import os
import tempfile
from collections import Counter
from pathlib import Path

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import s3_jax
from s3_jax.config import FIELDS
from s3_jax.data.dataset import Dataset
from s3_jax.data.holdout import split_holdout
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.data.sources.table import list_table
from s3_jax.data.subsets import apply_limit, sample_epoch_indices
from s3_jax.neighbours.device import search_on_device
from s3_jax.storage.cells import encode_table_path, escape_cell, unescape_cell
from s3_jax.storage.tables import format_csv
from tests.support.oracles import equations
from tests.support.published_trees import open_published
from tests.support.sample_tables import list_samples

seeds = st.integers(0, 10**6)
thresholds = st.sampled_from([0, 0.1, 0.35, 0.5, 0.75, 1])
label_lists = st.lists(st.integers(0, 4), min_size=1, max_size=60)
search = jax.jit(search_on_device, static_argnums=(1, 2, 3))
SAMPLE_COUNT, K = 43, 6  # fixed, so that each program is compiled once


def create_samples(random):
    labels = np.r_[0:3, random.choice(3, SAMPLE_COUNT - 3, p=[0.7, 0.2, 0.1])]
    return random.normal(size=(SAMPLE_COUNT, 3)) + np.eye(3)[labels], labels


@given(seeds, thresholds)
def test_selection_ignores_order_length_rotation_and_class_names(seed, threshold):
    random = np.random.default_rng(seed)
    features, labels = create_samples(random)
    expected = equations.compute_clean_mask(
        equations.find_neighbours(features, K), labels, 3, threshold
    )

    order, names = random.permutation(SAMPLE_COUNT), random.permutation(["ant", "bee", "cow"])
    rotation, _ = np.linalg.qr(random.normal(size=(3, 3)))
    transformed = features @ rotation * 10 ** random.uniform(-60, 60, (SAMPLE_COUNT, 1))
    mask = s3_jax.select(transformed[order], names[labels][order], K, threshold)
    np.testing.assert_array_equal(mask, expected[order])


@given(seeds, thresholds, thresholds)
def test_a_higher_threshold_selects_no_new_sample_even_among_duplicates(seed, first, second):
    features, labels = create_samples(np.random.default_rng(seed))
    all_mask, low_mask, high_mask = (
        s3_jax.select(features.round(), labels, K, threshold)
        for threshold in sorted([0, first, second])
    )
    assert all_mask.all()
    assert low_mask[high_mask].all()


@given(seeds, st.integers(1, 3))
def test_device_search_is_exact_with_ties_and_zero_vectors(four_devices, seed, magnitude):
    # Enough samples for the search to use blocks of columns.
    features = (
        np.random.default_rng(seed).integers(-magnitude, magnitude + 1, (263, 2)).astype(np.float32)
    )
    cosines = equations.compute_cosine_similarities(features)
    np.fill_diagonal(cosines, 2)
    indices = np.asarray(search(features, 4, four_devices, 5000))
    similarities = np.take_along_axis(cosines, indices, 1)
    np.testing.assert_allclose(similarities, -np.sort(-cosines)[:, :4], atol=1e-6)
    assert np.all(np.diff(np.sort(indices)) > 0)


@given(label_lists, st.integers(2, 60), seeds)
def test_an_epoch_subset_is_as_large_as_the_class_limit_allows(labels, size, seed):
    indices = sample_epoch_indices(np.array(labels), size, seed, epoch=1).tolist()
    assert indices == sorted(set(indices))
    if size >= len(labels):
        assert len(indices) == len(labels)
        return
    sizes = Counter(labels)
    class_limit = np.ceil(size / len(sizes))
    assert max(Counter(labels[index] for index in indices).values()) <= class_limit
    assert len(indices) == min(size, sum(min(count, class_limit) for count in sizes.values()))


def create_dataset(labels, groups):
    """Each sample's id is its index as a string, and its file is named after the id."""
    samples = [
        Sample(str(index), label, f"{index}.jpg", group=group)
        for index, (label, group) in enumerate(zip(labels, groups, strict=True))
    ]
    return Dataset.from_table(SampleTable.from_samples(samples))


def get_sample_indices(dataset, split, labels):
    """Also asserts that the ids, files and labels of `split` are aligned."""
    if split is None:
        return []
    indices = [int(sample_id) for sample_id in dataset.table.ids[split.indices]]
    assert list(split.images.ids) == [str(index) for index in indices]
    assert list(split.images.sources) == [f"{index}.jpg" for index in indices]
    split_labels = [dataset.class_names[label] for label in split.labels]
    assert split_labels == [labels[index] for index in indices]
    return indices


@given(label_lists, st.floats(0, 0.5), st.data())
def test_the_hold_out_loses_no_sample_and_divides_no_group(labels, fraction, data):
    groups = [data.draw(st.sampled_from(["", "", "", *"abcdef"])) for _ in labels]
    dataset = split_holdout(create_dataset(labels, groups), fraction)
    train = get_sample_indices(dataset, dataset.train, labels)
    test = get_sample_indices(dataset, dataset.test, labels)
    assert sorted(train + test) == list(range(len(labels)))
    assert {groups[index] for index in train} & {groups[index] for index in test} <= {""}
    ungrouped_test_labels = {labels[index] for index in test if not groups[index]}
    assert ungrouped_test_labels <= {labels[index] for index in train}


@given(label_lists, st.integers(5, 70), st.booleans())
def test_a_limit_keeps_images_labels_and_ids_aligned(labels, limit, is_shuffled):
    dataset = apply_limit(create_dataset(labels, [""] * len(labels)), limit, is_shuffled)
    indices = get_sample_indices(dataset, dataset.train, labels)
    assert len(set(indices)) == len(indices) == min(limit, len(labels))


@given(st.text("'=+-@ \ta"))
def test_an_escaped_cell_round_trips_and_is_not_a_formula(text):
    assert unescape_cell(escape_cell(text)) == text
    assert not escape_cell(text).lstrip().startswith(tuple("=+-@"))


def parse_table(content):
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "labels.csv").write_bytes(content)
        table = list_table(Path(directory, "labels.csv"))
    assert table.skipped == ()
    return list_samples(table)


@given(
    st.dictionaries(
        st.text("a \t\r\n\\\"',;|%#=~é\udcff").map("/{}.jpg".format),
        st.text("a \"',;|=@é").map("{}z".format).map(str.strip),
        min_size=1,
    )
)
def test_any_path_and_label_round_trip_through_a_table(labels):
    rows = [(encode_table_path(path), label) for path, label in labels.items()]
    assert {
        sample.file: sample.label for sample in parse_table(format_csv(("path", "label"), rows))
    } == labels


@given(st.lists(st.text('a \n",;'), min_size=1), st.sampled_from(",;"))
def test_a_quoted_note_affects_no_other_cell(notes, separator):
    with tempfile.TemporaryFile("w+", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(["path", "note", "label"])
        writer.writerows([f"{row:03}.jpg", note, row] for row, note in enumerate(notes))
        file.seek(0)
        samples = parse_table(file.read().encode())
    assert [sample[:2] for sample in samples] == [
        (f"{n:03}.jpg", str(n)) for n in range(len(notes))
    ]


@given(
    labels=label_lists,
    separator=st.sampled_from([" ", "\t", "  "]),
    ending=st.sampled_from(["\n", "\r\n", " \n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    seed=seeds,
)
def test_a_published_list_gives_each_image_its_label(labels, separator, ending, encoding, seed):
    names, paths = ["Vest", "Down Coat", "é", "3", "1"], [f"a {n}" for n in range(len(labels))]
    pairs = [f"{path}{separator}{label}" for path, label in zip(paths, labels, strict=True)]
    np.random.default_rng(seed).shuffle(pairs)
    files = {
        "category_names_eng": names,
        **dict.fromkeys(["noisy_label_kv", "clean_label_kv"], pairs),
        **{f"{split}_key_list": paths for split in ("noisy_train", "clean_val", "clean_test")},
    }
    with tempfile.TemporaryDirectory() as directory:
        for name, lines in files.items():
            Path(directory, f"{name}.txt").write_bytes(ending.join(lines).encode(encoding))
        Path(directory, paths[0]).touch()
        dataset = Dataset.from_table(open_published("clothing1m", directory))
    assert (dataset.class_names, dataset.train.labels.tolist()) == (names, labels)
    assert [os.path.basename(file) for file in dataset.train.images.sources] == paths


@given(st.floats(0, 1))
def test_any_number_in_range_round_trips_through_its_flag(fraction):
    for name, field in FIELDS.items():
        if field.minimum is not None:
            value = field.kind(
                min(field.minimum + fraction * (field.maximum - field.minimum), field.maximum)
            )
            assert field.parse(name, str(value)) == value
