"""Data sets of placeholder files, and their samples as plain values."""

import s3_jax
from s3_jax.config.loading import normalize_config
from s3_jax.data.loading import open_table


def write_files(root, images="", texts=None):
    """Each image's content is its own relative path, which identifies the file that was read."""
    paths = images.split() if isinstance(images, str) else images
    for path, text in {**{path: path for path in paths}, **(texts or {})}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, "utf-8")
    return root


def open_path(path, **fields):
    overrides = {f"data.{name}": value for name, value in {"path": path, **fields}.items()}
    return open_table(normalize_config(s3_jax.get_config("custom", overrides)))


def read_samples(path, **fields):
    """{content: "label" or "label split"} for the labelled images that can be opened."""
    table, samples = open_path(path, **fields), {}
    for file, label, split in zip(table.files, table.labels, table.splits, strict=True):
        if label >= 0 and (content := _read_content(file)):
            assert content not in samples
            samples[content] = f"{table.class_names[label]} {split}".removesuffix(" train")
    return samples


def _read_content(file):
    if callable(file):
        return file().decode()
    try:
        with open(file, encoding="utf-8") as stream:
            return stream.read()
    except FileNotFoundError:
        return None
