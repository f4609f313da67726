"""The flags of each command, and their help."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

import s3_jax
from s3_jax.config import FIELDS
from s3_jax.config.loading import list_shipped_configs
from s3_jax.config.schema import get_field
from s3_jax.errors import UserError, create_unknown_name_error
from s3_jax.reproduction.experiments import EXPERIMENTS

_COMMANDS = (
    "train",
    "audit",
    "embed",
    "correct",
    "evaluate",
    "predict",
    "export",
    "configs",
    "reproduce",
)
_COMMANDS_WITH_FIELDS = ("train", "audit", "embed", "configs", "reproduce")
_CONFIG_METAVAR = "NAME[:VARIANT,...]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse_arguments(arguments: list[str]) -> tuple[argparse.Namespace, dict[str, Any]]:
    """The flags, with the `command` among them, and the config's fields that are set."""
    if arguments and not arguments[0].startswith("-") and arguments[0] not in _COMMANDS:
        raise create_unknown_name_error("command", arguments[0], _COMMANDS)
    if not arguments or arguments[0] not in (*_COMMANDS, "-h", "--help", "--version"):
        arguments = ["train", *arguments]
    overrides: dict[str, Any] = {}
    if arguments[0] in _COMMANDS_WITH_FIELDS:
        arguments, overrides = extract_overrides(arguments)
    flags, unknown_flags = _create_parser().parse_known_args(arguments)
    if unknown_flags:
        hint = f"See s3-jax {flags.command} --help."
        if flags.command == "train" and not unknown_flags[0].startswith("-"):
            hint = f"To train on it, write --config.data.path={unknown_flags[0]}."
        raise UserError(f"Unrecognized arguments: {' '.join(unknown_flags)}. {hint}")
    return flags, overrides


