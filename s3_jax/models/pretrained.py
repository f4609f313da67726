"""Encoders' weights on the Hugging Face hub: where they are, and their download."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from s3_jax.errors import UserError
from s3_jax.runtime.retries import call_with_retries, is_transient_status

# ImageNet's, which the built-in encoders' weights expect.
PIXEL_MEAN = (123.675, 116.28, 103.53)
PIXEL_STD = (58.395, 57.12, 57.375)

_MAX_ETAG_TIMEOUT_SECONDS = 24 * 60 * 60

type VariablePath = tuple[str, ...]  # the collection, "encoder", the modules, the variable
type FlatVariables = dict[VariablePath, np.ndarray]

# PyTorch's names for Flax's variables.
LEAF_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


class Preprocessing(NamedTuple):
    """The input that pretrained weights expect. The statistics are of pixels from 0 to 255."""

    pixel_mean: tuple[float, ...] = PIXEL_MEAN
    pixel_std: tuple[float, ...] = PIXEL_STD
    image_size: int = 224


class Pretrained(NamedTuple):
    """Where an encoder's weights are, and how they map to its variables."""

    repository: str  # a hub id, or a directory's absolute path
    width: int | None  # None if the encoder ignores its width
    get_tensor_name: Callable[[VariablePath], str]  # from a path within the encoder
    convert: Callable[[FlatVariables], FlatVariables] = dict  # applied after loading
    revision: str | None = None  # None: the main branch
    preprocessing: Preprocessing = Preprocessing()


class HubFileNotFoundError(UserError):
    """The hub has answered that the repository, the revision or the file does not exist."""


def find_cached_hub_file(repository: str, filename: str, revision: str | None) -> str | None:
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, filename, revision=revision)
    return cached if isinstance(cached, str) else None


def fetch_hub_file(repository: str, filename: str, revision: str | None = None) -> str:
    """The path of the cached file. The hub is contacted only on a cache miss."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    missing = f"{repository} has no {filename} on the Hugging Face hub."
    try:
        cached = try_to_load_from_cache(repository, filename, revision=revision)
        if cached is None:
            with _limit_etag_timeout():
                return call_with_retries(
                    lambda: hf_hub_download(repository, filename, revision=revision),
                    _is_transient_hub_error,
                )
    except Exception as error:  # the hub's HTTP client, and so its errors, change with its version
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(response, "status_code", None) == 404 for response in responses):
            raise HubFileNotFoundError(missing) from error
        command = f"hf download {repository} {filename}"
        command += f" --revision {revision}" if revision else ""
        raise UserError(
            f"The weights of {repository} could not be downloaded. Check the name and the "
            f"connection, or run `{command}` on another machine and copy its Hugging Face cache "
            f"(HF_HOME, by default ~/.cache/huggingface) to this one. Cause: {error}"
        ) from error
    if not isinstance(cached, str):  # the cache also records which files do not exist
        raise HubFileNotFoundError(missing)
    return cached


def _is_transient_hub_error(error: BaseException) -> bool:
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    if isinstance(error, HfHubHTTPError):
        return is_transient_status(error.response.status_code)
    # The first means offline mode, or a metadata request that huggingface_hub has already retried.
    return not isinstance(error, LocalEntryNotFoundError | HFValidationError)


@contextmanager
def _limit_etag_timeout() -> Iterator[None]:
    """httpcore2 raises OverflowError if it waits on a connection with a timeout over 2**31 ms.

    A retry does not help if the host has one address, and HF_HUB_ETAG_TIMEOUT overrides the
    `etag_timeout` argument, so the setting itself is changed for the duration of the download.
    """
    from huggingface_hub import constants

    configured = constants.HF_HUB_ETAG_TIMEOUT
    constants.HF_HUB_ETAG_TIMEOUT = min(configured, _MAX_ETAG_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        constants.HF_HUB_ETAG_TIMEOUT = configured
