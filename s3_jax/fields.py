"""What one config field may hold, and how its value is read from a flag."""

import numbers
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from s3_jax.errors import UserError

AUTO = "auto"  # a value that is resolved from the data and the device
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Field:
    kind: type
    default: Any  # None marks a field that may be left unset
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    follows_data: bool = False  # whether AUTO is allowed
    is_registry_name: bool = False  # validated on lookup, since a config file may register it

    def validate(self, name: str, value: Any) -> Any:
        """`value` as a built-in Python type. Raises if the field `name` does not allow it."""
        if isinstance(value, np.generic):
            value = value.item()
        if self.default is None and (value is None or isinstance(value, str) and not value):
            return None
        if self.follows_data and isinstance(value, str) and value == AUTO:
            return AUTO
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not self._is_of_kind(value) or not self._is_allowed(value):
            raise UserError(f"{name} must be {self.describe_allowed_values()}, not {value!r}.")
        return self.kind(value)

    def parse(self, name: str, text: str) -> Any:
        """The value of the field `name`, from the `text` of its flag."""
        normalized = text.strip().lower()
        if self.default is None and normalized in ("", "none"):
            return None
        if self.follows_data and normalized == AUTO:
            return AUTO
        if self.kind is bool:
            return self.validate(name, {"true": True, "false": False}.get(normalized, text))
        # A hub id or a directory, which `model.encoder` may be, keeps its case.
        is_name = self.is_registry_name and not ("/" in text or os.path.isdir(text))
        try:
            value = self.kind(normalized if self.choices or is_name else text)
        except ValueError:
            value = text
        return self.validate(name, value)

    def describe_allowed_values(self) -> str:
        if self.choices:
            return f"one of {', '.join(self.choices)}"
        if self.minimum is None:
            return _KIND_NAMES[self.kind]
        return f"{_KIND_NAMES[self.kind]} from {self.minimum:,} to {self.maximum:,}"

    def _is_of_kind(self, value: Any) -> bool:
        if isinstance(value, bool):
            return self.kind is bool
        abstract_types: dict[type, type] = {int: numbers.Integral, float: numbers.Real}
        return isinstance(value, abstract_types.get(self.kind, self.kind))

    def _is_allowed(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        return self.minimum is None or self.minimum <= value <= self.maximum
