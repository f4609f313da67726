"""The commands, examples, links, file names and flags of the README and the docs."""

import argparse
import importlib
import re
import runpy
import shlex
import shutil
import sys

import pytest

import s3_jax
from s3_jax.api import training
from s3_jax.cli import main
from s3_jax.cli.flags import _create_parser
from s3_jax.data.sources import SOURCES
from tests.support.paths import ROOT
from tests.support.samples import write_cifar, write_images

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SMALL_AUDIT = ["--encoder=resnet18", "--size=32"]
USER_FILES = {"mine.py", "source.py"}  # config files that the reader writes


class ValidationPassed(Exception):
    """The input has been accepted, and the long-running work would start."""


def raise_validation_passed(*_, **__):
    raise ValidationPassed


def format_page_id(page):
    return page.relative_to(ROOT).as_posix()


def find_code_blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [(page.name, block) for page in PAGES for block in pattern.findall(page.read_text())]


def find_commands(program):
    """The arguments of each distinct call of `program`, a regular expression, in page order."""
    text = "\n".join(block for _, block in find_code_blocks("sh"))
    found = re.findall(rf"(?:^|[\s\"/]){program} ([^#&>\"\n]*)", text)
    return [shlex.split(call) for call in dict.fromkeys(map(str.strip, found))]


