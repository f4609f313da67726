"""`load`: open a workdir of either kind."""

from s3_jax.api.call_scope import call_scope
from s3_jax.api.runs.run import PathLike, Run
from s3_jax.config.record import AUDIT, read_record
from s3_jax.storage.workdir import Workdir


@call_scope("Load the run on a machine with more memory.")
def load(workdir: PathLike) -> Run:
    """Open an audit, or a training run at its newest checkpoint. It needs no config file."""
    # Each kind has slow imports that the other does without.
    if read_record(Workdir(workdir)).kind == AUDIT:
        from s3_jax.api.runs.audit_run import AuditRun

        return AuditRun(workdir)
    from s3_jax.api.runs.trained_run import TrainedRun

    return TrainedRun(workdir)
