"""A parallel, prefetching `map` for reading and decoding files."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from s3_jax.runtime.threads import count_usable_cores


def map_prefetched(
    function: Callable, tasks: Sequence, prefetch_count: int = 0
) -> Generator[Any, None, None]:
    """Yield `function(task)` for each of `tasks`, in order.

    The buffer holds `prefetch_count` results, or 4 per thread if that is more. Threads suffice,
    because Pillow and hashlib release the GIL.
    """
    if len(tasks) <= 1:
        yield from map(function, tasks)
        return
    import grain  # slow to import

    thread_count = count_usable_cores() + 1  # the extra thread hides I/O latency
    options = grain.ReadOptions(
        thread_count, prefetch_buffer_size=max(prefetch_count, 4 * thread_count)
    )
    dataset = grain.MapDataset.range(len(tasks)).map(lambda index: function(tasks[index]))
    with closing(iter(dataset.to_iter_dataset(options))) as results:
        yield from results


def split_into_tasks(items: Any, task_size: int = 16) -> list[Any]:
    """Slices of `task_size` items, which amortize the overhead of dispatching to a thread."""
    return [items[start : start + task_size] for start in range(0, len(items), task_size)]
