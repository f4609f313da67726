"""The config schema, its validation, and loading from files and workdirs."""

from s3_jax.config.schema import FIELDS, Config, default_config, override, real_world_config

__all__ = ["FIELDS", "Config", "default_config", "override", "real_world_config"]
