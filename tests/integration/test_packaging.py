"""An editable install finds a package that pyproject.toml omits, but a wheel would lack it."""

import tomllib

from tests.support.paths import ROOT


def test_listed_packages_equal_the_packages_on_disk():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    expected = {
        ".".join([package, *module.parent.relative_to(ROOT / directory).parts])
        for package, directory in settings["package-dir"].items()
        for module in (ROOT / directory).rglob("*.py")
    }
    assert {"s3_jax", "s3_jax.configs"} <= expected
    assert sorted(settings["packages"]) == sorted(expected)
