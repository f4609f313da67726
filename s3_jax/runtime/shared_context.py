"""Reference counting for context managers that change process-wide state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps


def shared_contextmanager[**P](
    generator: Callable[P, Iterator[None]],
) -> Callable[P, AbstractContextManager[None]]:
    """`contextmanager`, entered by the first caller in any thread and exited by the last.

    If each caller saved and restored the state, concurrent threads would restore stale values.
    """
    lock = threading.Lock()
    stack = ExitStack()
    reference_count = 0

    @contextmanager
    @wraps(generator)
    def enter_context(*arguments: P.args, **options: P.kwargs) -> Iterator[None]:
        nonlocal reference_count
        with lock:
            if reference_count == 0:
                stack.enter_context(contextmanager(generator)(*arguments, **options))
            reference_count += 1
        try:
            yield
        finally:
            with lock:
                reference_count -= 1
                if reference_count == 0:
                    stack.close()

    return enter_context
