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

_MODULES = {
    "MixedNegativeSampler": ".plugin",
    "TransA": ".plugin",
    "TransACallback": ".plugin",
    "TransAEvaluator": ".plugin",
    "TransAInteraction": ".plugin",
    "adapting": ".plugin.adaptation",
    "top_k": ".plugin.queries",
}
__all__ = list(_MODULES)
__getattr__, __dir__ = lazy_exports(__name__, _MODULES)
