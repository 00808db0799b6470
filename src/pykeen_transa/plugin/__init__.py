"""The parts that PyKEEN finds by name. `pykeen ls` looks for them at this level."""

# Importing pykeen.nn may import our modules (see _entry_point), so it must not start from inside one of them.
import pykeen.nn  # noqa: F401

from .._lazy import lazy_exports

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "MixedNegativeSampler": ".sampler",
        "SharedTrainingLoop": ".shared_loop",
        "TransA": ".model",
        "TransACallback": ".callback",
        "TransAEvaluator": ".evaluator",
        "TransAInteraction": ".interaction",
    },
)
