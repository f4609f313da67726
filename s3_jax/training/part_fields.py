"""Which config fields the run's selector and objective use."""

from s3_jax.config import Config
from s3_jax.config.schema import PART_FIELDS
from s3_jax.training.objectives.base import OBJECTIVES
from s3_jax.training.selectors.base import SELECTORS, get_selector_name


def list_unused_fields(config: Config) -> list[str]:
    """The fields of `PART_FIELDS` that have no effect under `config`."""
    selector, objective = SELECTORS[get_selector_name(config)], OBJECTIVES[config.objective]
    used = set(selector.fields).difference(objective.overridden_fields).union(objective.fields)
    if config.select.threshold == 0:  # these fields determine the selector
        used |= {"select.threshold", "relabel.threshold"}
    else:
        used.add("select.method")
    if config.optimizer.schedule == "twice":
        used.add("select.ramp_epochs")
    return [name for name in PART_FIELDS if name not in used]
