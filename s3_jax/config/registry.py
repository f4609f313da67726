"""Tables from the names in a config to the code that implements them."""

import re
from collections.abc import Callable, Iterator

from s3_jax.errors import UserError, create_unknown_name_error


class Registry[T]:
    """The parts of one `kind`, such as "encoder", that the config field `field_name` can name."""

    def __init__(self, kind: str, field_name: str) -> None:
        self._kind, self._field_name = kind, field_name
        self._entries: dict[str, T] = {}
        self._unlisted_entries: dict[str, T] = {}
        self._builtin_names: set[str] = set()

    def add(self, name: str, entry: T, implementation: Callable[..., object]) -> None:
        """Store `entry`, which describes the class or function `implementation`.

        A user's entry may be replaced, since a config file or a notebook cell can run twice.
        """
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise UserError(
                f"register_{self._kind} needs a name of lower-case letters, digits and "
                f'underscores, as in @s3_jax.register_{self._kind}("my_{self._kind}"); '
                f"got {name!r}."
            )
        if name in self._builtin_names:
            raise UserError(f"The {self._kind} {name!r} is built in. Register another name.")
        if str(getattr(implementation, "__module__", "")).startswith("s3_jax."):
            self._builtin_names.add(name)
        self._entries[name] = entry

    def add_unlisted(self, name: str, entry: T) -> None:
        """Store an `entry` that is built from data. Iteration and error messages omit `name`."""
        self._unlisted_entries[name] = entry

    def __getitem__(self, name: str) -> T:
        if name in self._unlisted_entries:
            return self._unlisted_entries[name]
        if name not in self._entries:
            raise UserError(
                f"{self._field_name}: {create_unknown_name_error(self._kind, name, self)} If it "
                f"is your own, call s3_jax.register_{self._kind}({name!r}) first, or pass "
                "--config with the file that does."
            )
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)