@pytest.fixture(scope="module")
def user_directory(tmp_path_factory):
    """The files that the manual assumes, and the workdirs that its commands open."""
    directory = tmp_path_factory.mktemp("manual")
    ids, _, labels = write_images(directory / "pets", image_size=8)
    rows = "".join(
        f"{directory}/pets/{id},{label}\n" for id, label in zip(ids, labels, strict=True)
    )
    (directory / "Downloads").mkdir()
    for table in ("pets.csv", "Downloads/corrected.csv"):
        (directory / table).write_text(f"path,label\n{rows}")
    shutil.copy(directory / "pets" / ids[0], directory / "one_more.jpg")
    shutil.copytree(directory / "pets/ant", directory / "new_images")
    shutil.copytree(ROOT / "configs", directory / "configs")
    for name in ("cifar10", "cifar100"):
        write_cifar(directory / "DATA", name)
    for name in ("digits", "custom-pets"):
        shutil.copytree(ROOT / "tests/workdirs/format1", directory / "runs" / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setattr(training, "train_to_end", raise_validation_passed)
        with pytest.raises(ValidationPassed):
            main(["--config=digits", "--workdir=runs/first"])
        assert main(["audit", "pets", *SMALL_AUDIT]) == 0
        assert main(["embed", "pets", "--out=features.npz", *SMALL_AUDIT]) == 0
        for format_name in ("jax", "onnx"):
            assert main(["export", "runs/digits", f"--format={format_name}"]) == 0
    return directory


@pytest.fixture
def in_user_directory(user_directory, monkeypatch):
    monkeypatch.chdir(user_directory)


@pytest.fixture
def restore_sources(monkeypatch):
    monkeypatch.setattr(SOURCES, "_entries", dict(SOURCES._entries))


@pytest.mark.parametrize("arguments", find_commands(r"(?:s3-jax|main\.py)"), ids=" ".join)
def test_commands(arguments, in_user_directory, tmp_path, monkeypatch):
    """Training takes too long here, so it goes as far as its first epoch."""
    arguments = [re.sub("^~", ".", argument) for argument in arguments]
    if arguments[0] in ("audit", "embed", "correct", "evaluate", "predict", "export", "configs"):
        if any(argument.startswith("--embeddings") for argument in arguments):
            arguments.append(f"--workdir={tmp_path}/run")  # other commands need an encoder
        elif arguments[0] in ("audit", "embed"):
            arguments += SMALL_AUDIT
        assert main(arguments) == 0
        return
    monkeypatch.setattr(training, "train_to_end", raise_validation_passed)
    monkeypatch.setattr("s3_jax.runtime.distributed.initialize_distributed", lambda *_: None)
    monkeypatch.setattr("s3_jax.training.auto_fields.count_epoch_flops", lambda *_: 1e12)
    if any(argument.startswith("--config.data.tfds") for argument in arguments):
        monkeypatch.setattr(
            training, "open_dataset", raise_validation_passed
        )  # it would be downloaded
    elif not re.search("digits|custom", " ".join(arguments)):
        arguments.append("--config.data.path=DATA")
    with pytest.raises(ValidationPassed):
        main([*arguments, f"--workdir={tmp_path}/run"])


@pytest.mark.parametrize("arguments", find_commands("python -m"), ids=" ".join)
def test_benchmarks_accept_documented_flags(arguments, monkeypatch):
    parse = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(
        argparse.ArgumentParser, "parse_args", lambda *a: raise_validation_passed(parse(*a))
    )
    monkeypatch.setattr(sys, "argv", arguments)
    with pytest.raises(ValidationPassed):
        runpy.run_path(importlib.util.find_spec(arguments[0]).origin, run_name="__main__")


@pytest.mark.parametrize(("page", "code"), find_code_blocks("python"), ids=lambda text: text[:12])
@pytest.mark.usefixtures("in_user_directory", "single_device", "optimized_compilation")
def test_examples(page, code, capsys, restore_sources):
    names = {"__name__": "__main__"}
    exec(compile(code, page, "exec"), names)
    assert names["get_config"]().seed == 0 if "get_config" in names else capsys.readouterr().out


def test_source_example_lists_both_splits(tmp_path, single_device, restore_sources):
    (code,) = [code for _, code in find_code_blocks("python") if "register_source" in code]
    (tmp_path / "source.py").write_text(code)
    ids, _, labels = write_images(tmp_path / "data", image_size=8)
    for index, (sample_id, label) in enumerate(zip(ids, labels, strict=True)):
        shutil.copy(tmp_path / "data" / sample_id, tmp_path / f"{label}_{index}.jpg")
    config = s3_jax.get_config(f"{tmp_path}/source.py", {"data.path": tmp_path})
    examples = s3_jax.examples(config)
    assert len(examples.ids) == len(ids) * 4 // 5
    assert set(examples.labels.values()) == set(labels)
    assert s3_jax.examples(config, "test").ids


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("index_name", ["README.md", "docs/README.md"])
def test_index_links_every_page(index_name):
    index = ROOT / index_name
    linked = {index.parent / file for file in re.findall(r"\]\(([^)#]+)", index.read_text())}
    assert set(ROOT.glob("docs/*/*.md")) - linked == set()


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_named_source_paths_exist(page):
    """A path with a directory is relative to the root or to s3_jax/. A bare name is any module."""
    text = page.read_text()
    paths = set(re.findall(r"`([\w./-]+\.pyi?)`", text)) - USER_FILES
    paths |= set(re.findall(r"`((?:s3_jax|tests|benchmarks|\.ci)/[\w./-]*)`", text))
    module_names = {file.name for file in ROOT.glob("s3_jax/**/*.py")}
    missing_paths = [
        path
        for path in paths - module_names
        if not (ROOT / path).exists() and not (ROOT / "s3_jax" / path).exists()
    ]
    assert missing_paths == []


def test_command_reference_lists_every_flag():
    """A flag is in its command's section, or in the introduction if it applies to all."""
    introduction, *sections = (ROOT / "docs/reference/commands.md").read_text().split("\n## ")
    section_by_command = dict(section.split("\n", 1) for section in sections)
    parser = _create_parser()
    (command_parsers,) = (action.choices for action in parser._actions if action.dest == "command")
    assert set(section_by_command) == set(command_parsers)

    for command, command_parser in {"": parser, **command_parsers}.items():
        text = introduction + section_by_command.get(command, "")
        documented_flags = set(re.findall(r"`(--?[a-z-]+)[`=]", text))
        flags = {flag for action in command_parser._actions for flag in action.option_strings}
        assert flags - documented_flags == set(), command


def test_python_reference_lists_every_public_name():
    text = (ROOT / "docs/reference/python.md").read_text()
    assert set(s3_jax.__all__) - set(re.findall(r"`(?:s3_jax\.)?(\w+)[`(]", text)) == set()
