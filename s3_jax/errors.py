"""`UserError`, the exception for invalid input, and the formatting of its messages."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

WORKDIR_ADVICE = "Choose another workdir, as with --workdir=DIR."

_OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|Out of memory")  # XLA has no type for it
# C0 except tab and newline, DEL, C1, the bidirectional overrides and isolates, and the surrogates
# that stand for the C1 bytes of a file name that is not valid UTF-8.
_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\udc80-\udc9f]"
)


def escape_control_characters(text: str) -> str:
    """Replace each character that a terminal would interpret with its Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


class UserError(ValueError):
    """An invalid value, path or file. The command prints the message and exits with status 2."""

    def __str__(self) -> str:
        return escape_control_characters(super().__str__())


def create_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> UserError:
    """The error for a `name` that is not in `known_names`, with the closest match as a hint."""
    choices = sorted(known_names)
    matches = difflib.get_close_matches(name, choices, n=1, cutoff=0.7)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(choices)}."
    return UserError(f"There is no {kind} {name!r}. {hint}")


@contextmanager
def convert_memory_errors(advice: str) -> Iterator[None]:
    """Convert a failed allocation, on the host or on a device, to a UserError with `advice`."""
    try:
        yield
    except (MemoryError, ValueError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise UserError(f"Memory allocation failed. {advice}") from error
