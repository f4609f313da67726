"""The content of a `SampleTable` as plain values that a test can compare."""

from s3_jax.data.sample_table import Sample


def list_samples(table, split="train"):
    return [
        Sample(
            table.ids[index],
            table.class_names[table.labels[index]],
            table.files[index],
            table.splits[index],
            table.groups[index],
            bool(table.reviewed[index]),
        )
        for index in table.find_split(split)
    ]


def list_labelled_ids(table, split="train"):
    return [(sample.id, sample.label) for sample in list_samples(table, split)]


def get_split_arrays(table, split="train"):
    """(images [N, H, W, 3], indices [N] into the class names) of a table of arrays."""
    indices = table.find_split(split)
    return table.get_images(indices), table.labels[indices]
