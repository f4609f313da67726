"""`get_config`: from a name or a file, with variants and overrides, to a config."""

import hashlib
import os
import re
import runpy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from s3_jax.config import Config, default_config, override
from s3_jax.config.schema import FREE_FIELDS, PATH_FIELDS, flatten_config, validate_config
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.runtime.paths import parse_user_path

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_CONFIG_DIRECTORY = _PACKAGE_DIRECTORY / "configs"
if not _CONFIG_DIRECTORY.is_dir():  # in a checkout, the configs are beside the package
    _CONFIG_DIRECTORY = _PACKAGE_DIRECTORY.parent / "configs"


def get_config(
    name: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A config that may be changed further, such as `get_config("cifar10:ssr", {"seed": 1})`.

    Args:
        name: a shipped config or the path of a Python file that defines `get_config()`, then
            optionally a colon and variants separated by commas.
        overrides: values by their dotted names. They take precedence over the variants.
    """
    if not isinstance(name, str | os.PathLike) or not isinstance(overrides or {}, Mapping):
        raise UserError('get_config takes a name and a dict, as in ("digits", {"epochs": 5}).')
    base, variants = parse_config_name(os.fspath(name))
    # Variants may depend on other fields, so they must see the overrides too.
    config = override(_read_config(base), overrides or {})
    known_variants = _load_variants()
    for variant in variants:
        if variant not in known_variants:
            raise create_unknown_name_error("variant", variant, known_variants)
        known_variants[variant](config)
    return override(config, overrides or {})


def normalize_config(config: ConfigDict, from_arrays: bool = False) -> Config:
    """`config` as it is stored: validated, frozen, and with absolute paths."""
    if not isinstance(config, ConfigDict):
        raise UserError(
            f"A {type(config).__name__} is not a config. Get one with a call such as "
            's3_jax.get_config("digits", {"epochs": 5}).'
        )
    validated = validate_config(config, {"data.source": "arrays"} if from_arrays else {})
    paths = {name: validated[name] for name in PATH_FIELDS if validated[name]}
    return validate_config(
        validated, {name: parse_user_path(path).absolute() for name, path in paths.items()}
    )


def parse_config_name(name: str) -> tuple[str, list[str]]:
    # A colon with a slash after it belongs to the path, as in C:\configs\mine.py.
    base, variants = (re.split(r":(?=[^/\\]*$)", name, maxsplit=1) + [""])[:2]
    return base, [variant.strip() for variant in variants.split(",") if variant.strip()]


def run_name(name: str, overrides: Mapping[str, Any]) -> str:
    """The default workdir's name, from the config's `name` and the result-affecting `overrides`."""
    base, variants = parse_config_name(name)
    settings = [
        f"{field}={value}" for field, value in sorted(overrides.items()) if field not in FREE_FIELDS
    ]
    if Path(base).stem == "custom" and overrides.get("data.path"):
        settings.insert(0, Path(overrides["data.path"]).absolute().stem)
    if overrides.get("noise.file"):
        settings.append(f"noise={Path(overrides['noise.file']).with_suffix('')}")
    directory = re.sub(r"[^\w.=-]+", "_", "-".join([Path(base).stem, *variants, *settings]))
    if len(directory) > 100:
        directory = f"{directory[:90]}-{hashlib.sha256(directory.encode()).hexdigest()[:8]}"
    return directory


def list_shipped_configs() -> list[str]:
    return sorted({file.stem for file in _CONFIG_DIRECTORY.glob("*.py")} - {"__init__", "variants"})


def format_catalogue() -> str:
    """Each shipped config and variant, with the first line of its docstring."""
    config_docs = {name: run_config_file(name)["__doc__"] for name in list_shipped_configs()}
    variant_docs = {name: variant.__doc__ for name, variant in _load_variants().items()}
    sections = {
        "Configs": config_docs,
        "Variants, as in --config=cifar10:cpu,cross_entropy": variant_docs,
    }
    blocks = []
    for title, docs in sections.items():
        lines = [f"  {name:<21}{doc.splitlines()[0]}" for name, doc in docs.items()]
        blocks.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join(blocks)


def _load_variants() -> dict[str, Callable[[ConfigDict], None]]:
    return runpy.run_path(str(_CONFIG_DIRECTORY / "variants.py"))["VARIANTS"]


def run_config_file(name: str) -> dict[str, Any]:
    """Run a config file, and so its `register_*` calls. Returns its global variables.

    `name` is a shipped config or a path, without variants.
    """
    file = _find_config_file(name)
    with _convert_errors(file):
        return runpy.run_path(str(file))


def _read_config(name: str) -> ConfigDict:
    file = _find_config_file(name)
    get_file_config = run_config_file(name).get("get_config", lambda: None)
    with _convert_errors(file):
        config = get_file_config()
    if not isinstance(config, ConfigDict | Mapping):
        raise UserError(f"The config file {file} must define get_config(), which returns a config.")
    return override(default_config(), flatten_config(config))


def _find_config_file(name: str) -> Path:
    if name in list_shipped_configs():
        return _CONFIG_DIRECTORY / f"{name}.py"
    if not name.endswith(".py"):
        raise create_unknown_name_error("config", name, list_shipped_configs())
    file = Path(name).expanduser()
    if not file.is_file():
        names = ", ".join(list_shipped_configs())
        raise UserError(f"There is no config file {file}. These configs need no file: {names}.")
    return file


@contextmanager
def _convert_errors(file: Path) -> Iterator[None]:
    """A config file is the user's own code, so any exception in it is a UserError."""
    try:
        yield
    except Exception as error:
        # ml_collections follows the name of an unknown field with all the others and their values.
        reason = str(error).partition(" and cannot be added")[0].strip("'")
        raise UserError(
            f"The config file {file} failed: {type(error).__name__}: {reason}"
        ) from error