def _create_parser() -> argparse.ArgumentParser:
    example = "example: s3-jax --config=cifar100 --config.noise.rate=0.8"
    parser = _Parser("s3-jax", description=s3_jax.__doc__, epilog=example, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"s3-jax {s3_jax.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    train = commands.add_parser(
        "train",
        help="train, or resume (the default command)",
        description="Train. The same command resumes a run that was stopped.",
        epilog="--config.FIELD=VALUE sets any field, such as --config.noise.rate=0.8.",
        allow_abbrev=False,
    )
    train.add_argument(
        "--config",
        required=True,
        metavar=_CONFIG_METAVAR,
        help=f"a Python file, or one of {', '.join(list_shipped_configs())}",
    )
    train.add_argument("--workdir", metavar="DIR", help="default: in runs/, named after the flags")
    distributed = train.add_argument_group("several machines", "Start the same command on each.")
    distributed.add_argument(
        "--distributed",
        action="store_true",
        help="find the other processes on a TPU slice or under Slurm",
    )
    distributed.add_argument(
        "--coordinator", metavar="HOST:PORT", help="or: where process 0 listens"
    )
    distributed.add_argument("--processes", type=int, metavar="N", help="the process count")
    distributed.add_argument(
        "--process", type=int, metavar="I", help="this process's index, from 0"
    )

    audit = commands.add_parser(
        "audit",
        help="find the wrong labels among images, without training",
        description="Write labels.csv and report.html. The same command resumes an audit.",
        epilog="--config.data.label_column=NAME and the like choose a table's columns.",
        allow_abbrev=False,
    )
    _add_image_arguments(audit)
    audit.add_argument(
        "--embeddings",
        metavar="FILE.npz",
        help="any model's ids and features, in place of --encoder",
    )

    embed = commands.add_parser(
        "embed",
        help="write the features that an audit computes",
        description="Write the arrays ids and features. It shares an audit's cache.",
        allow_abbrev=False,
    )
    _add_image_arguments(embed)
    embed.add_argument("--out", metavar="FILE.npz", required=True, help="the file to write")

    correct = commands.add_parser(
        "correct",
        help="write a run's labels with the suggestions accepted",
        description="Write a CSV table of the images and their labels, which train accepts.",
        allow_abbrev=False,
    )
    correct.add_argument("workdir", metavar="WORKDIR")
    correct.add_argument("--out", metavar="FILE.csv", required=True, help="the table to write")
    correct.add_argument(
        "--min-probability",
        type=float,
        default=0.0,
        metavar="P",
        help="accept only suggestions with at least this error probability (default: all)",
    )
    correct.add_argument(
        "--keep-out-of-set", action="store_true", help="do not drop the out-of-set images"
    )
    correct.add_argument(
        "--keep-one-duplicate",
        action="store_true",
        help="of each set of duplicates, keep only the test copy or else the largest",
    )
    correct.add_argument(
        "--min-similarity",
        type=float,
        metavar="S",
        help="drop only duplicates at least this similar to the kept one (default: 0.9)",
    )

    evaluate = commands.add_parser(
        "evaluate",
        help="print a run's test accuracy as JSON",
        description="Restore a run's newest checkpoint and print its test accuracy as JSON.",
        allow_abbrev=False,
    )
    evaluate.add_argument("workdir", metavar="WORKDIR")
    evaluate.add_argument(
        "--data", metavar="PATH", help="other labelled images, or the run's own at a new path"
    )

    predict = commands.add_parser(
        "predict",
        help="print a label for each image as CSV",
        description="Print id,label,confidence for image files, and for all images in directories.",
    )
    predict.add_argument("workdir", metavar="WORKDIR")
    predict.add_argument("paths", metavar="PATH", nargs="+")
    predict.add_argument(
        "--top-k", type=int, default=1, metavar="K", help="rows for each image (default: 1)"
    )

    export = commands.add_parser(
        "export",
        help="write a run's classifier for use without s3-jax",
        description="Write the classifier, with its preprocessing and its class names.",
        allow_abbrev=False,
    )
    export.add_argument("workdir", metavar="WORKDIR")
    export.add_argument("--out", metavar="DIR", help="default: WORKDIR/export")
    export.add_argument(
        "--format", choices=("jax", "onnx", "transformers"), default="jax", help="default: jax"
    )

    configs = commands.add_parser(
        "configs",
        help="list the configs and variants, or print one",
        description="List the configs and variants, or print one config's fields as JSON.",
        epilog="--config.FIELD=VALUE sets a field, as it does for train.",
        allow_abbrev=False,
    )
    config_name = configs.add_mutually_exclusive_group()
    config_name.add_argument("name", metavar=_CONFIG_METAVAR, nargs="?", help="the config to print")
    config_name.add_argument(
        "--config", metavar=_CONFIG_METAVAR, help="the same, as train takes it"
    )

    reproduce = commands.add_parser(
        "reproduce",
        help="run a table or figure of the paper",
        description="Run a table or figure of the paper. Finished runs are not done again.",
        epilog="--config.FIELD=VALUE sets a field for every run.",
        allow_abbrev=False,
    )
    reproduce.add_argument("experiment", metavar="EXPERIMENT", help=", ".join(EXPERIMENTS))
    reproduce.add_argument(
        "--seeds", type=_create_list_parser(int), default=[0, 1, 2], help="default: 0,1,2"
    )
    reproduce.add_argument(
        "--config", help="only this config's columns, or CIFAR-10's columns on it"
    )
    reproduce.add_argument(
        "--rates",
        type=_create_list_parser(float),
        default=[],
        help="columns of symmetric noise, as in 0.5,0.8",
    )
    reproduce.add_argument("--workdir", metavar="DIR", default="runs", help="holds all the runs")

    for command in (evaluate, predict, export):
        command.add_argument(
            "--config", metavar="FILE", help="a config file to run first: it registers the encoder"
        )
    for command in commands.choices.values():
        command.add_argument("--quiet", action="store_true", help="log only warnings and errors")
    return parser


def _add_image_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        help="a directory, a zip or tar archive, or a table of paths and labels",
    )
    parser.add_argument("--workdir", metavar="DIR", help="default: in runs/, named after the data")
    parser.add_argument(
        "--encoder",
        default="dinov2_small",
        help="dinov2_small (default), resnet18, resnet50, a Hugging Face id or a directory",
    )
    parser.add_argument(
        "--size", type=int, help="in pixels (default: the encoder's); half is four times as fast"
    )


def _create_list_parser(kind: type) -> Callable[[str], list[Any]]:
    def parse_numbers(text: str) -> list[Any]:
        try:
            return [kind(part) for part in text.split(",")]
        except ValueError:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a comma-separated list of numbers"
            ) from None

    return parse_numbers


def extract_overrides(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The other arguments, and the values of `--config.FIELD=VALUE` or `--config.FIELD VALUE`."""
    other_arguments, overrides = [], {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument.partition("=")[0].removeprefix("--") in FIELDS and argument.startswith("--"):
            raise UserError(f"A field is set with --config.{argument[2:]}, not with {argument}.")
        if not argument.startswith("--config."):
            other_arguments.append(argument)
            continue
        name, equals, text = argument.removeprefix("--config.").partition("=")
        field = get_field(name)
        if not equals and (text := next(remaining, "--")).startswith("--"):
            raise UserError(f"{argument} needs a value: {field.describe_allowed_values()}.")
        overrides[name] = field.parse(name, text)
    return other_arguments, overrides
