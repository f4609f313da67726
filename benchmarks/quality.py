"""Quality flags and duplicates compared with cleanvision's, on injected defects and copies.

python -m benchmarks.quality trashnet/                 # class directories of photographs
python -m benchmarks.quality trashnet/ --audit=300     # also time a whole audit of 300 of them

Every file is encoded again, so that no tool can tell the altered ones by their encoder. The first
form runs no encoder network, and so lacks the duplicates that only an audit's features show.
"""

import argparse
import contextlib
import csv
import io
import tempfile
import time
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.metrics import f1_score, precision_recall_curve

import s3_jax
from benchmarks.defects import COPIES, DEFECTS, encode_jpeg
from s3_jax.api.image_checks import rank_duplicate_sets
from s3_jax.auditing.copies import MIN_COPY_SIMILARITY
from s3_jax.auditing.quality import score_quality
from s3_jax.data.content_hashes import hash_contents
from s3_jax.data.duplicates import find_duplicate_sets
from s3_jax.data.fingerprints import FINGERPRINT
from s3_jax.data.images import LazyImages
from s3_jax.data.sample_table import Sample, SampleTable
from s3_jax.runtime.prefetch import split_into_tasks

type Pairs = set[frozenset[str]]

_CLEANVISION_ISSUES = {
    "blurred": "blurry",
    "dark": "dark",
    "overexposed": "light",
    "blank": "low_information",
    "odd_size": "odd_size",
    "odd_shape": "odd_aspect_ratio",
}
_ALTERED_FRACTION = 0.02  # of the images, for each kind of defect or copy


def write_dataset(
    sources: Sequence[Path], root: Path, kinds: Iterable[str], seed: int
) -> dict[str, tuple[str, int]]:
    """(kind, index of its source) by written path. A defect replaces its source, unlike a copy."""
    random = np.random.default_rng(seed)
    altered_kinds = np.repeat(list(kinds), max(round(_ALTERED_FRACTION * len(sources)), 1))
    kinds_by_index = dict(zip(random.permutation(len(sources)), altered_kinds, strict=False))
    truth = {}
    for index, source in enumerate(sources):
        images = {"clean": Image.open(source).convert("RGB")}
        if kind := str(kinds_by_index.get(index, "")):
            original = images.pop("clean") if kind in DEFECTS else images["clean"]
            images[kind] = (DEFECTS | COPIES)[kind](original, random.random(), random)
        for kind, image in images.items():
            path = root / source.parent.name / f"{index}-{kind}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_jpeg(image))
            truth[str(path)] = kind, index
    return truth


def decode_files(paths: Sequence[str], size: int) -> tuple[SampleTable, np.ndarray]:
    table = SampleTable.from_samples(Sample(path, Path(path).parent.name, path) for path in paths)
    images = LazyImages(paths, paths, (size, size))
    tasks = split_into_tasks(range(len(paths)))
    batches = [images.decode_with_fingerprints(task, FINGERPRINT)[1] for task in tasks]
    return table, np.concatenate(batches)


def run_cleanvision(root: Path, issue_types: Iterable[str]) -> Any:
    from cleanvision import Imagelab

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        lab = Imagelab(data_path=str(root))
        lab.find_issues({name: {} for name in issue_types}, n_jobs=1, verbose=False)
    return lab


def list_pairs(sets: Iterable[Iterable[str]]) -> Pairs:
    return {frozenset(pair) for members in sets for pair in combinations(members, 2)}


def find_pairs(table: SampleTable, fingerprints: np.ndarray) -> Pairs:
    """Those that the report shows at its default threshold."""
    set_ids = find_duplicate_sets(fingerprints, table.labels)
    indices = np.arange(len(table))
    sets = rank_duplicate_sets(table, indices, fingerprints, set_ids, np.zeros(len(table)))
    return list_pairs(
        table.ids[members[np.asarray(similarities) >= MIN_COPY_SIMILARITY]]
        for members, _, similarities in sets
    )


def compare_defects(sources: Sequence[Path], root: Path, size: int, seed: int) -> dict[str, list]:
    """F1 by issue: s3-jax's, cleanvision's, and cleanvision's at its best threshold in hindsight.

    An issue's row ignores the images with other defects, which may well have that issue too.
    """
    truth = write_dataset(sources, root, DEFECTS, seed)
    kinds = np.array([kind for kind, _ in truth.values()])
    table, fingerprints = decode_files(list(truth), size)
    scores = score_quality(fingerprints, table.labels)
    issues = run_cleanvision(root, _CLEANVISION_ISSUES.values()).issues.loc[list(truth)]
    flags = {
        issue: np.array([scores[issue] > 0, issues[f"is_{name}_issue"]], bool)
        for issue, name in _CLEANVISION_ISSUES.items()
    }
    rows = {}
    for issue, name in _CLEANVISION_ISSUES.items():
        mask = np.isin(kinds, (issue, "clean"))
        expected = kinds[mask] == issue
        precision, recall, _ = precision_recall_curve(expected, -issues[f"{name}_score"][mask])
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
        rows[issue] = [*(f1_score(expected, flagged[mask]) for flagged in flags[issue]), best]
    is_flagged = np.any(list(flags.values()), axis=0)
    return rows | {"any defect": [f1_score(kinds != "clean", flagged) for flagged in is_flagged]}


