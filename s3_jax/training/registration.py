"""The decorator behind `register_selector` and `register_objective`."""

import inspect
from collections.abc import Callable
from typing import Any

from s3_jax.config.registry import Registry
from s3_jax.config.schema import get_field
from s3_jax.errors import UserError


def create_part_decorator(registry: Registry[Any], name: str, base: type) -> Callable[[Any], Any]:
    """A decorator that validates a subclass of `base`, and adds it to `registry` as `name`."""
    if callable(name):  # the decorator was used without a name: `add` words the error
        registry.add(name, name, name)

    def register(part: Any) -> Any:
        if not (isinstance(part, type) and issubclass(part, base)):
            raise UserError(f"{name!r} must be a subclass of s3_jax.{base.__name__}; got {part!r}.")
        part_class: Any = part
        if inspect.isabstract(part):
            missing_methods = ", ".join(sorted(part_class.__abstractmethods__))
            raise UserError(f"{part.__name__} must define {missing_methods}.")
        if isinstance(part_class.fields, str):
            raise UserError(f"{part.__name__}.fields must be a tuple of config field names.")
        for field_name in part_class.fields:
            get_field(field_name)
        registry.add(name, part, part)
        return part

    return register
