import re

from tests.support.paths import ROOT


def read_versions(path, operator):
    return dict(re.findall(rf"^([\w-]+){operator}(\S+)", (ROOT / path).read_text(), re.MULTILINE))


def test_minimum_versions_equal_the_colab_versions_in_ci():
    minimum_versions = read_versions("requirements.txt", ">=")
    colab_versions = read_versions(".ci/colab-packages.txt", "==")
    shared = minimum_versions.keys() & colab_versions.keys()
    assert {name for name in shared if minimum_versions[name] != colab_versions[name]} == {"flax"}
