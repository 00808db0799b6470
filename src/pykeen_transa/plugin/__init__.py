"""The parts that PyKEEN finds by name. `pykeen ls` looks for them at this level."""

# Importing pykeen.nn may import our modules (see _entry_point), so it must not start from inside one of them.
import pykeen.nn  # noqa: F401

lazy from .callback import TransACallback as TransACallback
lazy from .evaluator import TransAEvaluator as TransAEvaluator
lazy from .interaction import TransAInteraction as TransAInteraction
lazy from .model import TransA as TransA
lazy from .sampler import MixedNegativeSampler as MixedNegativeSampler
lazy from .shared_loop import SharedTrainingLoop as SharedTrainingLoop
