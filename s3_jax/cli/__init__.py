"""The command line: argument parsing and exit codes. Importing it does not import JAX."""

from s3_jax.cli.commands import main

__all__ = ["main"]
