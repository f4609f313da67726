"""How quickly report.html opens, and answers a search or a key, on synthetic results.

python -m benchmarks.report_page DIRECTORY --count=100000
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks.browsers import (
    BROWSER_NAMES,
    ChromiumTab,
    Tab,
    open_chromium_page,
    open_firefox_tab,
)
from s3_jax.data.sample_table import SampleTable
from s3_jax.report.page import write_report
from s3_jax.report.report_data import DuplicateSet, QualityIssue, ReportData

_CLASS_COUNT = 100
_NOISE_RATE = 0.2
_DEFECT_RATE = 0.02  # of duplicate pairs, and of quality issues
_OPEN_COUNT = 3
_KEY_COUNT = 30  # more than a page of cards

# A task that is queued in an animation frame runs after that frame has been rendered.
_NEXT_FRAME = "new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"
_TIME_UNTIL_READY = f"""(async () => {{
  do await {_NEXT_FRAME}; while (document.body.ariaBusy !== "false");
  return performance.now();
}})()"""
_TIME_EACH_KEY = f"""addEventListener("keydown", ({{ timeStamp }}) => {{
  // The timeout lets a character's input event run first.
  window.keyLatency = new Promise((resolve) => setTimeout(resolve))
    .then(() => {_NEXT_FRAME})
    .then(() => performance.now() - timeStamp);
}}, true)"""


def create_report_data(sample_count: int) -> ReportData:
    rng = np.random.default_rng(0)
    labels = rng.integers(_CLASS_COUNT, size=sample_count, dtype=np.int32)
    ids = np.array([f"train/class_{label}/{rng.bytes(8).hex()}.jpg" for label in labels], object)
    samples = SampleTable(
        ids=ids,
        files="/data/photographs/" + ids,
        labels=labels,
        splits=np.full(sample_count, "train", object),
        groups=np.full(sample_count, "", object),
        reviewed=np.zeros(sample_count, bool),
        content_hashes=np.array([rng.bytes(16) for _ in ids], object),
        class_names=[f"class_{label}" for label in range(_CLASS_COUNT)],
    )
    error_probability = rng.random(sample_count)
    is_flagged = error_probability > 1 - _NOISE_RATE
    offsets = is_flagged * rng.integers(1, _CLASS_COUNT, size=sample_count)
    defects = rng.permutation(sample_count)[: 3 * int(_DEFECT_RATE * sample_count)].reshape(-1, 3)
    return ReportData(
        title="photographs",
        samples=samples,
        verdicts=is_flagged.astype(int),
        suggested_labels=(labels + offsets) % _CLASS_COUNT,
        error_probability=error_probability,
        noise_matrix=(1 - _NOISE_RATE) * np.eye(_CLASS_COUNT) + _NOISE_RATE / _CLASS_COUNT,
        neighbour_indices=rng.integers(sample_count, size=(sample_count, 8)),
        duplicate_sets=[DuplicateSet(pair, is_exact=True) for pair in defects[:, :2]],
        quality_issues=[QualityIssue(int(index), "dark", 0.9) for index in defects[:, 2]],
        image_sizes=rng.integers(300, 600, size=(sample_count, 2)),
    )


def create_thumbnails(indices: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Smooth random images, which compress about as well as photographs."""
    for index in indices:
        shape = (size // 16, size // 16, 3)
        pixels = np.random.default_rng(index).integers(256, size=shape, dtype=np.uint8)
        yield np.asarray(Image.fromarray(pixels).resize((size, size)))


def read_main_thread_seconds() -> dict[int, float]:
    """The CPU time of the main thread of each child process, except Playwright's, by process id."""
    seconds = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if Path(process.exe()).name != "node":
                thread = process.threads()[0]
                seconds[process.pid] = thread.user_time + thread.system_time
    return seconds


def time_action(run_action: Callable[[], float]) -> tuple[float, float]:
    """The wall milliseconds that `run_action` returns, and those of the busiest main thread.

    The latter have a resolution of 10 ms, and depend far less on the machine's load.
    """
    before = read_main_thread_seconds()
    wall_milliseconds = run_action()
    after = read_main_thread_seconds()
    return wall_milliseconds, 1000 * max(after[pid] - before.get(pid, 0) for pid in after)


def summarize_timings(timings: Sequence[tuple[float, float]]) -> dict[str, dict[str, int]]:
    return {
        name: {"median": round(median(values)), "max": round(max(values))}
        for name, values in zip(("wall", "cpu"), zip(*timings, strict=True), strict=True)
    }


def time_opening(tab: Tab, path: Path) -> dict[str, dict[str, int]]:
    """From the start of the navigation until the cards are rendered."""

    def open_page() -> float:
        tab.open_url(path.as_uri())
        return tab.evaluate(_TIME_UNTIL_READY)

    timings = []
    for _ in range(_OPEN_COUNT):
        tab.open_url("about:blank")
        timings.append(time_action(open_page))
    return summarize_timings(timings)


def time_keys(tab: Tab, keys: Sequence[str]) -> dict[str, dict[str, int]]:
    """From each key's event until the next frame is rendered."""

    def press_key(key: str) -> float:
        tab.press_keys(key)
        return tab.evaluate("window.keyLatency")

    return summarize_timings([time_action(partial(press_key, key)) for key in keys])


def measure_page(tab: Tab, path: Path, query: str) -> dict[str, Any]:
    """Milliseconds by action. `query` is typed into the search, and deleted again."""
    results: dict[str, Any] = {"open": time_opening(tab, path)}
    tab.evaluate(_TIME_EACH_KEY)
    tab.click("#start-review")
    results["decide"] = time_keys(tab, "a" * _KEY_COUNT)
    results["close_look"] = time_keys(tab, ["Enter", *"a" * _KEY_COUNT, "Escape"])
    results["progress"] = tab.evaluate("document.getElementById('progress').textContent")
    tab.press_keys("/")
    results["search"] = time_keys(tab, [*query, *["Backspace"] * len(query)])

    tab.click("#bulk-action")
    tab.click("#bulk-confirm")
    tab.click("#start-review")
    results["decide_after_bulk_accept"] = time_keys(tab, "r" * _KEY_COUNT)
    results["open_after_bulk_accept"] = time_opening(tab, path)
    return results


@contextmanager
def open_tab(browser_name: str) -> Iterator[Tab]:
    if browser_name == "firefox":
        with open_firefox_tab() as tab:
            yield tab
    else:
        with open_chromium_page() as page:
            yield ChromiumTab(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the page is written")
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--browser", choices=BROWSER_NAMES, action="append")
    flags = parser.parse_args()
    flags.directory.mkdir(parents=True, exist_ok=True)
    path = flags.directory.resolve() / "report.html"
    data = create_report_data(flags.count)
    start = time.process_time()
    write_report(path, data, create_thumbnails)
    page = {
        "sample_count": flags.count,
        "write_cpu_seconds": round(time.process_time() - start, 1),
        "page_megabytes": round(path.stat().st_size / 1e6, 1),
    }
    print(json.dumps(page), flush=True)
    for browser_name in flags.browser or BROWSER_NAMES:
        with open_tab(browser_name) as tab:
            results = measure_page(tab, path, query=Path(data.samples.ids[-1]).name)
        print(json.dumps({"browser": browser_name, **results}), flush=True)


if __name__ == "__main__":
    main()
