"""The queue's jobs, in priority order."""

from typing import Any

from benchmarks.gpu_queue.job import Job

# The paper's test accuracy in percent, by data set, kind of noise and rate.
PAPER_ACCURACIES = {
    ("cifar100", "symmetric", 0.5): 77.2,
    ("cifar10", "symmetric", 0.5): 96.3,
    ("cifar100", "symmetric", 0.8): 70.4,
    ("cifar100", "symmetric", 0.2): 79.7,
    ("cifar100", "symmetric", 0.9): 56.8,
    ("cifar10", "asymmetric", 0.4): 96.0,
    ("cifar10", "symmetric", 0.8): 95.7,
    ("cifar10", "symmetric", 0.2): 96.6,
    ("cifar10", "symmetric", 0.9): 94.9,
}
_COMMAND_BUFFER_FLAGS = {
    "step-no-command-buffers": "--xla_gpu_enable_command_buffer=",
    "step-all-command-buffers": "--xla_gpu_enable_command_buffer=+CONVOLUTION,+CUBLASLT"
    " --xla_gpu_graph_min_graph_size=1",
}


def get_paper_job_name(source: str, noise_kind: str, noise_rate: float) -> str:
    return f"paper-{source}-{noise_kind}-{noise_rate:.0%}".removesuffix("%")


def list_jobs() -> list[Job]:
    def create_job(name: str, function: str, arguments: dict[str, Any], **options: Any) -> Job:
        return Job(name, f"benchmarks.gpu_queue.{function}", arguments, **options)

    def create_training_job(name: str, **arguments: Any) -> Job:
        return create_job(name, "training_jobs:prepare_training", arguments, timeout_seconds=None)

    step = "timing_jobs:prepare_step"
    return [
        create_job("epoch-s3-jax", "timing_jobs:prepare_epoch", {}, exclusive=True),
        *(
            create_job(f"epoch-{name}", "peer_jobs:prepare_epoch", {"name": name}, exclusive=True)
            for name in ("usual", "tuned")
        ),
        create_training_job("fast-cifar10", config_name="cifar10:fast"),
        create_training_job("fast-cifar100", config_name="cifar100:fast"),
        create_training_job(
            "float16", config_name="cifar100", overrides={"precision": "float16"}, short=True
        ),
        create_job("resume", "training_jobs:prepare_resumption", {}),
        create_job("step-scanned", step, {"steps_per_call": 10}, exclusive=True),
        *(
            create_job(name, step, {}, environment={"XLA_FLAGS": flags}, exclusive=True)
            for name, flags in _COMMAND_BUFFER_FLAGS.items()
        ),
        create_job("files-audit", "file_jobs:prepare_audit", {}),
        create_job("files-custom", "file_jobs:prepare_custom", {}),
        *(
            create_training_job(
                get_paper_job_name(source, kind, rate),
                config_name=source,
                overrides={"noise.kind": kind, "noise.rate": rate},
            )
            for source, kind, rate in PAPER_ACCURACIES
        ),
    ]
