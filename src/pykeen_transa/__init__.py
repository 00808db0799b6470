"""TransA (Xiao et al. 2015) for PyKEEN.

Names load lazily, because PyKEEN imports this package while it is itself half imported.
"""

lazy from .answers.breakdown import Breakdown as Breakdown
lazy from .answers.classification import Classifier as Classifier
lazy from .fitting import fit as fit
lazy from .graph.labels import UnknownLabelError as UnknownLabelError
lazy from .graph.reading import read_triples as read_triples
lazy from .plugin.adaptation import adapting as adapting
lazy from .plugin.callback import TransACallback as TransACallback
lazy from .plugin.evaluator import TransAEvaluator as TransAEvaluator
lazy from .plugin.interaction import TransAInteraction as TransAInteraction
lazy from .plugin.model import TransA as TransA
lazy from .plugin.sampler import MixedNegativeSampler as MixedNegativeSampler
lazy from .plugin.shared_loop import SharedTrainingLoop as SharedTrainingLoop
lazy from .search.engine import top_k as top_k
lazy from .storage.folder import ModelFolderError as ModelFolderError
lazy from .trained import TrainedTransA as TrainedTransA
lazy from .trained import from_pipeline as from_pipeline
lazy from .trained import load as load
lazy from .training.configs import experiment as experiment
lazy from .training.experiments import reproduce as reproduce
lazy from .training.settings import recommended_options as recommended_options
lazy from .training.warm import fit_metric as fit_metric
lazy from .training.warm import warm_start as warm_start
lazy from .tuning import tune as tune

__all__ = [name for name in dir() if not name.startswith("_")]


def __dir__() -> list[str]:
    return __all__
