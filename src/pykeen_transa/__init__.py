"""TransA (Xiao et al. 2015) for PyKEEN.

Names load lazily, because PyKEEN imports this package while it is itself half imported.
"""

from typing import TYPE_CHECKING

from ._lazy import lazy_exports

if TYPE_CHECKING:
    from .answers.breakdown import Breakdown as Breakdown
    from .answers.classification import Classifier as Classifier
    from .fitting import fit as fit
    from .graph.labels import UnknownLabelError as UnknownLabelError
    from .graph.reading import read_triples as read_triples
    from .plugin.adaptation import adapting as adapting
    from .plugin.callback import TransACallback as TransACallback
    from .plugin.evaluator import TransAEvaluator as TransAEvaluator
    from .plugin.interaction import TransAInteraction as TransAInteraction
    from .plugin.model import TransA as TransA
    from .plugin.sampler import MixedNegativeSampler as MixedNegativeSampler
    from .plugin.shared_loop import SharedTrainingLoop as SharedTrainingLoop
    from .search.engine import top_k as top_k
    from .storage.folder import ModelFolderError as ModelFolderError
    from .trained import TrainedTransA as TrainedTransA
    from .trained import from_pipeline as from_pipeline
    from .trained import load as load
    from .training.configs import experiment as experiment
    from .training.experiments import reproduce as reproduce
    from .training.settings import recommended_options as recommended_options
    from .training.warm import fit_metric as fit_metric
    from .training.warm import warm_start as warm_start
    from .tuning import tune as tune

_MODULES = {
    "MixedNegativeSampler": ".plugin",
    "SharedTrainingLoop": ".plugin",
    "TransA": ".plugin",
    "TransACallback": ".plugin",
    "TransAEvaluator": ".plugin",
    "TransAInteraction": ".plugin",
    "adapting": ".plugin.adaptation",
    "top_k": ".search.engine",
    "Breakdown": ".answers.breakdown",
    "Classifier": ".answers.classification",
    "ModelFolderError": ".storage.folder",
    "TrainedTransA": ".trained",
    "UnknownLabelError": ".graph.labels",
    "experiment": ".training.configs",
    "fit": ".fitting",
    "fit_metric": ".training.warm",
    "from_pipeline": ".trained",
    "load": ".trained",
    "read_triples": ".graph.reading",
    "recommended_options": ".training.settings",
    "reproduce": ".training.experiments",
    "tune": ".tuning",
    "warm_start": ".training.warm",
}
__all__ = list(_MODULES)
__getattr__, __dir__ = lazy_exports(__name__, _MODULES)
