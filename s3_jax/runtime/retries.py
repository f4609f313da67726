"""The retry policy of all downloads."""

from collections.abc import Callable

from s3_jax.runtime.messages import logger

MAX_ATTEMPTS = 5
INITIAL_BACKOFF_SECONDS = 1.0  # doubled after each failed attempt


def call_with_retries[T](
    function: Callable[[], T], is_transient: Callable[[BaseException], bool]
) -> T:
    """Call `function` up to MAX_ATTEMPTS times. An error that is not transient is not retried."""
    import tenacity  # only a download needs it

    def log_retry(state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        logger.warning(
            f"Attempt {state.attempt_number} of {MAX_ATTEMPTS} failed, retrying: {error}"
        )

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(
            lambda error: isinstance(error, Exception) and is_transient(error)
        ),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=tenacity.wait_exponential(multiplier=INITIAL_BACKOFF_SECONDS),
        before_sleep=log_retry,
        reraise=True,
    )(function)


def is_transient_status(status_code: int) -> bool:
    """Whether the same HTTP request may succeed later."""
    return status_code in (408, 429) or status_code >= 500
