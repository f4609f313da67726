"""The job description and settings that the scheduler sends to a worker process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

type Result = dict[str, Any]  # JSON. With "complete": False, the job runs again and resumes.
type Measure = Callable[[float], Result]  # takes the deadline, as a `time.time` timestamp


@dataclass(frozen=True)
class Job:
    """`function`, as "module:name", loads and compiles, and returns the `Measure` to run later.

    It is called with the `Settings` and then `arguments` by keyword.
    """

    name: str
    function: str
    arguments: dict[str, Any] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    exclusive: bool = False  # whether other workers are suspended while it measures
    timeout_seconds: float | None = 300  # for each phase; None leaves only the queue's deadline


@dataclass(frozen=True)
class Settings:
    directory: str  # the job's own, which is kept between runs of the queue
    data_path: str | None
    rehearsal: bool