def compare_copies(sources: Sequence[Path], root: Path, size: int, seed: int) -> dict[str, list]:
    """F1 over pairs of images, of s3-jax and cleanvision.

    A row covers the pairs with a copy of its kind. The last covers all pairs, so there a repeated
    shot of one object among `sources` counts as a false positive.
    """
    truth = write_dataset(sources, root, COPIES, seed)
    content_hashes = hash_contents([str(source) for source in sources])
    paths_by_content: dict[bytes, list[str]] = {}  # the sources may hold identical files
    for path, (_, index) in truth.items():
        paths_by_content.setdefault(content_hashes[index], []).append(path)
    all_pairs = list_pairs(paths_by_content.values())
    names = ("exact_duplicates", "near_duplicates")
    info = run_cleanvision(root, names).info
    results = (
        find_pairs(*decode_files(list(truth), size)),
        list_pairs(members for name in names for members in info[name]["sets"]),
    )

    def compute_f1(found: Pairs, kinds: Collection[str]) -> float:
        covered = {pair for pair in found | all_pairs if any(truth[p][0] in kinds for p in pair)}
        found, expected = found & covered, all_pairs & covered
        return 2 * len(found & expected) / (len(found) + len(expected))

    rows = {f"{kind} copy": [kind] for kind in COPIES}
    rows |= {"any copy": list(COPIES), "all pairs": [*COPIES, "clean"]}
    return {name: [compute_f1(found, kinds) for found in results] for name, kinds in rows.items()}


def measure_audit(sources: Sequence[Path], root: Path, size: int, seed: int) -> None:
    """Print an audit's CPU time, that of its image checks without decoding, and what it found."""
    truth = write_dataset(sources, root / "data", DEFECTS | COPIES, seed)
    paths, start = list(truth), time.process_time()
    s3_jax.audit_images(root / "data", root / "workdir", size=size)
    audit_end = time.process_time()
    table, fingerprints = decode_files(paths, size)
    score_quality(fingerprints, table.labels)
    find_pairs(table, fingerprints)
    checks_end = time.process_time()
    for task in split_into_tasks(range(len(paths))):
        LazyImages(paths, paths, (size, size)).decode(task)
    audit_seconds = audit_end - start
    check_seconds = (checks_end - audit_end) - (time.process_time() - checks_end)
    print(
        f"CPU seconds for {len(paths):,} images: audit {audit_seconds:.1f}, image checks "
        f"{check_seconds:.2f}, which add {check_seconds / (audit_seconds - check_seconds):.1%}"
    )
    for name, kinds in (("quality.csv", DEFECTS), ("duplicates.csv", COPIES)):
        with (root / "workdir" / name).open() as file:
            listed = [truth[str(root / "data" / row["id"])] for row in csv.DictReader(file)]
        expected = {index for kind, index in truth.values() if kind in kinds}
        found = {index for kind, index in listed if kind in kinds}
        other_count = sum(kind == "clean" and index not in expected for kind, index in listed)
        print(f"{name} lists {len(found)} of {len(expected)}, and {other_count} unaltered images")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--audit", type=int, metavar="IMAGE_COUNT")
    flags = parser.parse_args()
    sources = sorted(flags.directory.glob("*/*"))
    results = []
    for seed in flags.seeds:
        with tempfile.TemporaryDirectory() as directory:
            defects = compare_defects(sources, Path(directory, "defects"), flags.size, seed)
            copies = compare_copies(sources, Path(directory, "copies"), flags.size, seed)
        results.append(defects | copies)
    if results:
        print(f"{'Mean F1':20}{'s3-jax':>14}{'cleanvision':>14}{'its best':>14}")
        for name in results[0]:
            means = np.mean([result[name] for result in results], axis=0)
            print(f"{name:20}" + "".join(f"{mean:14.3f}" for mean in means))
    if flags.audit:
        indices = np.random.default_rng(0).permutation(len(sources))[: flags.audit]
        with tempfile.TemporaryDirectory() as directory:
            measure_audit([sources[index] for index in indices], Path(directory), flags.size, 0)


if __name__ == "__main__":
    main()
