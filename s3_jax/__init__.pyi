from .api.audit import Audit as Audit
from .api.audit import audit as audit
from .api.audit_images import audit_images as audit_images
from .api.embed_images import embed_images as embed_images
from .api.examples import examples as examples
from .api.runs.loading import load as load
from .api.runs.run import Run as Run
from .api.selection import select as select
from .api.training import train as train
from .config.loading import get_config as get_config
from .config.loading import run_name as run_name
from .data.sample_table import Sample as Sample
from .data.sources import register_source as register_source
from .errors import UserError as UserError
from .models.encoders.registry import register_encoder as register_encoder
from .report.figures import plot_curves as plot_curves
from .report.figures import plot_pictures as plot_pictures
from .reproduction.runner import reproduce as reproduce
from .training.objectives.base import Batch as Batch
from .training.objectives.base import Objective as Objective
from .training.objectives.base import ObjectiveOutput as ObjectiveOutput
from .training.objectives.base import register_objective as register_objective
from .training.selectors.base import SelectionInputs as SelectionInputs
from .training.selectors.base import Selector as Selector
from .training.selectors.base import register_selector as register_selector
from .training.state import TrainState as TrainState

__version__: str
