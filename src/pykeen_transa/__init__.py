"""TransA (Xiao et al. 2015) for PyKEEN.

Names load lazily, because PyKEEN imports this package while it is itself half imported.
"""

from typing import TYPE_CHECKING

from ._lazy import lazy_exports

if TYPE_CHECKING:
    from .plugin.adaptation import adapting as adapting
    from .plugin.callback import TransACallback as TransACallback
    from .plugin.evaluator import TransAEvaluator as TransAEvaluator
    from .plugin.interaction import TransAInteraction as TransAInteraction
    from .plugin.model import TransA as TransA
    from .plugin.queries import top_k as top_k
    from .plugin.sampler import MixedNegativeSampler as MixedNegativeSampler
    from .workflow.breakdown import Breakdown as Breakdown
    from .workflow.classification import Classifier as Classifier
    from .workflow.experiments import reproduce as reproduce
    from .workflow.fitting import fit as fit
    from .workflow.labels import UnknownLabelError as UnknownLabelError
    from .workflow.reader import read_triples as read_triples
    from .workflow.storage import ModelFolderError as ModelFolderError
    from .workflow.trained import TrainedTransA as TrainedTransA
    from .workflow.trained import from_pipeline as from_pipeline
    from .workflow.trained import load as load
    from .workflow.tuning import tune as tune
    from .workflow.warm import fit_metric as fit_metric
    from .workflow.warm import warm_start as warm_start

_MODULES = {
    "MixedNegativeSampler": ".plugin",
    "TransA": ".plugin",
    "TransACallback": ".plugin",
    "TransAEvaluator": ".plugin",
    "TransAInteraction": ".plugin",
    "adapting": ".plugin.adaptation",
    "top_k": ".plugin.queries",
    "Breakdown": ".workflow.breakdown",
    "Classifier": ".workflow.classification",
    "ModelFolderError": ".workflow.storage",
    "TrainedTransA": ".workflow.trained",
    "UnknownLabelError": ".workflow.labels",
    "fit": ".workflow.fitting",
    "fit_metric": ".workflow.warm",
    "from_pipeline": ".workflow.trained",
    "load": ".workflow.trained",
    "read_triples": ".workflow.reader",
    "reproduce": ".workflow.experiments",
    "tune": ".workflow.tuning",
    "warm_start": ".workflow.warm",
}
__all__ = list(_MODULES)
__getattr__, __dir__ = lazy_exports(__name__, _MODULES)
