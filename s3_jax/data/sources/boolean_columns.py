"""Columns of booleans, as programs and people write them."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from s3_jax.data.sources.columns import normalize_number
from s3_jax.data.sources.sheet import MISSING_VALUES, Sheet
from s3_jax.errors import UserError

# Excel saves TRUE and FALSE in the user's language.
_TRUE_VALUES = ("yes", "y", "true", "t", "1", "x", "wahr", "vrai", "verdadero", "истина")
_FALSE_VALUES = ("no", "n", "false", "f", "0", "falsch", "faux", "falso", "ложь")


def is_boolean_column(cells: Sequence[str]) -> bool:
    """A few invalid cells are tolerated, so that they are reported and the column is not lost."""
    counts = Counter(cell for cell in cells if cell not in MISSING_VALUES)
    valid_count = sum(count for cell, count in counts.items() if _parse_boolean(cell) is not None)
    return valid_count > 2 * (counts.total() - valid_count)


def read_booleans(
    sheet: Sheet, numbers: Sequence[int], cells: Sequence[str], name: str
) -> list[bool]:
    """An empty cell is False. `numbers` are those of the rows, and `name` is the column's."""
    values = {cell: _parse_boolean(cell) for cell in dict.fromkeys(cells)}
    for cell, value in values.items():
        if value is None:
            location = sheet.locate(numbers[cells.index(cell)])
            raise UserError(f"{location}: {name} must be yes, no or empty, not {cell!r}.")
    return [bool(values[cell]) for cell in cells]


def _parse_boolean(cell: str) -> bool | None:
    folded = normalize_number(unicodedata.normalize("NFKC", cell)).casefold()
    if cell in MISSING_VALUES or folded in _FALSE_VALUES:
        return False
    return True if folded in _TRUE_VALUES else None
