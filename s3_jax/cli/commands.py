"""The command line: flags in, one call of the public interface, errors out."""

import argparse
import json
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import s3_jax
from s3_jax.cli.flags import parse_arguments
from s3_jax.config.loading import (
    format_catalogue,
    list_shipped_configs,
    parse_config_name,
    run_config_file,
    run_name,
)
from s3_jax.errors import UserError, escape_control_characters
from s3_jax.runtime.garbage_collection import raise_collection_threshold, skip_collection_at_exit
from s3_jax.runtime.paths import parse_user_path
from s3_jax.storage.tables import format_csv


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        flags, overrides = parse_arguments(list(sys.argv[1:] if arguments is None else arguments))
        if arguments is None:  # no host program has called it
            _tune_garbage_collector(flags)
        with _apply_verbosity(flags.quiet):
            _dispatch(flags, overrides)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again
        return 141
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _tune_garbage_collector(flags: argparse.Namespace) -> None:
    raise_collection_threshold()
    config_name = vars(flags).get("name") or vars(flags).get("config")
    # A user's config file may import a library that needs its finalizers, as Triton does.
    if not config_name or parse_config_name(config_name)[0] in list_shipped_configs():
        skip_collection_at_exit()


@contextmanager
def _apply_verbosity(is_quiet: bool) -> Iterator[None]:
    if not is_quiet:
        yield
        return
    from s3_jax.runtime.messages import logger  # imports tqdm, which `--help` does without

    previous_level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def _dispatch(flags: argparse.Namespace, overrides: dict[str, Any]) -> None:
    if flags.command == "configs" and (name := flags.name or flags.config):
        print(json.dumps(s3_jax.get_config(name, overrides).to_dict(), indent=2))
    elif flags.command == "configs":
        if overrides:
            raise UserError("Name the config whose fields these are, as in s3-jax configs digits.")
        print(format_catalogue())
    elif flags.command == "train":
        config = s3_jax.get_config(flags.config, overrides)
        with _use_synchronous_dispatch():
            _initialize_distributed(flags)
            s3_jax.train(config, flags.workdir or Path("runs", run_name(flags.config, overrides)))
    else:
        with _use_synchronous_dispatch():
            _run_command(flags, overrides)


def _use_synchronous_dispatch() -> AbstractContextManager[None]:
    from s3_jax.runtime.devices import (  # JAX is slow to import
        SYNCHRONOUS_DISPATCH,
        override_jax_config,
    )

    return override_jax_config(SYNCHRONOUS_DISPATCH)


def _run_command(flags: argparse.Namespace, overrides: dict[str, Any]) -> None:
    if flags.command == "audit":
        s3_jax.audit_images(
            flags.path, flags.workdir, flags.encoder, flags.size, overrides, flags.embeddings
        )
    elif flags.command == "embed":
        s3_jax.embed_images(
            flags.path, flags.out, flags.workdir, flags.encoder, flags.size, overrides
        )
        print(_escape_for_stdout(str(parse_user_path(flags.out))))
    elif flags.command == "correct":
        from s3_jax.api.runs import corrections  # it imports JAX
        from s3_jax.storage.workdir import Workdir

        path = parse_user_path(flags.out)
        correction_options = corrections.CorrectionOptions(
            flags.min_probability,
            flags.keep_out_of_set,
            flags.keep_one_duplicate,
            flags.min_similarity,
        )
        corrections.write_corrected_table(Workdir(flags.workdir), path, correction_options)
        print(_escape_for_stdout(str(path)))
    elif flags.command == "evaluate":
        print(json.dumps(_load_run(flags).evaluate(flags.data)))
    elif flags.command == "predict":
        predictions = _load_run(flags).predict_files(flags.paths, flags.top_k)
        rows = ((row["id"], row["label"], f"{row['confidence']:.4f}") for row in predictions)
        cells = (list(map(_escape_for_stdout, row)) for row in rows)
        sys.stdout.buffer.write(format_csv(("id", "label", "confidence"), cells))
    elif flags.command == "export":
        print(_escape_for_stdout(str(_load_run(flags).export(flags.out, flags.format))))
    else:
        options = (flags.workdir, flags.seeds, flags.config, flags.rates, overrides)
        print(s3_jax.reproduce(flags.experiment, *options))


def _load_run(flags: argparse.Namespace) -> "s3_jax.Run":
    """A workdir never imports code: only the file that `--config` names is run."""
    if flags.config:
        run_config_file(parse_config_name(flags.config)[0])
    return s3_jax.load(flags.workdir)


def _escape_for_stdout(value: Any) -> Any:
    """A pipe or a file gets names unchanged, so that they still identify their files."""
    is_displayed = isinstance(value, str) and sys.stdout.isatty()
    return escape_control_characters(value) if is_displayed else value


def _initialize_distributed(flags: argparse.Namespace) -> None:
    settings = (flags.coordinator, flags.processes, flags.process)
    if settings != (None,) * 3:
        if None in settings or not re.fullmatch(r".+:\d+", flags.coordinator):
            raise UserError("Give all of --coordinator=HOST:PORT, --processes and --process.")
        if not 0 <= flags.process < flags.processes:
            raise UserError("--process counts from 0, and must be less than --processes.")
    elif not flags.distributed:
        return
    from s3_jax.runtime.distributed import initialize_distributed  # JAX is slow to import

    initialize_distributed(*settings)
