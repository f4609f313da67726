"""report.html: the assets and the report data in one self-contained file."""

import base64
import hashlib
import os
import re
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from string import Template

import numpy as np

from s3_jax.report.base_table import compress_base_table, compress_table
from s3_jax.report.gallery import NEIGHBOUR_IMAGE_SIZE, ReadThumbnails, create_gallery
from s3_jax.report.page_table import PageTable
from s3_jax.report.report_data import ReportData
from s3_jax.report.script_data import format_json, format_name
from s3_jax.report.summary import create_summary
from s3_jax.report.thumbnails import encode_thumbnail
from s3_jax.storage.files import replace_file

MAX_PAGE_BYTES = 19_900_000

# They are concatenated into one module, so top-level code can use only the scripts before it.
_SCRIPTS = (
    "data.js",
    "formatting.js",
    "class_names.js",
    "dom.js",
    "csv.js",
    "samples.js",
    "sample_indices.js",
    "sidecar.js",
    "storage.js",
    "decisions.js",
    "corrected_table.js",
    "download.js",
    "bulk_dialog.js",
    "dataset_actions.js",
    "images.js",
    "label_dialog.js",
    "cards.js",
    "neighbours.js",
    "labels_tab.js",
    "duplicates_tab.js",
    "quality_tab.js",
    "search_tab.js",
    "list.js",
    "focus.js",
    "progress.js",
    "close_look.js",
    "filters.js",
    "overview.js",
    "noise_matrix.js",
    "curves.js",
    "keyboard.js",
    "main.js",
)
_STYLES = ("base.css", "overview.css", "review.css", "cards.css", "dialogs.css")
_GALLERY_OVERHEAD_BYTES = 100  # the JSON keys and brackets of an empty gallery
_GZIP_TRAILER_BYTES = 8  # the CRC-32 and the length of the content


def write_report(
    path: Path, data: ReportData, read_thumbnails: ReadThumbnails, max_bytes: int = MAX_PAGE_BYTES
) -> None:
    """Write a page of at most `max_bytes` to `path`.

    `read_thumbnails(indices, size)` yields a uint8 image [H, W, 3] for each index into
    `data.samples`, with H and W at most `size`. A page table that would take over half of the
    available bytes is written to `get_sidecar_path(path)` instead of into the page.
    """
    page_table = PageTable(data)
    table = compress_table(page_table.format_all_rows())
    sidecar_path = get_sidecar_path(path)
    [first_image] = read_thumbnails(np.array([0]), NEIGHBOUR_IMAGE_SIZE)
    summary = create_summary(data) | {
        "identity": _compute_identity(data, first_image),
        "hasPaths": data.samples.paths is not None,
        "directory": os.fsencode(os.path.abspath(path.parent)).decode("latin-1"),
        "correctedHeader": page_table.get_corrected_header(),
        "sidecarName": format_name(sidecar_path.name),
        "tableChecksum": list(table[-_GZIP_TRAILER_BYTES:]),
    }

    script = _read_assets(_SCRIPTS, "\\u{{{:x}}}")
    style = _read_assets(_STYLES, "\\{:06x} ")
    template = Template(_read_assets(["page.html"], "&#{};"))
    substitutions = {
        "script": script,
        "script_hash": _compute_csp_hash(script),
        "style": style,
        "style_hash": _compute_csp_hash(style),
        "icon": encode_thumbnail(first_image, NEIGHBOUR_IMAGE_SIZE),
        "summary": format_json(summary),
    }
    empty_page = template.substitute(substitutions, table="", gallery="").encode()
    available_bytes = max(max_bytes - len(empty_page) - _GALLERY_OVERHEAD_BYTES, 0)
    embedded_table = _encode_base64(table)
    if len(embedded_table) > available_bytes // 2:
        embedded_table = ""
    gallery_bytes = available_bytes - len(embedded_table)
    gallery = create_gallery(
        data, read_thumbnails, gallery_bytes, table=None if embedded_table else page_table
    )

    page = template.substitute(substitutions, table=embedded_table, gallery=format_json(gallery))
    replace_file(path, page.encode())
    if embedded_table:
        sidecar_path.unlink(missing_ok=True)
    else:
        replace_file(sidecar_path, table)


def get_sidecar_path(path: Path) -> Path:
    """The file for a page table that is too large to embed in the page at `path`."""
    return path.with_suffix(".table.csv.gz")


def _compute_identity(data: ReportData, first_image: np.ndarray) -> str:
    """The namespace of this dataset's decisions in localStorage, which all local pages share.

    Absolute paths identify images by themselves, so files may be added or removed. Ids do not, so
    without paths the table and `first_image` are hashed too. A change to the hashed bytes would
    orphan the stored decisions.
    """
    digest = hashlib.sha256(format_json(data.title).encode())
    samples = data.samples
    if samples.arrays:
        samples = samples.take(np.arange(len(data.verdicts)))
    if samples.paths is None:
        digest.update(compress_base_table(samples) + first_image.tobytes())
    return digest.hexdigest()[:16]


def _read_assets(names: Iterable[str], escape_format: str) -> str:
    """The joined assets in ASCII: one wider character makes a browser widen the whole page."""
    directory = resources.files("s3_jax.report") / "assets"
    text = "\n".join((directory / name).read_text(encoding="utf-8") for name in names)
    return re.sub(r"[^\0-\x7f]", lambda match: escape_format.format(ord(match[0])), text)


def _compute_csp_hash(source: str) -> str:
    """The Content-Security-Policy expression that allows the inline script or style `source`."""
    return f"sha256-{_encode_base64(hashlib.sha256(source.encode()).digest())}"


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
