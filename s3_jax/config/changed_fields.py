"""The fields that a user has changed, by comparison with the shipped config of the data source."""

from typing import Any

from s3_jax.config.loading import get_config, list_shipped_configs
from s3_jax.config.schema import FIELDS, Config, flatten_config
from s3_jax.fields import AUTO


def find_changed_fields(config: Config) -> dict[str, Any]:
    """Each changed field's name, with the value that would leave it unchanged.

    A field that is `auto` is unchanged. If the shipped value is `auto`, so is the field's default.
    With `tflop` set, so are the values of the variant `cpu`, which sets fields for any selector.
    """
    source = config.data.source if config.data.source in list_shipped_configs() else "custom"
    names = [f"{source}:cpu", source] if config.tflop else [source]
    shipped_configs = [flatten_config(get_config(name)) for name in names]
    changed_fields = {}
    for name, value in flatten_config(config).items():
        shipped_values = [shipped[name] for shipped in shipped_configs]
        accepted = [FIELDS[name].default if each == AUTO else each for each in shipped_values]
        if value != AUTO and value not in accepted:
            changed_fields[name] = accepted[0]
    return changed_fields
